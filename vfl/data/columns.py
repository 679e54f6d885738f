"""A table's columns as numbers or categories, held by the engine."""

from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Column, Kind, bundle, is_category
from vfl.engine.base import Engine, Held
from vfl.errors import listing
from vfl_datasets import categories, measures
from vfl_datasets.categories import Categories
from vfl_datasets.errors import DataError, quote
from vfl_datasets.parquet import ParquetColumns
from vfl_datasets.parts import FRAME_SUFFIX, QUERY_SUFFIX
from vfl_datasets.scale import Measured, Scale
from vfl_datasets.spellings import Spellings
from vfl_datasets.table import Table
from vfl_datasets.totals import ends_in_its_sum

MAX_CATEGORIES = 1000


class Training(Enum):
    # Whatever most cells are, or categories whatever they are.
    GUESS = auto()
    LISTED_CATEGORY = auto()


class Continued(NamedTuple):
    """Training goes on from a model, and adds to its categories."""

    kind: Kind


# Any later file is read as the kind that training found.
Reading: TypeAlias = Training | Continued | Kind


class Summary(NamedTuple):
    kind: Kind
    # None for numbers.
    categories: int | None
    gaps: int
    ends_in_its_sum: bool
    notes: list[str]
    warnings: list[str]
    # Whether it has gained or lost its % sign since training.
    differs_by_percent: bool = False
    ends_in_a_category: bool = False


def is_nearly_distinct(texts: int, filled_cells: int) -> bool:
    return texts >= max(20, 0.75 * filled_cells)


def as_scale(kind: Kind) -> Scale:
    return kind if isinstance(kind, Scale) else Scale()


def _rounded_up(values: Floats) -> Floats:
    """The largest float64 that each float32 may have come from.

    It reaches a threshold just when the float32 reaches the rounded threshold, so 0.7 stays on the
    side where training saw it. Small whole numbers were not rounded.
    """
    above = np.nextafter(values.astype(np.float32), np.float32(np.inf))
    exact = (values == np.rint(values)) & (np.abs(values) < 2**16) | np.isinf(above)
    return np.where(exact, values, np.nextafter((values + above) / 2, -np.inf))


def _check_categories(table: Table, name: str, found: Categories, is_guessed: bool) -> list[str]:
    """Returns the warnings."""
    place, count = f"{table.source}, column {name!r}", len(found.names)
    if count > MAX_CATEGORIES:
        raise DataError(
            f"{place} has {count} different texts, and a category may have {MAX_CATEGORIES}. "
            "Group them, or list the column under `drop`."
        )
    if not is_guessed:
        return []
    if categories.are_mostly_digits(found):
        is_frame = table.source.endswith(FRAME_SUFFIX)
        for_estimators = " For an estimator, give it the dtype `category`." if is_frame else ""
        raise DataError(
            f"{place} has {count} different texts with numbers in them, like "
            f"{quote(found.names[count // 2])}. As categories they would lose their order. Write "
            "them as plain numbers or dates, or list the column under `categorical` or `drop`."
            f"{for_estimators}"
        )
    if not is_nearly_distinct(count, filled := int(found.counts().sum())):
        return []
    return [
        f"{place} has {count} different texts in {filled} cells, like {quote(found.names[0])}, so "
        "a model can learn next to nothing from it. Write it as numbers or dates, or list it "
        "under `drop`."
    ]


def _notes_on(table: Table, name: str, found: Categories, spelt: dict[str, str]) -> list[str]:
    place, notes = f"{table.source}, column {name!r}", []
    if odd := next((each for each, usual in spelt.items() if each != usual), None):
        notes.append(f"{place}: spellings like {quote(odd)} count as {quote(spelt[odd])}.")
    if words := categories.words_for_missing(table, name, found):
        notes.append(
            f"{place} has both empty cells and {listing([quote(word) for word in words], 5)}, "
            "which all count as missing. To tell them apart, set `missing: []`."
        )
    return notes


def _read_categories(table: Table, name: str, reading: Reading) -> tuple[Categories, Summary]:
    known = reading.kind if isinstance(reading, Continued) else reading
    kind: Kind = "category"
    notes, warnings = [], []
    if known == "category" or table.at_face_value:
        found = categories.read_at_face_value(table, name)
    elif isinstance(reading, Spellings):
        found, kind = categories.read_spellings(table, name), reading
        found = found.respelt(reading.match(found.names))
    else:
        found = categories.read_spellings(table, name)
        rows = found.rows_by_name()
        known = known if isinstance(known, Spellings) else Spellings.none_yet(rows)
        spelt, kind = known.learn(rows)
        found = found.respelt(spelt)
        if isinstance(reading, Training):
            warnings = _check_categories(table, name, found, reading is Training.GUESS)
            notes = _notes_on(table, name, found, spelt)
    gaps = int((found.codes < 0).sum())
    summary = Summary(kind, len(found.names), gaps, False, notes, warnings)
    return found, summary._replace(ends_in_a_category=bool(found.codes[-1] >= 0))


