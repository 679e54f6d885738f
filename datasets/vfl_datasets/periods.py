"""pandas' periods, which Parquet stores as counts since 1970.

pandas itself is slow to load, and no longer knows the frequencies' names in its own older files.
"""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# NumPy's names for pandas' units, old and new.
_UNITS = {"H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_FREQUENCY = re.compile(
    rf"\d*(?:(?P<year>[AYQ])E?(?:-(?P<month>{'|'.join(_MONTHS)}))?"
    rf"|W(?:-(?P<day>{'|'.join(_WEEKDAYS)}))?|(?P<unit>[MBDHTSLUNh]|min|[mun]?s)E?)"
)


def _frequency(field: pa.Field) -> str | None:
    """Arrow knows the type only once pandas has told it, and else leaves it in the notes."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    notes = field.metadata or {}
    if notes.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return None


def as_counts(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """648 for 2024-01. Any other column stays as it is."""
    return column if _frequency(field) is None else column.cast(pa.int64())


def as_texts(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """As a data frame shows its periods. Any other column stays as it is."""
    if (frequency := _frequency(field)) is None:
        return column
    import pandas as pd

    counts = column.cast(pa.int64())
    found = pd.PeriodIndex.from_ordinals(counts.fill_null(0).to_numpy(), freq=frequency)
    return pc.if_else(counts.is_null(), None, pa.array(list(found.astype(str)), pa.string()))


def _starts(counts: NDArray[np.int64], frequency: re.Match[str]) -> NDArray[np.datetime64]:
    """A year, a quarter and a week are named after their last month or day."""
    if frequency["year"]:
        months = 3 if frequency["year"] == "Q" else 12
        return (counts * months + _MONTHS.index(frequency["month"] or "DEC") - 11).astype("M8[M]")
    if not frequency["unit"]:
        return (counts * 7 + _WEEKDAYS.index(frequency["day"] or "SUN") - 10).astype("M8[D]")
    if frequency["unit"] == "B":
        return np.busday_offset(np.zeros(len(counts), "M8[D]"), counts)
    return counts.astype(f"M8[{_UNITS.get(frequency['unit'], frequency['unit'])}]")


def as_dates(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """Each period's start. Any other column stays as it is."""
    if (name := _frequency(field)) is None:
        return column
    if (frequency := _FREQUENCY.fullmatch(name)) is None:
        raise pa.ArrowInvalid(name)
    counts = column.cast(pa.int64())
    starts = _starts(counts.fill_null(0).to_numpy(), frequency)
    gaps = counts.is_null().to_numpy()
    moments = pa.chunked_array([pa.array(starts.astype("M8[us]"), mask=gaps)])
    # As pandas writes these into a text file, so that ids and categories match there.
    if frequency["unit"] == "M":
        return pc.strftime(moments, "%Y-%m")
    if frequency["year"] == "Q" and frequency["month"] in ("DEC", None):
        year, quarter = (each(moments).cast(pa.string()) for each in (pc.year, pc.quarter))
        return pc.binary_join_element_wise(year, quarter, "Q")
    return moments
