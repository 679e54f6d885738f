"""An id such as [customer, month] names one customer again and again.

A model can learn that customer by heart, so splits, thresholds and the report go by the id without
its period.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from vfl.job.schema import PartySpec
from vfl_datasets.ids import parts_of
from vfl_datasets.table import fold

_PERIODS = {
    *("date", "dt", "day", "week", "month", "mob", "quarter", "year", "period", "snapshot"),
    *("time", "timestamp", "yyyymm", "yearmonth", "asof"),
}
# A date of birth helps to name a customer.
_BIRTHS = {"birth", "birthday", "birthdate", "born", "dob"}
_DATE = (
    r"^((19|20)\d\d([-/.]?(0[1-9]|1[0-2])([-/.]?[0-3]\d([ T].*)?)?|[- ]?[QW]\d\d?)"
    r"|(\d\d?[-/.]){1,2}(19|20)\d\d)$"
)
# Fewer are shops or regions, which all later rows will have too.
_LEAST_CUSTOMERS = 20


def _are_dates(keys: pa.Array, at: int) -> bool:
    """The first key spares most files a look at the others."""
    return all(
        pc.all(pc.match_substring_regex(parts_of(some, [at]), _DATE)).as_py()
        for some in (keys[:1], keys)
    )


def _is_period(name: str, keys: pa.Array, at: int, spec: PartySpec) -> bool:
    words = {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
    if spec.validate_from is not None and fold(name) == fold(spec.validate_from.column):
        return True
    return _BIRTHS.isdisjoint(words) and (not _PERIODS.isdisjoint(words) or _are_dates(keys, at))


def lasting_parts(spec: PartySpec, keys: pa.Array) -> tuple[int, ...]:
    """The places of the parts that are no period, in keys that have one. Otherwise none."""
    names = spec.join or spec.id
    if len(names) < 2:
        return ()
    places = tuple(at for at, name in enumerate(names) if not _is_period(name, keys, at, spec))
    if len(places) in (0, len(names)):
        return ()
    return places if len(parts_of(keys, places).unique()) >= _LEAST_CUSTOMERS else ()
