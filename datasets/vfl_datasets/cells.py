"""What cells mean: text, a missing value, or a number in either decimal convention."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets.errors import DataError, quote
from vfl_datasets.table import HABIT_ROWS, Table

MISSING = (
    *("", "-", "--", "—", "–", ".", "?", "\\n", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat"),
    *("null", "(null)", "nil", "none", "missing", "#n/a", "#na", "#null!"),
)
_GROUPING = "[ '’\u00a0\u202f\u2009]"


def _pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    # Groups of two are the Indian lakh and crore.
    grouped = rf"[1-9]\d{{0,2}}(({group}\d{{2,3}})*{group}\d{{3}}|({_GROUPING}\d{{3}})+)"
    return rf"^[+-]?((\d+|{grouped})({point}\d*)?|{point}\d+)(e[+-]?\d+)?$"


def is_typed_number(column: pa.ChunkedArray) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(column.type) for check in checks)


def text(table: Table, name: str) -> pa.Array:
    """Trimmed and in one Unicode form. An empty cell is the empty text."""
    column = table.columns[name]
    try:
        if pa.types.is_timestamp(column.type) and _is_all_midnights(column):
            column = column.cast(pa.date32())
        cells = pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("").combine_chunks()
    except pa.ArrowException:
        raise DataError(
            f"{table.source}, column {name!r} holds {column.type}, neither numbers nor text. "
            "List it under `drop`."
        ) from None
    return cells if pc.all(pc.string_is_ascii(cells)).as_py() else _compose(cells)


def _is_all_midnights(column: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.equal(column, pc.floor_temporal(column, unit="day"))).as_py())


def _compose(cells: pa.Array) -> pa.Array:
    return pa.array([unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()], pa.string())


def _mask(array: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(array.to_numpy(zero_copy_only=False), bool)


def is_missing(cells: pa.Array) -> NDArray[np.bool_]:
    return _mask(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)))


class Readings:
    """Which cells of a text column are numbers, with a decimal point and with a decimal comma."""

    def __init__(self, cells: pa.Array) -> None:
        self.missing = is_missing(cells)
        bare = pc.utf8_lower(cells)
        self._percent = _mask(pc.ends_with(bare, "%"))
        for pattern, plain in (
            (r"\s*[$€£¥%]\s*", ""),
            ("^−", "-"),
            ("^true$", "1"),
            ("^false$", "0"),
        ):
            bare = pc.replace_substring_regex(bare, pattern, plain, max_replacements=1)
        self._bare = bare
        self.fits = {mark: _mask(pc.match_substring_regex(bare, _pattern(mark))) for mark in ".,"}

    def fits_either(self) -> NDArray[np.bool_]:
        return self.fits["."] | self.fits[","]

    def votes(self) -> dict[str, int]:
        """The cells that only one convention can read."""
        point, comma = self.fits["."], self.fits[","]
        return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}

    def has(self, mark: str) -> bool:
        return bool(np.any(_mask(pc.match_substring(self._bare, mark)) & self.fits["."]))

    def values(self, decimal: str) -> NDArray[np.float64]:
        """NaN where the cell is no number."""
        cells = pc.if_else(self.fits[decimal], self._bare, None)
        group = "," if decimal == "." else r"\."
        cells = pc.replace_substring_regex(cells, rf"^\+|{group}|{_GROUPING}", "")
        parsed = (
            pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
        )
        return np.asarray(np.where(self._percent, parsed / 100, parsed), np.float64)


def _file_votes(table: Table) -> dict[str, int]:
    votes = {".": 0, ",": 0}
    for name, column in table.columns.items():
        if column.type == pa.string() and name not in table.not_numbers:
            start = pc.utf8_trim_whitespace(column.slice(0, HABIT_ROWS))
            sample = Readings(start.fill_null("").combine_chunks())
            if np.mean(sample.fits_either() | sample.missing) > 0.9:
                for mark, count in sample.votes().items():
                    votes[mark] += count
    return votes


def _decimal_mark(table: Table, name: str, readings: Readings) -> str:
    """By the job, else by the column, else by the rest of the file."""
    if table.decimal:
        return table.decimal
    votes = readings.votes()
    # Between commas, and in a workbook, a lone point is decimal.
    in_doubt = readings.has(",") or (readings.has(".") and table.delimiter not in (",", None))
    if in_doubt and not any(votes.values()):
        votes = _file_votes(table)
        if all(votes.values()) or not any(votes.values()):
            raise DataError(
                f"{table.source}, column {name!r}: a number like 1,234 or 1.234 can be read in "
                'two ways. Set `decimal` in the job to "." or ",".'
            )
    mark = "," if votes[","] > votes["."] else "."
    if mark == "," and "decimal commas" not in table.description:
        table.description += ", decimal commas"
    return mark


def _points_may_group(column: pa.ChunkedArray) -> bool:
    """1.234 could be a thousand and more, unless another cell shows that the point is decimal."""
    if not pc.any(pc.match_substring(column, ".")).as_py():
        return False
    surely_decimal = pc.match_substring_regex(column.slice(0, 1000), r"^-?0\.|\.(\d{1,2}|\d{4,})$")
    return not pc.any(surely_decimal).as_py()


def _read_directly(table: Table, name: str) -> NDArray[np.float64] | None:
    """The quick way, for typed columns and for text that is plainly numbers."""
    column = table.columns[name]
    if not is_typed_number(column):
        if column.type != pa.string() or table.decimal == "," or table.delimiter not in (",", "\t"):
            return None
        if table.delimiter != "," and _points_may_group(column):
            return None
        column = pc.if_else(pc.equal(column, ""), None, column)
    try:
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(), np.float64)
    except pa.ArrowInvalid:
        return None


def numbers(table: Table, name: str, cure: str) -> NDArray[np.float64]:
    """NaN where a value is missing. Any other word is an error, which ends with `cure`."""
    values = numbers_if_most(table, name, cure, 0)
    assert values is not None
    return values


def numbers_if_most(
    table: Table, name: str, cure: str, share: float = 0.5
) -> NDArray[np.float64] | None:
    """Like `numbers`, but None if under `share` of the filled cells look like numbers."""
    values = _read_directly(table, name)
    if values is None:
        cells = text(table, name)
        readings = Readings(cells)
        if np.sum(readings.fits_either()) < share * np.sum(~readings.missing):
            return None
        values = readings.values(_decimal_mark(table, name, readings))
        words = np.isnan(values) & ~readings.missing
        if words.any():
            row = int(words.argmax())
            raise table.error(row, name, f"{quote(cells[row])} is not a number. {cure}")
    huge = np.abs(values) > 1e100
    if huge.any():
        row = int(huge.argmax())
        raise table.error(row, name, "the number is infinite or nearly so. Mend or empty the cell.")
    return values
