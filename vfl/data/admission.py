"""Which rows of a file take part, and under which ids: what `normalize` and `exclude` decide.

The others are taken out of the table before anything else is read from it. Only those that
`normalize` leaves out can be held, for a model that scores them without a host.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl.arrays import Bits, Positions
from vfl.data.rows import Omitted
from vfl.events import Log
from vfl.job.schema import PartySpec, Phone
from vfl_datasets import cells
from vfl_datasets.errors import DataError, quote
from vfl_datasets.id_lists import IdList, read_id_list
from vfl_datasets.ids import are_repeated, joined, read_id_part, read_ids, read_keys, sorting_order
from vfl_datasets.normalising import Rule
from vfl_datasets.omitting import omit
from vfl_datasets.table import Table


class Admitted(NamedTuple):
    """The ids of a table's rows."""

    # Sorted, with the row of each.
    ids: pa.Array
    order: Positions
    # With `join`, in the order of the table.
    customers: pa.Array | None
    omitted: Omitted


def rule_of(spec: PartySpec) -> Rule | None:
    if isinstance(spec.normalize, Phone):
        return Rule("phone", spec.normalize.phone, spec.missing or ())
    return None if spec.normalize is None else Rule(spec.normalize, missing=spec.missing or ())


def read_excluded(
    spec: PartySpec, warn: Callable[[str], None], as_written: bool = False
) -> IdList | None:
    if spec.exclude is None:
        return None
    names = spec.join or spec.id
    return read_id_list(spec.exclude, names, rule_of(spec), spec.encoding, warn, as_written)


