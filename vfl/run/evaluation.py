"""What the guest's report says about its data, and about the model on the validation rows."""

from pathlib import Path

import numpy as np

from vfl.data.rows import Rows, Split
from vfl.data.target import Target, objective_of
from vfl.exposure.evidence import Figures
from vfl.exposure.findings import Risk, in_total, of_columns
from vfl.metrics import mean, or_ones
from vfl.model.bootstrap import MIN_CUSTOMERS, interval_of_gain
from vfl.objectives import Objective
from vfl.report.curves import curves, cut_offs
from vfl.results import DataFiles, Exposure, Findings, Label
from vfl.role.context import Party, Site
from vfl.role.protocol import GuestOutcome
from vfl.run.unseen import Unseen
from vfl.run.verdicts import Judged, flag_nothing_learnt, flag_overfitting
from vfl.terms.limits import Limits

# It sets this use of the seed apart from others.
_BOOTSTRAP = 4


def describe_data(site: Site, findings: Findings, target: Target, sets: list[Rows]) -> None:
    """`sets` are the matched rows."""
    spec, labels = site.job.parties[site.name], np.concatenate([rows.labels for rows in sets])
    weights = np.concatenate([or_ones(rows.weights, len(rows)) for rows in sets])
    findings.label = label = Label(
        objective=target.objective,
        classes=target.classes,
        offset=target.offset,
        column=spec.label,
        weight=spec.weight,
    )
    if target.classes:
        counts = np.bincount(labels.astype(np.intp), weights, len(target.classes))
        label.rates = (counts / weights.sum()).tolist()
    else:
        label.mean = mean(labels, weights)
    if objective_of(target).has_odds:
        label.positive = target.classes[1]
    files = [Path(path).name for path in (spec.data, spec.validation)[: len(sets)] if path]
    findings.data = DataFiles(files=files, columns=len(sets[0].kinds))


def evaluate(
    site: Site,
    findings: Findings,
    objective: Objective,
    split: Split,
    unseen: Unseen,
    joint: GuestOutcome,
    alone: GuestOutcome | None,
    folds: Judged | None,
) -> None:
    """`alone` is the guest's own model, if there are validation rows."""
    kept = np.flatnonzero(unseen.weights)
    train = Judged(split.train, joint.train)
    validation = Judged(split.validation.take(kept), joint.validation[kept])
    findings.metrics["train"] = objective.metrics(split.train.labels, train.scores, train.weights)
    flag_nothing_learnt(site, objective, train, validation, folds)
    if alone is None:
        return
    labels, weights = validation.rows.labels, validation.weights
    ours, own = validation.scores, alone.validation[kept]
    findings.metrics["validation"] = objective.metrics(labels, ours, weights)
    findings.metrics["guest_only"] = objective.metrics(labels, own, weights)
    if unseen.is_seen.any():
        _describe_seen_customers(site, findings, objective, unseen, joint)
    if not len(kept):
        return
    flag_overfitting(site, objective, train, validation, findings.metrics)
    findings.curves = curves(objective, labels, ours, weights)
    random, (_, customers) = site.random(_BOOTSTRAP), validation.rows.by_subject()
    findings.partners_gain = interval_of_gain(
        objective, labels, ours, own, random, customers, validation.rows.weights
    )
    if objective.has_odds:
        margins = joint.validation_margins[kept, 0]
        findings.cut_offs = cut_offs(labels, margins, own, weights, site.job.scorecard)


def _describe_seen_customers(
    site: Site, findings: Findings, objective: Objective, unseen: Unseen, joint: GuestOutcome
) -> None:
    assert findings.rows is not None
    findings.rows.seen = seen = int(unseen.is_seen.sum())
    findings.metrics["seen"] = objective.metrics(
        unseen.rows.labels, joint.validation, unseen.weights_of_seen
    )
    counts = f"Training saw the customers of {seen:,} of the {len(unseen.rows):,} validation rows."
    if not unseen.are_too_few:
        site.log.note(f"{counts} Those rows are under `seen`, and in no other figure.")
        return
    findings.importance_by_party = findings.importance_by_party_on = None
    site.log.flag(
        f"{counts} That leaves {unseen.customers} unseen customers, too few to judge the model or "
        f"the partners' gain, which takes {MIN_CUSTOMERS}. The figures under `seen` and the loss "
        "curve reward learning customers by heart. Validate on new customers, or add `cv` to a run "
        "without --from."
    )


def exposure_of_host(party: Party, risk: Risk, figures: Figures, is_silent: bool) -> Exposure:
    """That of this run, and the total if the host keeps a record of its runs."""
    name, guest = party.name, party.job.guest
    exposure = of_columns(name, guest, party.log, risk, figures, is_silent)
    if (total := party.terms.total_exposure(figures)) is not None:
        limit = Limits(party.job.parties[name]).max_exposure
        exposure.columns[name].total = in_total(guest, total, limit)
    return exposure
