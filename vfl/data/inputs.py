"""Reads a party's files as its job describes them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vfl.data.columns import Reading, Training, describe, has_totals, hold_columns
from vfl.data.known_labels import read_known_labels
from vfl.data.rows import Floats, Kind, Rows
from vfl.data.target import Target
from vfl.engine.base import Engine
from vfl.errors import InputError
from vfl.events import Log
from vfl.job.schema import PartySpec
from vfl_datasets.errors import DataError
from vfl_datasets.ids import read_ids
from vfl_datasets.measures import read_numbers
from vfl_datasets.reading import read_table
from vfl_datasets.table import FileForm, Table, fold

MAX_WEIGHT_RATIO = 1000


@dataclass
class Inputs:
    data: Rows
    validation: Rows | None
    target: Target | None


class Reader:
    def __init__(
        self, name: str, spec: PartySpec, engine: Engine, log: Log, for_thresholds: bool = False
    ) -> None:
        """`for_thresholds` says that the model compares numbers, so that their last bit counts."""
        self._name, self._spec, self._engine, self._log = name, spec, engine, log
        self._for_thresholds = for_thresholds

    def _key(self, key: str) -> str:
        return f"`parties.{self._name}.{key}`"

    def _open(self, path: Path) -> Table:
        spec = self._spec
        form = FileForm(
            spec.header,
            spec.delimiter,
            spec.decimal,
            spec.encoding,
            spec.sheet,
            spec.missing,
            spec.date_format,
        )
        table = read_table(path, form, spec.id)
        for warning in table.warnings:
            self._log.warn(warning)
        for spelling in (each for each in spec.missing or () if ", " in each):
            self._log.warn(
                f"{self._key('missing')} has {spelling!r} as one spelling. For several, write "
                f"them in brackets: [{spelling}]."
            )
        named = {fold(name) for name in (*spec.id, *spec.drop, *spec.categorical)}
        table.not_numbers = {name for name in table.columns if fold(name) in named}
        return table

    def _find(self, table: Table, key: str) -> list[str]:
        names = getattr(self._spec, key)
        if names is None or isinstance(names, bool):
            return []
        return [
            table.find(name, self._key(key))
            for name in ([names] if isinstance(names, str) else names)
        ]

    def for_training(self, objective: str, most_classes: int) -> Inputs:
        """The arguments say what the guest's labels may be."""
        spec = self._spec
        for key in ("data", "label") if spec.role == "guest" else ("data",):
            if getattr(spec, key) is None:
                raise InputError(f"{self._key(key)} is missing. Training needs it.")
        assert spec.data is not None
        table, target, labels, weights = self._open(spec.data), None, None, None
        if spec.role == "guest":
            [label] = self._find(table, "label")
            target = Target.fit(
                table, label, objective, most_classes, spec.positive_label, self._log.warn
            )
            labels, weights = target.read(table, label, self._log.warn), self._weights(table)
            if most_classes == 2:
                self._log.note(f"The label is {label!r}, and {target.classes[1]!r} is positive.")
        data = self._rows(table, self._infer_columns(table), labels, weights)
        self._require_numbers_for_monotone(table, data.kinds)
        if spec.validation is None:
            return Inputs(data, None, target)
        table = self._open(spec.validation)
        if target:
            [label] = self._find(table, "label")
            labels = target.read(table, label, self._log.warn)
        return Inputs(
            data, self._rows(table, self._known_columns(table, data.kinds), labels), target
        )

    def for_prediction(self, kinds: dict[str, Kind], target: Target | None = None) -> Rows:
        """With a target the rows have labels, which are NaN where the file gives none."""
        spec = self._spec
        path = spec.predict or (spec.data if spec.role == "host" else None)
        if path is None:
            raise InputError(
                f"{self._key('predict')} is missing. Name the file with the rows to score."
            )
        table = self._open(path)
        self._require_disclosed_columns(table)
        labels = read_known_labels(table, spec.label, target, self._log) if target else None
        return self._rows(table, self._known_columns(table, kinds), labels)

    def _infer_columns(self, table: Table) -> dict[str, tuple[str, Reading]]:
        reserved = {name for key in ("id", "label", "weight") for name in self._find(table, key)}
        for key in ("features", "monotone", "disclose"):
            if clash := reserved.intersection(self._find(table, key)):
                raise InputError(
                    f"{self._key(key)} lists {min(clash)!r}, which is the id, label or weight. "
                    "Remove it."
                )
        listed = self._find(table, "features")
        unused = reserved.union(self._find(table, "drop"))
        categorical = set(self._find(table, "categorical"))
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
            if kinds.get(name) == "category":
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
        return {name: (table.find(name, "the training data"), kind) for name, kind in kinds.items()}

    def _weights(self, table: Table) -> Floats | None:
        if self._spec.weight is None:
            return None
        [name] = self._find(table, "weight")
        weights = read_numbers(table, name, "Mend the cell.", self._log.warn).values
        if (wrong := ~(weights >= 0)).any():
            raise table.error(
                int(wrong.argmax()), name, "a weight must be given, and not negative. Mend it."
            )
        if not weights.any():
            raise DataError(f"{table.source}, column {name!r}: every weight is 0. Mend them.")
        usual = float(np.median(weights[weights > 0]))
        if weights.max() > MAX_WEIGHT_RATIO * usual:
            row = table.row_number(int(weights.argmax()))
            warning = (
                f"Row {row} weighs over {MAX_WEIGHT_RATIO} times the median, so rounding blurs "
                "the usual rows. Cap the weights."
            )
            self._log.warn(warning)
        if 0.1 <= usual <= 1000:
            return weights
        # Far from 1, weights would switch the regularisation off, or let it stop all learning.
        self._log.note(f"The median weight is {usual:.3g}, and is scaled to 1.")
        return weights / usual

    def _rows(
        self,
        table: Table,
        columns: dict[str, tuple[str, Reading]],
        labels: Floats | None = None,
        weights: Floats | None = None,
    ) -> Rows:
        ids, order = read_ids(table, self._find(table, "id"), self._log.warn)
        held, summaries = hold_columns(self._engine, table, columns, self._for_thresholds)
        summary = f"{Path(table.source).name}: {len(table):,} rows ({table.description})."
        self._log.note(summary + describe(summaries))
        for each in summaries.values():
            for note in each.notes:
                self._log.note(note)
            for warning in each.warnings:
                self._log.warn(warning)
        if has_totals(summaries):
            self._log.warn(
                f"{table.source}, row {table.row_number(len(table) - 1)} holds the sums of the "
                "rows above. If it is a row of totals, remove it."
            )
        kinds = {name: each.kind for name, each in summaries.items()}
        differing = tuple(name for name, each in summaries.items() if each.differs_by_percent)
        return Rows(ids, kinds, self._engine, order, held, len(table), labels, weights, differing)
