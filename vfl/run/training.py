"""One party's way through a training run, around its role."""

from pathlib import Path
from typing import Any

from vfl.data.rows import Split
from vfl.data.target import Target
from vfl.model.bootstrap import interval_of_gain
from vfl.model.objectives import Objective, objective_of
from vfl.model.scorecard import Card, Ranges, points_of
from vfl.model.shares import Share
from vfl.protocols import protocol_of
from vfl.report.cards import write_card, write_ranges
from vfl.report.curves import curves
from vfl.report.cut_offs import cut_offs
from vfl.report.scores import write_scores
from vfl.role import alignment
from vfl.role.context import Party
from vfl.role.outcome import GuestOutcome, Outcome
from vfl.role.protocol import Protocol
from vfl.run import drift, exposure, overfitting, resuming
from vfl.run.overview import describe_data
from vfl.run.reading import guest_sets, read_for_training, require_signal
from vfl.run.task import Task

# It sets this use of the seed apart from others.
_BOOTSTRAP = 4


def train(party: Party, task: Task) -> dict[str, Any]:
    """Returns this party's entries of the report."""
    protocol = protocol_of(party.job)
    match party.job.parties[party.name].role:
        case "guest":
            return _train_guest(party, protocol, task)
        case "host":
            return _train_host(party, protocol, task)
        case "coordinator":
            return _coordinate(party, protocol)


def _train_guest(party: Party, protocol: Protocol, task: Task) -> dict[str, Any]:
    party.enter("read")
    inputs = read_for_training(party)
    assert inputs.target is not None
    target, objective = inputs.target, objective_of(inputs.target)

    party.enter("align")
    sets = guest_sets(party, inputs)
    matched = alignment.intersect_as_guest(party, sets)
    split = Split(*(rows.take(found) for rows, found in zip(sets, matched, strict=True)))
    rows = _count_rows(party, split, sum(map(len, sets)))
    require_signal(split.train, target)

    party.enter("setup")
    run, rounds = resuming.agree_on_start(party, task, split)
    outcome = protocol.guest(party, split, objective, rounds)

    party.enter("report")
    _share(party, run, split, outcome, target).write(task.out)
    path = task.out / party.name / "scores.csv"
    scale = party.job.scorecard
    points = {} if scale is None else {"points": points_of(scale, outcome.validation_margins[:, 0])}
    write_scores(path, sets[1].ids, matched[1], outcome.validation, objective, points)
    return {
        "iterations": rounds.done,
        "rows": rows,
        **describe_data(party, target, [split.train, split.validation]),
        "loss": protocol.loss_name or objective.loss_name,
        **_describe_model(party, protocol, outcome, task.out),
        "exposure": exposure.of_labels(party, protocol.label_risk, objective, outcome.exposure),
        **_evaluate(party, protocol, split, objective, outcome),
    }


def _train_host(party: Party, protocol: Protocol, task: Task) -> dict[str, Any]:
    party.enter("read")
    inputs = read_for_training(party)

    party.enter("align")
    files = [inputs.data] if inputs.validation is None else [inputs.data, inputs.validation]
    split = Split(*alignment.intersect_as_host(party, files, training=True))
    rows = _count_rows(party, split, sum(map(len, files)))

    party.enter("setup")
    run, rounds = resuming.agree_on_start(party, task, split)
    outcome = protocol.host(party, split, rounds)

    party.enter("report")
    _share(party, run, split, outcome, None).write(task.out)
    return {
        "iterations": rounds.done,
        "rows": rows,
        **_describe_model(party, protocol, outcome, task.out),
        "exposure": exposure.of_columns(party, protocol.column_risk, outcome.exposure),
    }


def _coordinate(party: Party, protocol: Protocol) -> dict[str, Any]:
    assert protocol.coordinator is not None
    party.enter("setup")
    rounds = resuming.receive_start(party)
    protocol.coordinator(party, rounds)
    return {"iterations": rounds.done}


def _describe_model(
    party: Party, protocol: Protocol, outcome: Outcome, out: Path
) -> dict[str, Any]:
    """It also writes this party's side of a table of points."""
    entries: dict[str, Any] = {
        "importance": outcome.importance,
        "importance_measure": protocol.importance,
        **outcome.details,
    }
    if constraints := party.job.parties[party.name].monotone:
        entries["monotone"] = {"columns": {party.name: constraints}}
    if isinstance(outcome.card, Ranges):
        entries["scorecard"] = write_ranges(out / party.name, outcome.card)
    elif party.is_guest and (scale := party.job.scorecard) is not None:
        entries["scorecard"] = {"scale": scale.model_dump()}
        if isinstance(outcome.card, Card):
            entries["scorecard"] |= write_card(out / party.name, outcome.card, scale)
        else:
            party.log.note("Only trees with `params.max_depth: 1` also give a table of points.")
    return entries


def _evaluate(
    party: Party, protocol: Protocol, split: Split, objective: Objective, outcome: GuestOutcome
) -> dict[str, Any]:
    metrics = {"train": objective.metrics(split.train.labels, outcome.train)}
    if not len(split.validation):
        return {"metrics": metrics}
    labels = split.validation.labels
    metrics["validation"] = objective.metrics(labels, outcome.validation)
    overfitting.flag_gap(party, objective, split, outcome, metrics)
    joint, alone = outcome.validation, protocol.guest_only(party, split, objective)
    metrics["guest_only"] = objective.metrics(labels, alone)
    entries: dict[str, Any] = {"metrics": metrics, "curves": curves(objective, labels, joint)}
    if gain := interval_of_gain(objective, labels, joint, alone, party.random(_BOOTSTRAP)):
        entries["partners_gain"] = {"metric": objective.headline, **gain._asdict()}
    if objective.most_classes == 2:
        margins = outcome.validation_margins[:, 0]
        entries["cut_offs"] = cut_offs(labels, margins, alone, party.job.scorecard)
    return entries


def _count_rows(party: Party, split: Split, own: int) -> dict[str, int]:
    train, validation = len(split.train), len(split.validation)
    text = f"{len(split):,} of {own:,} rows matched: {train:,} train, {validation:,} validate."
    if party.is_guest and len(split) < own / 2:
        party.log.warn(f"Only {text} Check the form of the ids.")
    else:
        party.log.note(text)
    return {"train": train, "validation": validation, "own": own}


def _share(party: Party, run: str, split: Split, outcome: Outcome, target: Target | None) -> Share:
    return Share(
        run=run,
        protocol=party.job.protocol,
        variant=protocol_of(party.job).variant_name,
        party=party.name,
        parties=[party.job.guest, *party.job.hosts],
        columns=split.train.kinds,
        target=target,
        importance=outcome.importance,
        model=outcome.model,
        profile=drift.profile_of(split.train, outcome),
    )