def read_column(
    table: Table, name: str, reading: Reading, for_thresholds: bool = False
) -> tuple[Column, Summary]:
    warnings: list[str] = []
    known, measured = reading.kind if isinstance(reading, Continued) else reading, None
    if name not in table.columns:
        measured = Measured(np.full(len(table), np.nan), Scale())
    elif known is Training.GUESS:
        rules = Scale(at_face_value=table.at_face_value)
        measured = measures.guess_numbers(table, name, warnings.append, rules)
    elif not isinstance(known, Training) and not is_category(known):
        measured = measures.read_as_trained(table, name, as_scale(known), warnings.append)
    if measured is None:
        return _read_categories(table, name, reading)
    values, scale = measured
    kind = scale if isinstance(known, Training) else known
    if isinstance(kind, Scale) and isinstance(reading, Training | Continued):
        was_empty = kind.was_empty or isinstance(reading, Training)
        kind = replace(kind, was_empty=was_empty and bool(np.isnan(values).all()))
    summary = Summary(
        kind, None, int(np.isnan(values).sum()), ends_in_its_sum(values), [], warnings
    )
    if measures.differs_by_percent(measured, as_scale(kind)):
        summary = summary._replace(differs_by_percent=True)
    if for_thresholds and scale.float32 and not as_scale(kind).float32:
        values = _rounded_up(values)
    return values, summary


def _column(read: tuple[Column, Summary]) -> Column:
    return read[0]


def _summaries(read: list[tuple[Column, Summary]]) -> list[Summary]:
    return [summary for _, summary in read]


def hold_columns(
    engine: Engine, table: Table, readings: dict[str, tuple[str, Reading]], for_thresholds: bool
) -> tuple[dict[str, Held[Column]], dict[str, Summary]]:
    """`readings` has the file's spelling of each name. Every cell is checked now.

    Tasks read Parquet for themselves. Any other file can only be read whole, and so here. So are
    a query's rows, which no worker can see.
    """
    held: dict[str, Held[Any]] = {}
    if isinstance(table.columns, ParquetColumns) and not table.source.endswith(QUERY_SUFFIX):
        read = [engine.defer(read_column, table, *how, for_thresholds) for how in readings.values()]
        parts = engine.stream(engine.submit(_summaries, some) for some in bundle(read, len(table)))
        found = [summary for part in parts for summary in part]
        held = {
            name: engine.defer(_column, each) for name, each in zip(readings, read, strict=True)
        }
        return held, dict(zip(readings, found, strict=True))
    summaries = {}
    for name, (spelling, reading) in readings.items():
        column, summaries[name] = read_column(table, spelling, reading, for_thresholds)
        table.release(spelling)
        if isinstance(column, Categories):
            held[name] = engine.defer(Categories, engine.keep(column.codes), column.names)
        else:
            held[name] = engine.keep(column)
    return held, summaries


def has_totals(summaries: dict[str, Summary]) -> bool:
    """Whether the last row holds the sums of most columns of numbers.

    One sum may be chance, in a row that has a category as a customer does.
    """
    sums = [
        each.ends_in_its_sum
        for each in summaries.values()
        if each.categories is None and as_scale(each.kind).kind == "number"
    ]
    least = 2 if any(each.ends_in_a_category for each in summaries.values()) else 1
    return sum(sums) >= max(least, len(sums) / 2)


def describe(summaries: dict[str, Summary]) -> str:
    """How each column was read. A long run of complete numeric columns is only counted."""
    titles = ("Numbers", "Numbers with gaps", "Dates", "Times", "Categories")
    groups: dict[str, list[str]] = {title: [] for title in titles}
    for name, summary in summaries.items():
        scale = as_scale(summary.kind)
        if summary.categories is not None:
            title, detail = "Categories", str(summary.categories)
        elif scale.kind == "number":
            title, detail = "Numbers with gaps" if summary.gaps else "Numbers", scale.unit or ""
        else:
            title, detail = "Dates" if scale.kind == "date" else "Times", scale.date_format or ""
        gaps = f"{summary.gaps:,} missing" if summary.gaps else ""
        details = ", ".join(filter(None, [detail, gaps]))
        groups[title].append(f"{name} ({details})" if details else name)
    if len(complete := groups["Numbers"]) > 50:
        groups["Numbers"] = [*complete[:5], f"and {len(complete) - 5} more"]
    return "".join(f"\n  {title}: {', '.join(names)}" for title, names in groups.items() if names)