class Admission:
    def __init__(self, name: str, spec: PartySpec, log: Log) -> None:
        self._name, self._spec, self._log, self._rule = name, spec, log, rule_of(spec)

    def _names(self, table: Table, key: str) -> list[str]:
        place = f"`parties.{self._name}.{key}`"
        return [table.find(name, place) for name in getattr(self._spec, key)]

    def _parts(self, table: Table, key: str) -> list[pa.Array]:
        warn, may_be_empty = self._log.warn, self._rule is not None
        return [read_id_part(table, name, warn, may_be_empty) for name in self._names(table, key)]

    def admit(self, table: Table, key: str, holds_left_out: bool = False) -> tuple[Table, Admitted]:
        """`key` is the job's for this file. It uses up `table`."""
        if self._rule is not None:
            return self._normalise(table, self._rule, key, holds_left_out)
        omitted = Omitted()
        if self._spec.exclude is not None:
            parts = self._parts(table, "join" if self._spec.join else "id")
            omitted = Omitted(np.flatnonzero(is_excluded := self._excluded(table, parts, key)))
            self._require_some(is_excluded, table)
            table = omit(table, is_excluded)
        ids, order = read_ids(table, self._names(table, "id"), self._log.warn)
        customers = None
        if self._spec.join is not None:
            customers = read_keys(table, self._names(table, "join"), self._log.warn)
        return table, Admitted(ids, order, customers, omitted)

    def _normalise(
        self, table: Table, rule: Rule, key: str, holds_left_out: bool
    ) -> tuple[Table, Admitted]:
        """With `join`, the guest's own ids match nobody's, and so stay as they are."""
        is_joined = self._spec.join is not None
        matching = "join" if is_joined else "id"
        name, parts = self._names(table, matching)[0], self._parts(table, matching)
        own = self._parts(table, "id") if is_joined else parts
        keys = [rule.apply(parts[0]), *parts[1:]]
        is_excluded = self._excluded(table, keys, key)

        is_unparsed = _lack_a_part(keys[:1]) & ~is_excluded
        is_blank = _lack_a_part([*parts, *own]) & ~is_excluded
        is_blank[is_unparsed] |= cells.is_missing(table, parts[0].filter(is_unparsed))
        is_unparsed &= ~is_blank
        if 2 * is_unparsed.sum() > (filled := int((~is_blank & ~is_excluded).sum())):
            raise self._mostly_unparsed(table, name, rule, parts[0], is_unparsed, filled)

        ids = joined(own if is_joined else keys)
        order = np.flatnonzero(~(is_excluded | is_blank | is_unparsed))
        order = order[sorting_order(ids.take(order))]
        repeats = are_repeated(ids.take(order))
        is_shared = np.zeros(len(table), bool)
        is_shared[order[repeats]] = True
        order = order[~repeats]
        causes = {
            "with a blank id": is_blank,
            f"whose id is no {rule.noun}": is_unparsed,
            "whose id another row has too": is_shared,
        }
        self._count(table, key, causes)
        examples = [*parts[0].filter(is_unparsed)[:3], *own[0].filter(is_shared).unique()[:3]]
        if examples:
            listed = ", ".join(map(quote, examples))
            self._log.note_reading(f"{table.source}: among the ids that are left out are {listed}.")

        is_left_out = is_blank | is_unparsed | is_shared
        self._require_some(is_excluded | is_left_out, table)
        is_kept = ~is_excluded if holds_left_out else ~(is_excluded | is_left_out)
        # Only the guest writes ids.
        written = joined(own).filter(~is_excluded) if self._spec.role == "guest" else None
        excluded = np.flatnonzero(is_excluded)
        omitted = Omitted(excluded, is_left_out[~is_excluded], written, holds_left_out)
        customers = joined(keys).filter(is_kept) if is_joined else None
        admitted = Admitted(ids.take(order), (np.cumsum(is_kept) - 1)[order], customers, omitted)
        return omit(table, ~is_kept), admitted

    def _mostly_unparsed(
        self, table: Table, name: str, rule: Rule, written: pa.Array, is_unparsed: Bits, filled: int
    ) -> DataError:
        row, key = int(is_unparsed.argmax()), "join" if self._spec.join else "id"
        cure = f"Check that `{key}` names the right column"
        if len(getattr(self._spec, key)) > 1:
            cure = f"`normalize` holds for the first column of `{key}`, so list the right one first"
        if rule.kind == "phone":
            cure += f", and that numbers without a country code are those of {rule.region}"
        return table.error(
            row,
            name,
            f"{quote(written[row])} is no {rule.noun}. {is_unparsed.sum():,} of the {filled:,} "
            f"ids cannot be parsed. {cure}. Or remove `parties.{self._name}.normalize`.",
        )

    def _count(self, table: Table, key: str, causes: dict[str, Bits]) -> None:
        counts = {cause: int(rows.sum()) for cause, rows in causes.items() if rows.any()}
        if not counts:
            return
        listed = ", ".join(f"{count:,} {cause}" for cause, count in counts.items())
        self._log.flag(
            f"`normalize` has left out {sum(counts.values()):,} of the {len(table):,} rows in "
            f"`parties.{self._name}.{key}`: {listed}."
        )

    def _excluded(self, table: Table, parts: Sequence[pa.Array], key: str) -> Bits:
        listed = read_excluded(self._spec, self._log.warn, table.has_ids_as_written)
        if listed is None:
            return np.zeros(len(table), bool)
        is_excluded, count, path = listed.has(parts), len(listed.ids), self._spec.exclude
        words = listed.first_words(parts[0])
        if len(words) and len(meant := parts[0].filter(pc.is_in(parts[0], words))):
            raise DataError(
                f"{path} has a line that starts with the id {quote(meant[0])} and goes on, so it "
                "excludes nobody. Remove the rest of the line, or put it in a column of its own, "
                "under a header line that names the id's column."
            )
        if is_excluded.any() or key == "validation":
            self._log.note(
                f"`exclude` lists {count:,} id{'s' * (count != 1)}, and takes "
                f"{is_excluded.sum():,} of the {len(table):,} rows out of `{key}`."
            )
        else:
            what = "customers, as the column of `join` does" if self._spec.join else "them alike"
            self._log.warn(
                f"None of the ids in {path} is in {table.source}, so no row is "
                f"excluded. If some should be, check that it writes {what}."
            )
        return is_excluded

    def _require_some(self, is_omitted: Bits, table: Table) -> None:
        if is_omitted.all():
            raise DataError(
                f"Every row of {table.source} is excluded, or has an id that is blank or shared. "
                f"Check `id`, `normalize` and `exclude` under `parties.{self._name}`."
            )


def _lack_a_part(parts: Sequence[pa.Array]) -> Bits:
    return np.asarray(np.any([cells.mask(pc.equal(part, "")) for part in parts], axis=0))
