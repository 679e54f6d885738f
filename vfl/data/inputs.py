"""Reads a party's files as its job describes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from vfl.arrays import Floats, Positions
from vfl.data.admission import Admission, Admitted
from vfl.data.columns import (
    Continued,
    Reading,
    Training,
    as_scale,
    describe,
    has_totals,
    hold_columns,
)
from vfl.data.guest_columns import (
    read_known_labels,
    read_known_weights,
    read_offsets,
    read_validation_weights,
    read_weights,
    rows_from,
)
from vfl.data.rows import Kind, Rows, are_at_face_value, is_category
from vfl.data.target import Target, objective_of
from vfl.engine.base import Engine
from vfl.errors import InputError, listing
from vfl.events import Log
from vfl.job.schema import PartySpec, ValidateFrom
from vfl.objectives import Objective
from vfl_datasets.errors import DataError
from vfl_datasets.ids import sorting_order
from vfl_datasets.measures import decimal_mark
from vfl_datasets.reading import read_table
from vfl_datasets.spellings import Spellings
from vfl_datasets.table import FileForm, Table, fold, is_saved_index

# The columns that these keys name are no features.
_RESERVED = ("id", "label", "weight", "offset", "join", "validate_from")


@dataclass
class Inputs:
    data: Rows
    validation: Rows | None
    target: Target | None
    # Whether the run began with all read at face value, even the ids.
    at_face_value: bool = False


class Trained(NamedTuple):
    """What an earlier model was trained on."""

    kinds: dict[str, Kind]
    target: Target | None

    def decimal_marks(self, spec: PartySpec) -> dict[str, str]:
        """By the folded names that the job has for the columns."""
        marks = {name: as_scale(kind).decimal for name, kind in self.kinds.items()}
        if self.target is not None:
            names = {"label": spec.label, "weight": spec.weight}
            names["offset"] = spec.offset or self.target.offset
            marks |= {names[key] or "": mark for key, mark in self.target.decimals.items()}
        return {fold(name): mark for name, mark in marks.items() if name and mark}

    def require_alike(self, source: str, columns: list[str], target: Target | None) -> None:
        now, then = ({fold(name): repr(name) for name in each} for each in (columns, self.kinds))
        if lost := [then[name] for name in then if name not in now]:
            raise InputError(
                f"The model of --from has columns that this job does not read from {source}: "
                f"{listing(lost, 10)}. Bring them back, or train anew."
            )
        if new := [now[name] for name in now if name not in then]:
            raise InputError(
                f"{source} has columns that the model of --from lacks: {listing(new, 10)}. List "
                "them under `drop`, or train anew."
            )
        if target is None or self.target is None:
            return
        if target.classes != self.target.classes:
            before, after = (
                listing(list(map(repr, each.classes)), 10) for each in (self.target, target)
            )
            raise InputError(
                f"The model of --from has the classes {before}, and this job has {after}. Keep "
                "the labels and the `positive_label` as they were, or train anew."
            )
        if (target.offset is None) != (self.target.offset is None):
            raise InputError(
                "Only one of this job and the model of --from has an `offset`. Keep it as it was, "
                "or train anew."
            )


class PinnedReading(Protocol):
    """The choices that a resumed run must make as it did before, whatever today's rules say."""

    @property
    def lasting_parts(self) -> tuple[int, ...]: ...

    @property
    def counts_customers(self) -> bool: ...

    def kind_of(self, table: Table, name: str) -> Kind | None:
        """None if it is what most cells are."""

    def positive_among(self, classes: list[str]) -> str | None: ...


class RecordedReading(BaseModel, frozen=True):
    kinds: dict[str, Kind]
    positive: str | None
    at_face_value: bool = False
    lasting_parts: tuple[int, ...] = ()
    counts_customers: bool = False

    @classmethod
    def of(cls, inputs: Inputs) -> "RecordedReading":
        has_odds = inputs.target is not None and objective_of(inputs.target).has_odds
        return cls(
            kinds=inputs.data.kinds,
            positive=inputs.target.classes[1] if inputs.target and has_odds else None,
            at_face_value=inputs.at_face_value,
            lasting_parts=inputs.data.lasting_parts,
            counts_customers=not inputs.data.began_by_rows,
        )

    def kind_of(self, table: Table, name: str) -> Kind | None:
        return self.kinds.get(name)

    def positive_among(self, classes: list[str]) -> str | None:
        return self.positive


