"""A column with text in it, as numbers in one unit. A workbook's numbers keep their values."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl_datasets import durations, marks, multiples
from vfl_datasets.amounts import Amounts, is_currency
from vfl_datasets.cells import Written, mask
from vfl_datasets.errors import DataError
from vfl_datasets.scale import Floats, Mask, Measured, Scale, Warn
from vfl_datasets.table import Stored, Table

# Up to this many texts like 3G, 4G and 5G are names.
_FEW_NAMES = 20
# Texts that are tried before all are.
_SAMPLE = 200


def is_optional(unit: str) -> bool:
    """Exports write these for some cells and not for others."""
    return unit == "%" or is_currency(unit)


def guess_amounts(
    table: Table, name: str, written: Written, rules: Scale, cure: str, warn: Warn
) -> Measured | None:
    """None if the column is one of categories."""
    column = _AmountColumn(table, name, written, rules)
    may_convert = not rules.at_face_value and not _are_few_names(written)
    if may_convert and column.has_multiples:
        if column.agrees() or not written.are_choices():
            return column.read(cure, warn) if column.holds_numbers() else None
    elif may_convert and not column.agrees():
        found = _read_durations(written, None)
        if found is not None and (_are_all_read(written, found) or not written.are_choices()):
            return _require_durations(table, name, written, found, rules, cure)
    plain = column
    if column.has_multiples:
        plain = _AmountColumn(table, name, written, replace(rules, at_face_value=True))
    return column.read(cure, warn) if plain.holds_numbers() else None


def read_amounts(
    table: Table, name: str, written: Written, rules: Scale, cure: str, warn: Warn
) -> Measured:
    """Durations are converted to the unit of `rules`."""
    column = _AmountColumn(table, name, written, rules)
    unit = None if rules.at_face_value else durations.unit_named(rules.unit)
    is_as_it_was = column.agrees() and column.unit in ("", rules.unit)
    if unit and not is_as_it_was and (found := _read_durations(written, unit)):
        return _require_durations(table, name, written, found._replace(scale=rules), rules, cure)
    return column.read(cure, warn)


def _are_few_names(written: Written) -> bool:
    """Like 4K and 8K, or 401k and 403b, but not 500K and 2M."""
    is_name = mask(pc.match_substring_regex(written.texts[: _FEW_NAMES + 1], r"^(\d+[A-Za-z])?$"))
    if len(is_name) > _FEW_NAMES or not is_name.all():
        return False
    return not re.fullmatch(r"(?i)(?=.*\d{3}k)(?=.*m)[\dkm ]+", " ".join(written.texts.to_pylist()))


def _read_durations(written: Written, unit: str | None) -> Measured | None:
    """None unless at least half of the filled cells are durations."""
    if durations.read_durations(written.texts[:_SAMPLE].to_pylist(), unit) is None:
        return None
    found = durations.read_durations(written.texts.to_pylist(), unit)
    assert found is not None
    values = np.where(mask(pc.equal(written.texts, "0")), 0, found[0])[written.rows]
    if 2 * np.sum(~np.isnan(values)) < written.filled.sum():
        return None
    return Measured(values, Scale(unit=found[1]))


def _are_all_read(written: Written, found: Measured) -> bool:
    return not np.isnan(found.values[written.filled]).any()


def _require_durations(
    table: Table, name: str, written: Written, found: Measured, rules: Scale, cure: str
) -> Measured:
    if (wrong := written.filled & np.isnan(found.values)).any():
        row = int(wrong.argmax())
        problem = f"{written.cell(row)} is not a length of time, as the others are. {cure}"
        raise table.error(row, name, problem)
    return Measured(found.values, replace(rules, unit=found.scale.unit))


def _in_full(texts: pa.Array, rules: Scale) -> pa.Array:
    if rules.at_face_value or not pc.any(pc.match_substring_regex(texts, r"\pL")).as_py():
        return texts
    if not multiples.are_among(texts := multiples.with_words(texts, rules.has_multiples)):
        return texts
    may_have_letters = not rules.unit or is_currency(rules.unit)
    letters = rules.has_multiples or (may_have_letters and multiples.letters_are_multiples(texts))
    return multiples.with_exponents(texts, letters)


class _AmountColumn:
    def __init__(self, table: Table, name: str, written: Written, rules: Scale) -> None:
        self._table, self._name, self._written, self._rules = table, name, written, rules
        texts = _in_full(written.texts, rules)
        self.has_multiples = not texts.equals(written.texts)
        self._amounts = amounts = Amounts(texts)
        self._typed = table.stored_as(name, Stored.NUMBER) & written.filled
        self._readable = amounts.fits_either()[written.rows] | self._typed
        self._units = np.where(self._readable, amounts.units[written.rows], 0)
        counts = np.bincount(self._units[self._readable], minlength=len(amounts.unit_names))
        self._used = [amounts.unit_names[at] for at in np.argsort(-counts) if at and counts[at]]
        self.unit = self._used[0] if self._used else ""
        if not is_optional(self.unit) and counts[0] > counts[1:].sum():
            self.unit = ""
        self._agreeing = self._readable & self._has_the_unit()

    def _has_the_unit(self) -> Mask:
        same: Mask = self._units == self._amounts.unit_names.index(self.unit)
        if not self.unit:
            return same
        bare: Mask = self._units == 0
        if not is_optional(self.unit):
            bare &= self._amounts.is_zero()[self._written.rows]
        return same | bare

    def _share(self, rows: Mask) -> float:
        return float(rows.sum() / filled) if (filled := self._written.filled.sum()) else 1

    def agrees(self) -> bool:
        """Whether all the filled cells are amounts in one unit."""
        return self._share(self._agreeing) == 1

    def holds_numbers(self) -> bool:
        amounts, written = self._amounts, self._written
        if self._share(self._readable & amounts.surely_number[written.rows]) >= 0.5:
            return True
        if self._share(amounts.are_codes()[written.rows]) >= 0.5:
            return False
        maybe_names = self._share(self._readable & amounts.maybe_name[written.rows]) >= 0.5
        if self.agrees():
            has_fractions = amounts.has(".").any() or amounts.only(",").any()
            return bool(not maybe_names or has_fractions or len(written.texts) > _FEW_NAMES)
        if written.are_choices() or self._share(self._readable) < 0.5:
            return False
        if not maybe_names and (
            self._share(self._agreeing) > 0.5 or all(map(is_currency, self._used))
        ):
            return True
        if 1 < len(self._used) <= 5:
            problem = (
                f"{self._table.source}, column {self._name!r} has amounts in several units "
                f"({', '.join(self._used)}). Convert them to one, or list the column under "
                "`categorical`."
            )
            # In a small table, a few names like 2A and 3B need not repeat.
            is_few = maybe_names and len(written.texts) <= _FEW_NAMES
            if not (self._rules.at_face_value or is_few):
                raise DataError(problem)
        return False

    def read(self, cure: str, warn: Warn) -> Measured:
        table, name, written, rules = self._table, self._name, self._written, self._rules
        rows = written.rows[~self._typed]
        mark = marks.of_amounts(table, name, self._amounts, rows, rules, warn)
        values: Floats = self._amounts.values(mark or ".")
        if table.has_unrelated_rows and rules.decimal and not table.decimal:
            other = self._amounts.values(marks.OTHER[rules.decimal])
            values = np.where(np.isnan(values), other, values)
        values = values[written.rows]
        if self._typed.any():
            values = np.where(self._typed, table.typed[name].values, values)
        if (wrong := written.filled & (np.isnan(values) | ~self._agreeing)).any():
            row = int(wrong.argmax())
            in_unit = f" in {self.unit!r}, as the others are" if self.unit else ""
            problem = f"is not a number{in_unit if self._readable[row] else ''}"
            raise table.error(row, name, f"{written.cell(row)} {problem}. {cure}")
        unit = self.unit
        if rules.is_percent and unit in ("", "%"):
            values, unit = np.where(self._units == 0, values / 100, values), "%"
        elif unit == "%":
            self._check_bare_percent(values, warn)
        scale = replace(rules, unit=unit, decimal=mark, has_multiples=self.has_multiples)
        return Measured(values, replace(scale, float32=False))

    def _check_bare_percent(self, values: Floats, warn: Warn) -> None:
        """0.07 fits among 5% and 9% as a fraction, and only so. 7 and 0.7 do not."""
        sizes, is_bare = np.abs(values), self._units == 0
        doubtful = is_bare & (sizes > 1)
        if not self._rules.at_face_value:
            marked = sizes[~is_bare]
            least = marked[marked > 0].min(initial=1)
            is_unclear = (sizes > 2 * marked.max()) | (sizes / 100 >= least)
            doubtful |= is_bare & ~self._typed & is_unclear
        if not doubtful.any():
            return
        row = int(doubtful.argmax())
        problem = (
            f"{self._written.cell(row)} lacks the % of other cells, and may be {values[row]:g}% or "
            f"{100 * values[row]:g}%. Write them all alike, or list the column under `percent` if "
            "it is the former."
        )
        error = self._table.error(row, self._name, problem)
        if not self._rules.at_face_value:
            raise error
        warn(f"{error} It is taken as the latter.")
