"""Holds a party's rows against its baseline: what has changed, and what is plainly wrong.

The rows that get a score are judged against those that trained, as the rest of a file may be other
kinds of customers. A whole file is judged against the whole file. Nothing is plainly wrong that is
like either of the two.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from vfl.data.columns import as_scale
from vfl.data.rows import Column, Columns, Rows
from vfl.drift.baseline import Baseline
from vfl.drift.changes import Finding, judge_columns
from vfl.drift.doubts import Doubt, Doubts, unknown_categories
from vfl.drift.faults import (
    FOR_GAPS,
    Sample,
    fault_of,
    logarithm_fault,
    only_unit_fault,
    percent_fault,
    unit_fault,
)
from vfl.drift.profiles import CategoryProfile, ColumnProfile, NumberProfile, count_column
from vfl_datasets.categories import Categories
from vfl_datasets.errors import quote
from vfl_datasets.ids import display

_Find = Callable[[ColumnProfile, Column, Sample, bool], str | None]
OFFSET = "the offset"
# Fewer rows than this say little together, so their file and their single values are judged too.
_FEW_ROWS = FOR_GAPS
# Below this index, a column needs no second look.
_SLIGHT_PSI = 0.01
# A file still has the rows that trained if each bin with the first share of those has the second
# share of its count. That leaves room for customers who have left, and for `join`'s repeats.
_FULL_BIN, _KEPT = 0.05, 0.1
_MAY_BE_STRANGERS = (
    ". This model knows only the rows that trained, so other kinds of customers in the file may be "
    "the cause"
)


class Verdict(NamedTuple):
    findings: dict[str, Finding]
    # What is plainly wrong, by the words for its place, such as "the offset".
    faults: dict[str, str]
    # About single rows, each by its column.
    doubts: list[tuple[str, str]]


def _counts_of_bundle(columns: Columns, known: Mapping[str, ColumnProfile]) -> dict[str, list[int]]:
    return {name: count_column(known[name], column) for name, column in columns.items()}


def _counts(
    known: Mapping[str, ColumnProfile], rows: Rows, names: Iterable[str]
) -> dict[str, list[int]]:
    parts = rows.survey(_counts_of_bundle, known, only=names)
    return {name: each for part in parts for name, each in part.items()}


def _sample(baseline: Baseline, rows: Rows) -> Sample:
    """A customer's rows are alike, so they prove no more than one does."""
    return Sample(rows.count_customers(), baseline.level)


def _faults_of_bundle(
    columns: Columns, baseline: Baseline, sample: Sample, find: _Find
) -> dict[str, str]:
    found = {}
    for name, column in columns.items():
        is_date = name in baseline.dates
        faults = (find(known, column, sample, is_date) for known in baseline.samples[name])
        if (first := next(faults)) and all(faults):
            found[name] = first
    return found


def _faults(
    baseline: Baseline, rows: Rows, names: Iterable[str], find: _Find = fault_of
) -> dict[str, str]:
    parts = rows.survey(_faults_of_bundle, baseline, _sample(baseline, rows), find, only=names)
    return {name: each for part in parts for name, each in part.items()}


def _percent_faults(baseline: Baseline, file: Rows) -> dict[str, str]:
    names, found = [name for name in file.differ_by_percent if name in baseline.samples], {}
    for name, column in file.fetch(names).items():
        known, had_sign = baseline.samples[name][-1], as_scale(baseline.kinds[name]).unit == "%"
        assert isinstance(known, NumberProfile)
        assert not isinstance(column, Categories)
        if fault := percent_fault(known, column, had_sign):
            found[name] = fault
    return found


def _suspects(baseline: Baseline, findings: Mapping[str, Finding]) -> list[str]:
    return [
        name
        for name, each in findings.items()
        if name in baseline.used and (each.change or each.psi >= _SLIGHT_PSI)
    ]


def _by_place(faults: Mapping[str, str]) -> dict[str, str]:
    return {f"the column {name!r}": fault for name, fault in faults.items()}


def _verdict(findings: dict[str, Finding], faults: Mapping[str, str]) -> Verdict:
    worded = {name: findings[name]._replace(change=fault) for name, fault in faults.items()}
    return Verdict(findings | worded, _by_place(faults), [])


def _unchanged(baseline: Baseline, file: Rows, names: Collection[str]) -> set[str]:
    """Those of the columns that have in every bin the very count that training's file had."""
    known = {} if baseline.file is None else baseline.file.columns
    names = [name for name in names if name in known and sum(known[name].counts) == len(file)]
    same = {name for name, now in _counts(known, file, names).items() if now == known[name].counts}
    return same.difference(file.differ_by_percent)


def _offset_faults(baseline: Baseline, rows: Rows) -> dict[str, str]:
    if (offset := baseline.offset) is None:
        return {}
    values, sample = rows.offsets[:, 0], _sample(baseline, rows)
    fault = logarithm_fault(offset.known, values, sample) if offset.is_logarithm else None
    fault = fault or fault_of(offset.known, values, sample)
    return {OFFSET: fault} if fault else {}


