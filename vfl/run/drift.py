"""Tells a party whether the rows that it scores are still like those of training.

Every party judges its matched rows, as its profile was made from matched rows too. The rest of its
file may be other kinds of customers. Where the guest's own model scores those, the guest also
judges its whole file, against all of its training rows.
"""

from dataclasses import dataclass
from typing import Any

from vfl.arrays import Floats
from vfl.data.changes import FALSE_ALARMS, Finding, Known, judge_columns, judge_scores
from vfl.data.profiles import NumberProfile, Profile, profile_columns, profile_scores, score_columns
from vfl.data.rows import Rows
from vfl.errors import listing
from vfl.model.parts import ModelPart
from vfl.role.context import Party, Site
from vfl.role.outcome import GuestOutcome, Outcome
from vfl.run.messages import CHANGED
from vfl_datasets.errors import quote

# Further changed columns are only listed.
_MOST_WARNINGS = 5


def profile_of(train: Rows, outcome: Outcome) -> Profile:
    scores = []
    if isinstance(outcome, GuestOutcome):
        scores = profile_scores(outcome.train, outcome.validation)
    return Profile(columns=profile_columns(train), scores=scores)


@dataclass(frozen=True)
class _Review:
    findings: dict[str, Finding]
    # The columns that the model reads.
    used: set[str]
    # The chance of a false alarm, for each column and for the scores.
    level: float

    def changed(self, used: bool = True) -> list[str]:
        return [
            name
            for name, finding in self.findings.items()
            if finding.change and (name in self.used) == used
        ]


def send_review_as_host(party: Party, part: ModelPart, rows: Rows) -> dict[str, Any]:
    """Returns the host's entries of the report."""
    review = _review(party, part, rows)
    party.guest.send(CHANGED, bool(review.changed()))
    return _entries(party, review, [])


def receive_reviews_as_guest(
    party: Party, part: ModelPart, rows: Rows, scores: Floats
) -> dict[str, Any]:
    """Returns the guest's entries of the report."""
    review = _review(party, part, rows)
    hosts = [host.name for host in party.hosts if host.receive(CHANGED)]
    for host in hosts:
        _flag(party, host)
    finding = Finding(None)
    if part.profile is not None and len(rows):
        finding = judge_scores(part.profile.scores, scores, review.level)
    if finding.change:
        party.log.flag(
            f"The scores have {finding.change} since training. Check the parties' files, or train "
            "again if the customers have changed."
        )
    entries = _entries(party, review, hosts)
    entries["drift"]["scores"] = {"psi": finding.psi}
    entries["changes"]["scores"] = finding.change
    if len(rows):
        entries["distribution"] = _distribution(part, scores)
    return entries


def review_all_rows(site: Site, own: ModelPart, rows: Rows, entries: dict[str, Any]) -> None:
    """A change that the matched rows did not show takes their place in the report's `entries`."""
    changed = entries["changes"]["parties"]
    if site.name not in changed and (review := _review(site, own, rows)).changed():
        for key, found in _entries(site, review, changed).items():
            entries[key] |= found


def has_changed(site: Site, part: ModelPart, rows: Rows) -> bool:
    """It tells the owner how."""
    return bool(_review(site, part, rows).changed())


def _distribution(part: ModelPart, scores: Floats) -> list[dict[str, Any]]:
    """For each column of scores, its rows between the edges: now, and if known in training."""
    assert part.target is not None
    columns, found = score_columns(scores), []
    for at, column in enumerate(columns):
        earlier = dict(part.profile.scores[at]) if part.profile else {}
        bins = earlier.get("train") or NumberProfile.fit(column)
        counts = {name: each.counts for name, each in earlier.items()} | {"now": bins.count(column)}
        found.append(
            {
                "class": part.target.classes[at] if len(columns) > 1 else None,
                "edges": bins.edges,
                # No score is missing.
                "rows": {name: own[:-1] for name, own in counts.items() if any(own)},
            }
        )
    return found


def _review(site: Site, part: ModelPart, rows: Rows) -> _Review:
    clues = part.model.clues()
    known: Known = part.profile.columns if part.profile else clues
    if part.profile is None:
        site.log.note(
            "This model has no profile of its training data, so only gross changes are noticed. "
            "Train again to get one."
        )
    level = FALSE_ALARMS / (len(clues) + 1)
    review = _Review(judge_columns(known, rows, level) if len(rows) else {}, set(clues), level)
    _tell_owner(site, review)
    return review


def _tell_owner(site: Site, review: _Review) -> None:
    changed = review.changed()
    for name in changed[:_MOST_WARNINGS]:
        finding = review.findings[name]
        example = f" One unknown category is {quote(finding.example)}." if finding.example else ""
        site.log.warn(
            f"The column {name!r} of {site.name} has changed: {finding.change}.{example} Check "
            "that it has the units and spellings of training, or train again."
        )
    if more := changed[_MOST_WARNINGS:]:
        site.log.warn(f"More columns of {site.name} have changed: {_names(more)}.")
    if unused := review.changed(used=False):
        site.log.note(f"Columns that the model does not use have changed: {_names(unused)}.")
    if changed:
        _flag(site, site.name)


def _names(columns: list[str]) -> str:
    return listing([repr(name) for name in columns], 20)


def _flag(site: Site, owner: str) -> None:
    site.log.flag(
        f"The data of {owner} has changed since training, so the scores may be wrong. The log and "
        f"the report of {owner} name the columns."
    )


def _entries(site: Site, review: _Review, changed_hosts: list[str]) -> dict[str, Any]:
    findings = review.findings.items()
    figures = {name: {"psi": each.psi, "unknown": each.unknown} for name, each in findings}
    verdicts = {
        name: {"new_gaps": each.new_gaps, "used": name in review.used, "change": each.change}
        for name, each in findings
    }
    return {
        "drift": {"columns": {site.name: figures}},
        "changes": {
            "parties": [site.name, *changed_hosts] if review.changed() else changed_hosts,
            "columns": {site.name: verdicts},
        },
    }
