"""A party's columns as inputs: what each takes, and how it is read.

The graph reads an input as `vfl predict` reads a Parquet column of doubles or strings.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from onnx import TensorProto

from vfl.data.columns import as_scale
from vfl.data.guest_columns import LARGEST_OFFSET_LOGARITHM
from vfl.data.inputs import offset_column
from vfl.data.rows import is_category
from vfl.data.target import objective_of
from vfl.errors import InputError
from vfl.export import spellings
from vfl.export.graph import Graph, Port, Value
from vfl.job.schema import PartySpec
from vfl.model.parts import ModelPart
from vfl_datasets import placeholders
from vfl_datasets.cells import MISSING
from vfl_datasets.measures import LARGEST, numbers_for_missing
from vfl_datasets.moments import DAY_FIRST, Moments, order_of
from vfl_datasets.scale import Scale
from vfl_datasets.spellings import Spellings
from vfl_datasets.table import fold, plain_text

_IN_DAYS = "divided by 86,400,000,000 in one step, so that the last bit is that of training."
_MOMENTS = {
    "date": "The days since 1899-12-30, in UTC if it has a time zone: 2024-01-01 is 45292. That is "
    f"the whole microseconds since then, {_IN_DAYS}",
    "time": "A time of day or a duration, as a part of a day: 06:00 is 0.25. That is its whole "
    f"microseconds, {_IN_DAYS}",
}


def _categories_in(stored: Any) -> Iterator[tuple[str, str]]:
    """The columns and categories that rules, features and multipliers name."""
    if isinstance(stored, dict) and stored.get("category"):
        yield stored["column"], stored["category"]
    elif isinstance(stored, dict | list):
        for each in stored.values() if isinstance(stored, dict) else stored:
            yield from _categories_in(each)


def _meaning(scale: Scale) -> tuple[str, str]:
    """In a few words, and in full."""
    if scale.kind != "number":
        brief = "date, in days since 1899-12-30" if scale.kind == "date" else "time, in days"
        return brief, _MOMENTS[scale.kind]
    if scale.is_percent:
        return "percentage, 5 for 5%", "A percentage without its sign: 5% is 5."
    if scale.unit == "%":
        return "percentage, 0.05 for 5%", "A percentage divided by 100: 7.3% is 7.3 / 100."
    if scale.unit:
        brief = f"amount in {scale.unit}"
        return brief, f"An {brief}, as a plain number that is written out in full."
    return "number", "A number."


class Inputs:
    """A party's columns, and the guest's offset."""

    def __init__(self, part: ModelPart, spec: PartySpec, taken: Collection[str]) -> None:
        """`taken` are the names of the other inputs and of the outputs."""
        self.part, self.missing, self._percent = part, spec.missing, {*map(fold, spec.percent)}
        self.offset = offset_column(spec, part.target)
        self.names = {name: name for name in (*part.columns, *filter(None, [self.offset]))}
        used = {*taken, *self.names}
        for column in [name for name in self.names if name in taken]:
            while self.names[column] in used:
                self.names[column] += "_input"
            used.add(self.names[column])

        self._named = defaultdict[str, set[str]](set)
        for model in (part.model, *([part.guest_only.model] if part.guest_only else [])):
            for column, category in _categories_in(model.model_dump()):
                self._named[column].add(plain_text(category))

    def known(self, column: str) -> Spellings | None:
        kind = self.part.columns[column]
        return kind if isinstance(kind, Spellings) else None

    def categories(self, column: str) -> list[str]:
        """Those whose spellings are known come first."""
        known = self.known(column)
        names = known.names if known else ()
        return [*names, *sorted(self._named[column].difference(names))]

    def scale(self, column: str) -> Scale:
        scale = as_scale(self.part.columns.get(column, "number"))
        is_listed = scale.kind == "number" and fold(column) in self._percent
        return replace(scale, is_percent=True) if is_listed else scale

    def gaps(self, column: str) -> list[float]:
        """The numbers that count as gaps, or in a column of dates the days."""
        scale = self.scale(column)
        if scale.kind == "time":
            return []
        listed = numbers_for_missing(self.missing)
        if scale.kind == "date":
            moments = Moments(pa.array(self.missing or [], pa.string()), scale)
            listed = moments.dates[order_of(scale.date_format) or DAY_FIRST].tolist()
        numbers = {*listed, *map(float, scale.placeholders or ())}
        return sorted(each for each in numbers if not np.isnan(each))

    def ports(self) -> list[Port]:
        return [
            self._of_categories(column)
            if is_category(self.part.columns.get(column))
            else self._of_numbers(column)
            for column in self.names
        ]

    def _of_categories(self, column: str) -> Port:
        known, names = self.known(column), self.categories(column)
        ignores_case = known is not None and not known.has_case
        description = (
            "A category. The empty text is a gap, and so are the words under `gaps`. Spaces at its "
            f"ends do not count{', nor do further ones within it' if known else ''}. Its case "
            f"{'does not count' if ignores_case else 'counts'}. Any other text than the "
            "`categories` counts as none of them."
        )
        details = {
            "column": column,
            "kind": "category",
            "categories": names,
            "ignores_case": ignores_case,
            "gaps": list(MISSING if self.missing is None else ["", *self.missing]),
        }
        return Port(
            self.names[column], "string", f"category, of {len(names)}", description, details
        )

    def _of_numbers(self, column: str) -> Port:
        scale, gaps = self.scale(column), [each for each in self.gaps(column) if np.isfinite(each)]
        brief, description = _meaning(scale)
        details: dict[str, Any] = {"column": column, "kind": scale.kind, "unit": scale.unit or None}
        if column == self.offset:
            brief, details["kind"] = "offset", "offset"
            description += " It is added to the margin, and every row needs one."
        else:
            details["gaps"] = gaps
            description += " NaN is a gap" + (", and so are those under `gaps`." if gaps else ".")
        return Port(self.names[column], "double", brief, description, details)


class Columns:
    """Reads each input into a graph, once and only if it is asked for."""

    def __init__(self, graph: Graph, inputs: Inputs) -> None:
        self.graph, self.inputs = graph, inputs
        self._codes: dict[str, Value] = {}
        self._numbers: dict[str, Value] = {}

    def has_categories(self, column: str) -> bool:
        return is_category(self.inputs.part.columns.get(column))

    def code_of(self, column: str, category: str) -> float:
        return 1.0 + self.inputs.categories(column).index(plain_text(category))

    def codes(self, column: str) -> Value:
        """As int64: 0 for a gap, then one for each category, and a last one for all other texts."""
        if column not in self._codes:
            self._codes[column] = self._read_categories(column)
        return self._codes[column]

    def numbers(self, column: str) -> Value:
        """With NaN for a gap. A category is its code."""
        if column not in self._numbers:
            self._numbers[column] = self._read(column)
        return self._numbers[column]

    def offsets(self) -> Value:
        graph, column, target = self.graph, self.inputs.offset, self.inputs.part.target
        if column is None or target is None:
            return graph.zeros
        limit = float(LARGEST_OFFSET_LOGARITHM) if objective_of(target).has_log_margins else LARGEST
        is_fit = graph.op("LessOrEqual", graph.op("Abs", offsets := self.numbers(column)), limit)
        problem = f"The offset {column!r} is missing, or too large for a logarithm"
        return graph.op("Add", offsets, graph.refuse(graph.op("Not", is_fit), problem))

    def _patterns(self, column: str) -> list[tuple[str, int]]:
        """Each with its code. The first that fits a text settles it."""
        known, names = self.inputs.known(column), list(enumerate(self.inputs.categories(column), 1))
        spelt, others = (
            (names[: len(known.names)], names[len(known.names) :]) if known else ([], names)
        )
        # Of two names for one number, `Spellings.match` takes the last.
        numbers = [(spellings.of_equal_numbers(name), code) for code, name in reversed(spelt)]
        return [
            (spellings.of_gaps(self.inputs.missing), 0),
            *((spellings.of_category(name, known), code) for code, name in spelt),
            *((pattern, code) for pattern, code in numbers if pattern),
            *((spellings.of_category(name, None), code) for code, name in others),
        ]

    def _read_categories(self, column: str) -> Value:
        graph = self.graph
        try:
            patterns = self._patterns(column)
        except spellings.TooLongError:
            raise InputError(
                f"The column {column!r} has a category that is too long for ONNX to match its "
                "spellings. Shorten its texts or list it under `drop`, and train again."
            ) from None
        texts, _, of_rows = graph.results("Unique", 3, self.inputs.names[column], sorted=0)
        codes: Value | int = len(self.inputs.categories(column)) + 1
        for pattern, code in reversed(patterns):
            fits = graph.op("RegexFullMatch", texts, pattern=pattern)
            codes = graph.op("Where", fits, code, codes)
        return graph.op("Gather", codes, of_rows)

    def _read(self, column: str) -> Value:
        graph = self.graph
        if self.has_categories(column):
            by_code = np.array([np.nan, *range(1, len(self.inputs.categories(column)) + 2)])
            return graph.op("Gather", by_code, self.codes(column))
        values, scale = self.inputs.names[column], self.inputs.scale(column)
        gaps = self.inputs.gaps(column)
        if scale.kind == "date":
            values = self._without(values, gaps, graph.op("Floor", values) if gaps else values)
            if not scale.at_face_value:
                first, last = float(placeholders.FIRST_DAY), float(placeholders.END_DAY)
                return self._gaps_where(self._outside(values, first, last), values)
        else:
            values = self._without(values, gaps, values)
        is_huge = graph.op("Greater", graph.op("Abs", values), LARGEST)
        problem = f"A number in {column!r} is infinite or nearly so"
        values = graph.op("Add", values, graph.refuse(is_huge, problem))
        if scale.is_percent:
            values = graph.op("Div", values, 100.0)
            values = self._without(values, gaps, values)
        return self._as_float32(values) if scale.float32 else values

    def _gaps_where(self, is_gap: Value, values: Value) -> Value:
        return self.graph.op("Where", is_gap, np.nan, values)

    def _outside(self, values: Value, low: float, high: float) -> Value:
        op = self.graph.op
        return op("Or", op("Less", values, low), op("GreaterOrEqual", values, high))

    def _without(self, values: Value, gaps: Sequence[float], compared: Value) -> Value:
        for gap in gaps:
            values = self._gaps_where(self.graph.op("Equal", compared, gap), values)
        return values

    def _as_float32(self, values: Value) -> Value:
        """Rounded, where they fit."""
        graph = self.graph
        rounded = graph.as_doubles(graph.op("Cast", values, to=TensorProto.FLOAT))
        return graph.op("Where", graph.op("IsInf", rounded), values, rounded)
