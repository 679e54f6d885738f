"""Tells a party what has changed since training, in its log and in its report, and refuses what is
plainly wrong. It sends nothing.
"""

from collections.abc import Mapping

from vfl.arrays import Floats
from vfl.drift.baseline import Baseline
from vfl.drift.changes import Finding, judge_scores
from vfl.drift.profiles import NumberProfile, score_columns
from vfl.drift.verdicts import OFFSET, Verdict
from vfl.errors import InputError, listing
from vfl.events import Log
from vfl.results import (
    Changes,
    ColumnChange,
    ColumnStability,
    Distribution,
    Drift,
    Findings,
    Stability,
)
from vfl_datasets.errors import quote

# Further changed columns are only listed.
_MOST_WARNINGS = 5


class ChangedDataError(InputError):
    _generic = (
        "its data is plainly not like that of training, and its own log names the columns. It must "
        "mend its file, or pass --accept-changes."
    )


def refuse(what: str, faults: Mapping[str, str]) -> None:
    """Raises if there is a fault. `what` is like "The data of bank"."""
    if faults:
        raise ChangedDataError(
            f"{what} is plainly not like that of training. {in_words(faults)} Export it with the "
            "units and spellings of training, or train anew. If it is right as it is, pass "
            "--accept-changes, or in Python accept_changes=True."
        )


def in_words(faults: Mapping[str, str]) -> str:
    places = list(faults)
    sentences = [f"In {place}, {faults[place]}." for place in places[:_MOST_WARNINGS]]
    if more := places[_MOST_WARNINGS:]:
        sentences.append(f"There are also faults in {listing(more, 20)}.")
    return " ".join(sentences)


class Review:
    """As it is made, it tells the owner which of its columns have changed."""

    def __init__(self, owner: str, log: Log, baseline: Baseline, verdict: Verdict) -> None:
        self._owner, self._log, self._columns = owner, log, verdict.findings
        self._profile, self._used, self._level = baseline.profile, baseline.used, baseline.level
        self._offset_fault = verdict.faults.get(OFFSET)
        if baseline.profile is None:
            log.note(
                "This model has no profile of its training data, so no change in the data can be "
                "noticed. Train again to get one."
            )
        self._tell_owner()
        for _, doubt in verdict.doubts[:_MOST_WARNINGS]:
            log.warn(f"The data of {owner}, row with {doubt}")
        if more := verdict.doubts[_MOST_WARNINGS:]:
            names = _names([name for name, _ in more])
            log.warn(f"More columns of {owner} have values that training never saw: {names}.")

    @property
    def has_changed(self) -> bool:
        return bool(self._changed() or self._offset_fault)

    def _changed(self, used: bool = True) -> list[str]:
        return [
            name
            for name, finding in self._columns.items()
            if finding.change and (name in self._used) == used
        ]

    def _tell_owner(self) -> None:
        owner, log, changed = self._owner, self._log, self._changed()
        for name in changed[:_MOST_WARNINGS]:
            change, example = self._columns[name].change, self._columns[name].example
            unknown = f" One unknown category is {quote(example)}." if example else ""
            log.warn(
                f"The column {name!r} of {owner} has changed: {change}.{unknown} Check that it has "
                "the units and spellings of training, or train again."
            )
        if more := changed[_MOST_WARNINGS:]:
            log.warn(f"More columns of {owner} have changed: {_names(more)}.")
        if unused := self._changed(used=False):
            log.note(f"Columns that the model does not use have changed: {_names(unused)}.")
        if self._offset_fault:
            log.warn(f"The offset of {owner} has changed: {self._offset_fault}.")
        if self.has_changed:
            self._flag(owner)

    def _flag(self, party: str) -> None:
        self._log.flag(
            f"The data of {party} has changed since training, so the scores may be wrong. The log "
            f"and the report of {party} name the columns."
        )

    def report_columns(self, findings: Findings, changed_hosts: list[str]) -> None:
        for host in changed_hosts:
            self._flag(host)
        stability, changes = {}, {}
        for name, (change, psi, unknown, new_gaps, _) in self._columns.items():
            stability[name] = ColumnStability(psi=psi, unknown=unknown)
            changes[name] = ColumnChange(new_gaps=new_gaps, used=name in self._used, change=change)
        findings.drift = Drift(columns={self._owner: stability})
        findings.changes = Changes(
            parties=[self._owner, *changed_hosts] if self.has_changed else changed_hosts,
            columns={self._owner: changes},
            scores=None,
        )

    def report_scores(self, findings: Findings, scores: Floats, classes: list[str]) -> None:
        """At the guest, after `report_columns`."""
        assert findings.drift is not None
        assert findings.changes is not None
        findings.drift.scores = Stability(psi=None)
        if not len(scores):
            return
        findings.distribution = self._distribution(scores, classes)
        if finding := self.judge_scores(scores):
            findings.drift.scores.psi, findings.changes.scores = finding.psi, finding.change

    def judge_scores(self, scores: Floats) -> Finding | None:
        """It warns of a shift. None if the model has no profile."""
        if self._profile is None:
            return None
        finding = judge_scores(self._profile.scores, scores, self._level)
        if finding.change:
            self._log.flag(
                f"The scores have {finding.change} since training. Check the parties' files, or "
                "train again if the customers have changed."
            )
        return finding

    def _distribution(self, scores: Floats, classes: list[str]) -> list[Distribution]:
        columns, found = score_columns(scores), []
        for at, column in enumerate(columns):
            trained = {} if self._profile is None else dict(self._profile.scores[at])
            bins = trained["train"] if trained else NumberProfile.fit(column)
            counts = {name: each.counts for name, each in trained.items()}
            counts["now"] = bins.count(column)
            # No score is missing, so the count of gaps is left out.
            rows = {name: own[:-1] for name, own in counts.items() if any(own)}
            of_class = classes[at] if len(columns) > 1 else None
            found.append(Distribution(of_class=of_class, edges=bins.edges, rows=rows))
        return found


def _names(columns: list[str]) -> str:
    return listing([repr(name) for name in columns], 20)