def _began_at_face_value(pinned: PinnedReading | None) -> bool:
    """So did every run that has no record of its reading."""
    return pinned.at_face_value if isinstance(pinned, RecordedReading) else pinned is not None


def _as_before(kind: Kind | None, reading: Reading) -> Reading:
    if isinstance(kind, Spellings):
        # They lack the categories of one customer, whose spellings must be joined as before.
        return Continued(kind)
    is_listed = reading is Training.LISTED_CATEGORY and not is_category(kind)
    return reading if is_listed or kind is None else kind


def offset_column(spec: PartySpec, target: Target | None) -> str | None:
    """That of rows to score. The job may know it by another name than training did."""
    if target is not None and target.offset is None and spec.offset is not None:
        raise InputError("The job has an `offset`, but the model was trained without. Remove it.")
    return None if target is None else spec.offset or target.offset


def file_to_score(name: str, spec: PartySpec) -> Path:
    path: Path | None = spec.predict or (spec.data if spec.role == "host" else None)
    if path is None:
        raise InputError(
            f"`parties.{name}.predict` is missing. Name the file with the rows to score."
        )
    return path


class Reader:
    def __init__(
        self, name: str, spec: PartySpec, engine: Engine, log: Log, for_thresholds: bool = False
    ) -> None:
        """`for_thresholds` says that the model compares numbers, so that their last bit counts."""
        self._name, self._spec, self._engine, self._log = name, spec, engine, log
        self._for_thresholds = for_thresholds

    def _key(self, key: str) -> str:
        return f"`parties.{self._name}.{key}`"

    def _open(
        self,
        key: str,
        trained: Trained | None,
        at_face_value: bool = False,
        holds_left_out: bool = False,
    ) -> tuple[Table, Admitted]:
        """The rows that take part, of the file under this key, and their ids."""
        spec = self._spec
        form = FileForm(
            spec.header,
            spec.delimiter,
            spec.decimal,
            spec.encoding,
            spec.sheet,
            spec.missing,
            spec.date_format,
            at_face_value or (trained is not None and are_at_face_value(trained.kinds)),
        )
        table = read_table(getattr(spec, key), form, spec.id)
        for warning in table.warnings:
            self._log.warn(warning)
        named = {
            fold(name) for name in (*spec.id, *(spec.join or ()), *spec.drop, *spec.categorical)
        }
        table.not_numbers = {name for name in table.columns if fold(name) in named}
        table.percent, table.has_ids_as_written = spec.percent, at_face_value
        if not table.at_face_value:
            table.require_no_strays([*self._named(), *(trained.kinds if trained else ())])
        if trained is not None:
            marks = trained.decimal_marks(spec)
            table.trained_marks = {
                name: marks[fold(name)] for name in table.columns if fold(name) in marks
            }
        return Admission(self._name, spec, self._log).admit(table, key, holds_left_out)

    def _named(self) -> list[str]:
        """The columns that the job itself speaks of."""
        spec = self._spec
        single = [spec.label, spec.weight, spec.offset]
        listed = [*spec.id, *(spec.join or ()), *spec.drop, *spec.categorical]
        listed += spec.features or ()
        return [*listed, *filter(None, single)]

    def _find(self, table: Table, key: str) -> list[str]:
        names = getattr(self._spec, key)
        if names is None or isinstance(names, bool):
            return []
        if isinstance(names, ValidateFrom):
            names = names.column
        return [
            table.find(name, self._key(key))
            for name in ([names] if isinstance(names, str) else names)
        ]

    def for_training(
        self,
        objective: type[Objective],
        earlier: Trained | None = None,
        pinned: PinnedReading | None = None,
    ) -> Inputs:
        spec = self._spec
        for key in ("data", "label") if spec.role == "guest" else ("data",):
            if getattr(spec, key) is None:
                raise InputError(f"{self._key(key)} is missing. Training needs it.")
        if spec.missing and len(spec.missing) == 1 and ", " in (spelling := spec.missing[0]):
            raise InputError(
                f"{self._key('missing')} has {spelling!r} as one spelling. For several, write "
                f"them in brackets: [{spelling}]. For one, add the empty one: [{spelling!r}, '']."
            )
        at_face_value = _began_at_face_value(pinned)
        table, ids = self._open("data", earlier, at_face_value)
        target, labels, weights = None, None, None
        if spec.role == "guest":
            target = self._target(table, objective, earlier, pinned)
            labels = self._labels(table, target)
            if spec.weight is not None:
                [name] = self._find(table, "weight")
                weights = read_weights(table, name, self._log)
        columns = self._infer_columns(table)
        if pinned is not None:
            columns = {
                name: (name, _as_before(pinned.kind_of(table, name), reading))
                for name, (_, reading) in columns.items()
            }
        if earlier is not None:
            earlier.require_alike(table.source, list(columns), target)
            columns = {
                name: (spelling, Continued(earlier.kinds[name]))
                for name, (spelling, _) in self._known_columns(table, earlier.kinds).items()
            }
        validates = None
        if spec.validate_from is not None:
            [name] = self._find(table, "validate_from")
            validates = rows_from(table, name, spec.validate_from.value, self._log.warn)
        data = self._rows(table, ids, columns, target, labels, weights)
        self._require_numbers_for_monotone(table, data.kinds)
        if validates is not None:
            train, validation = data.of_file_rows(~validates), data.of_file_rows(validates)
            return Inputs(train, validation, target, at_face_value)
        if spec.validation is None:
            return Inputs(data, None, target, at_face_value)
        table, ids = self._open("validation", Trained(data.kinds, target), at_face_value)
        labels = self._labels(table, target) if target else None
        weights = read_validation_weights(table, spec.weight, self._log)
        columns = self._known_columns(table, data.kinds)
        validation = self._rows(table, ids, columns, target, labels, weights)
        return Inputs(data, validation, target, at_face_value)

    def _target(
        self,
        table: Table,
        objective: type[Objective],
        earlier: Trained | None,
        pinned: PinnedReading | None,
    ) -> Target:
        [label], positive = self._find(table, "label"), self._spec.positive_label
        target = Target.fit(
            table,
            label,
            objective,
            positive,
            earlier=earlier.target if earlier else None,
            pinned=pinned.positive_among if pinned else lambda _: None,
        )
        if objective.has_odds:
            self._log.note_reading(
                f"The label is {label!r}, and {target.classes[1]!r} is positive."
            )
        decimals = {
            key: mark
            for key in ("weight", "offset", *(() if target.classes else ("label",)))
            for name in self._find(table, key)
            if (mark := decimal_mark(table, name))
        }
        offset = next(iter(self._find(table, "offset")), None)
        return target.model_copy(update={"offset": offset, "decimals": decimals})

    def _labels(self, table: Table, target: Target) -> Floats:
        [label] = self._find(table, "label")
        return target.read(table, label, self._log.warn)

    def for_prediction(
        self, kinds: dict[str, Kind], target: Target | None = None, holds_left_out: bool = False
    ) -> Rows:
        """With a target the rows have labels, which are NaN where the file gives none."""
        spec = self._spec
        key = "predict" if file_to_score(self._name, spec) == spec.predict else "data"
        table, ids = self._open(key, Trained(kinds, target), holds_left_out=holds_left_out)
        self._require_disclosed_columns(table)
        labels = read_known_labels(table, spec.label, target, self._log) if target else None
        weights = read_known_weights(table, spec.weight, self._log)
        columns = self._known_columns(table, kinds)
        return self._rows(table, ids, columns, target, labels, weights)

    def order_of_scores(self, kinds: dict[str, Kind]) -> tuple[pa.Array, Positions]:
        """For each line of the guest's scores.csv, its id and its row in the file to score."""
        _, admitted = self._open("predict", Trained(kinds, None))
        written, excluded = admitted.omitted.written, admitted.omitted.excluded
        ids, order = admitted.ids, admitted.order
        if written is not None:
            ids = written.take(order := sorting_order(written))
        return ids, np.delete(np.arange(len(order) + len(excluded)), excluded)[order]

    def _infer_columns(self, table: Table) -> dict[str, tuple[str, Reading]]:
        reserved = {name for key in _RESERVED for name in self._find(table, key)}
        for key in ("features", "monotone", "disclose"):
            if clash := reserved.intersection(self._find(table, key)):
                raise InputError(
                    f"{self._key(key)} lists {min(clash)!r}, which is the id, label or weight, "
                    "or the column of `offset`, `join` or `validate_from`. Remove it."
                )
        self._find(table, "percent")
        if isinstance(self._spec.date_format, dict):
            self._find(table, "date_format")
        listed = self._find(table, "features")
        unused = reserved.union(self._find(table, "drop"))
        if not listed and not table.at_face_value:
            unused.update(filter(is_saved_index, table.columns))
        categorical = table.codes.union(self._find(table, "categorical"))
        columns: dict[str, tuple[str, Reading]] = {
            name: (name, Training.LISTED_CATEGORY if name in categorical else Training.GUESS)
            for name in (table.columns if self._spec.features is None else listed)
            if name not in unused
        }
        if not columns and self._spec.role == "host":
            raise DataError(
                f"{table.source} has no column to train on. Check `features` and `drop`."
            )
        return columns

    def _require_numbers_for_monotone(self, table: Table, kinds: dict[str, Kind]) -> None:
        for name in self._find(table, "monotone"):
            if is_category(kinds.get(name)):
                raise InputError(
                    f"{self._key('monotone')} lists {name!r}, which holds categories, and those "
                    "have no order. Remove it there, or write the column as numbers."
                )

    def _require_disclosed_columns(self, table: Table) -> None:
        """A file to score need not have the columns that training dropped."""
        dropped, listed = set(map(fold, self._spec.drop)), self._spec.disclose
        for name in () if isinstance(listed, bool) else listed:
            if fold(name) not in dropped:
                table.find(name, self._key("disclose"))

    def _known_columns(
        self, table: Table, kinds: dict[str, Kind]
    ) -> dict[str, tuple[str, Reading]]:
        own = set(map(fold, table.columns))

        def spelling(name: str) -> str:
            may_be_absent = as_scale(kinds[name]).was_empty and fold(name) not in own
            return name if may_be_absent else table.find(name, "the training data")

        return {name: (spelling(name), kind) for name, kind in kinds.items()}

    def _rows(
        self,
        table: Table,
        admitted: Admitted,
        columns: dict[str, tuple[str, Reading]],
        target: Target | None,
        labels: Floats | None,
        weights: Floats | None = None,
    ) -> Rows:
        offsets = None
        if target is not None and (name := offset_column(self._spec, target)) is not None:
            name = table.find(name, self._key("offset"))
            offsets = read_offsets(
                table, name, objective_of(target).has_log_margins, self._log.warn
            )
        held, summaries = hold_columns(self._engine, table, columns, self._for_thresholds)
        summary = f"{Path(table.source).name}: {len(table):,} rows ({table.description})."
        self._log.note_reading(summary + describe(summaries))
        for each in summaries.values():
            for note in each.notes:
                self._log.note_reading(note)
            for warning in each.warnings:
                self._log.warn(warning)
        if has_totals(summaries) and not table.at_face_value:
            raise DataError(
                f"{table.source}, row {table.row_number(len(table) - 1)} holds the sums of the "
                "rows above. Remove the row, or move it up if it is a customer."
            )
        kinds = {name: each.kind for name, each in summaries.items()}
        differing = tuple(name for name, each in summaries.items() if each.differs_by_percent)
        return Rows(
            admitted.ids,
            kinds,
            self._engine,
            admitted.order,
            held,
            len(table),
            labels,
            weights,
            differing,
            offsets,
            admitted.customers,
            omitted=admitted.omitted,
            complete=frozenset(name for name, each in summaries.items() if not each.gaps),
        )