def _label_faults(baseline: Baseline, rows: Rows) -> dict[str, str]:
    if baseline.file is None or baseline.file.label is None:
        return {}
    fault = unit_fault(baseline.file.label, rows.labels, _sample(baseline, rows))
    return {"the label": fault} if fault else {}


def _strange_values(baseline: Baseline, name: str, column: Column) -> list[Doubt]:
    """Where training had stray categories, honest rows have them too."""
    known = baseline.samples[name][-1]
    if not isinstance(known, CategoryProfile) or known.scarce:
        return []
    assert isinstance(column, Categories)
    return unknown_categories(name, column, known)


def _doubts(
    baseline: Baseline, rows: Rows, findings: Mapping[str, Finding], names: list[str], is_few: bool
) -> list[tuple[str, str]]:
    """Among many rows, some honest values are always far out, so only gaps are told there."""
    doubts = Doubts(baseline)
    with_gaps = [name for name in names if name in doubts.complete and findings[name].new_gaps]
    found = [each for part in rows.survey(doubts.first_gaps, only=with_gaps) for each in part]
    if is_few:
        columns = rows.fetch([name for name in names if not findings[name].change])
        found += doubts.far_numbers(columns) + doubts.odd_offsets(rows.offsets[:, 0])
        for name, column in columns.items():
            found += _strange_values(baseline, name, column)

    def name_of(row: int) -> str:
        return f"id {quote(display(rows.ids[row].as_py()))}"

    return [(each.column, each.text(name_of)) for each in found]


def judge_rows(baseline: Baseline, rows: Rows, file: Rows, scored: Rows | None = None) -> Verdict:
    """Some of a file's rows. If the model scores only some of them, those are `scored`."""
    if baseline.profile is None or not len(rows):
        return Verdict({}, {}, [])
    findings, is_few = (
        judge_columns(baseline.profile.columns, rows, baseline.level),
        len(rows) < _FEW_ROWS,
    )
    odd = [
        name
        for name, each in findings.items()
        if each.change or each.new_gaps or each.psi >= _SLIGHT_PSI or is_few
    ]
    unchanged = _unchanged(baseline, file, odd)
    findings |= {name: findings[name]._replace(change=None) for name in unchanged}
    names = [name for name in odd if name in baseline.used and name not in unchanged]
    faults = _faults(baseline, rows, names)
    if is_few and len(file) > len(rows) and baseline.file is not None:
        faults = _faults(baseline, file, names) | faults
    findings, faults, _ = _verdict(findings, faults | _percent_faults(baseline, file))
    faults |= _offset_faults(baseline, rows)
    return Verdict(findings, faults, _doubts(baseline, scored or rows, findings, names, is_few))


def _may_hold(known: ColumnProfile, now: list[int]) -> bool:
    least = _FULL_BIN * sum(known.counts)
    pairs = zip(known.counts, now, strict=True)
    return all(after >= _KEPT * before for before, after in pairs if before >= least)


def judge_file(baseline: Baseline, file: Rows, excuses_strangers: bool = False) -> Verdict:
    """A host's file, any of whose rows may be asked for.

    A model may lack a profile of the whole file. A fault of most rows can then also be the way of
    customers who did not train. With `excuses_strangers` it is taken for that, if it can be.
    """
    if baseline.profile is None:
        return Verdict({}, {}, [])
    # In the order of the file, the columns are read much faster.
    known, as_read = baseline.profile.columns, file.whole_file()
    findings, excused = judge_columns(known, as_read, baseline.level), set()
    if baseline.file is None:
        # Nothing is known of the other customers, so only a want of the shared ones is a change.
        counts = _counts(known, as_read, findings.keys() - set(file.differ_by_percent))
        excused = {name for name, now in counts.items() if _may_hold(known[name], now)}
    elif any(each.change for each in findings.values()):
        whole = judge_columns(baseline.file.columns, as_read, baseline.level)
        findings |= {name: whole[name] for name, each in findings.items() if each.change}
    suspects = _suspects(baseline, findings)
    faults = _faults(
        baseline, file, [n for n in suspects if not (excuses_strangers and n in excused)]
    )
    findings |= {name: findings[name]._replace(change=None) for name in excused}
    if baseline.file is None:
        faults = {name: fault + _MAY_BE_STRANGERS for name, fault in faults.items()}
    verdict = _verdict(findings, faults | _percent_faults(baseline, file))
    if baseline.file is None:
        return verdict
    complete = [name for name in baseline.samples if not baseline.file.columns[name].counts[-1]]
    return verdict._replace(doubts=_doubts(baseline, file, verdict.findings, complete, False))


def faults_in_later_training(baseline: Baseline, rows: Rows, file: Rows) -> dict[str, str]:
    """Of the rows that training goes on with."""
    return judge_rows(baseline, rows, file).faults | _label_faults(baseline, rows)


def faults_in_validation(baseline: Baseline, file: Rows) -> dict[str, str]:
    """Only other units, as validation is meant to try the model on other rows."""
    faults = _faults(baseline, file, baseline.samples, only_unit_fault)
    found = _by_place(faults | _percent_faults(baseline, file))
    return found | _offset_faults(baseline, file) | _label_faults(baseline, file)
