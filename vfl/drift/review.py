"""Tells a party what has changed since training, in its log and in its report. It sends nothing.

Every party judges its matched rows, as its profile was made from matched rows too. The rest of its
file may be other kinds of customers. Where the guest's own model scores those, the guest also
judges its whole file, against all of its training rows.
"""

from vfl.arrays import Floats
from vfl.data.rows import Rows
from vfl.drift.changes import FALSE_ALARMS, Finding, judge_columns, judge_scores
from vfl.drift.profiles import NumberProfile, Profile, score_columns
from vfl.errors import listing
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


class Review:
    """It judges the owner's columns as it is made, and tells the owner which have changed."""

    def __init__(
        self, owner: str, log: Log, profile: Profile | None, used: set[str], rows: Rows
    ) -> None:
        """`used` are the columns that the model reads."""
        self._owner, self._log, self._profile, self._used = owner, log, profile, used
        # The chance of a false alarm, for each column and for the scores.
        self._level = FALSE_ALARMS / (len(used) + 1)
        self._columns: dict[str, Finding] = {}
        if profile is None:
            log.note(
                "This model has no profile of its training data, so no change in the data can be "
                "noticed. Train again to get one."
            )
        elif len(rows):
            self._columns = judge_columns(profile.columns, rows, self._level)
        self._tell_owner()

    @property
    def has_changed(self) -> bool:
        return bool(self._changed())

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
        if changed:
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
