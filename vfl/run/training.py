"""One party's way through a training run, around its role."""

from typing import Any

import numpy as np

from vfl.data.rows import Rows, Split
from vfl.data.target import Target
from vfl.errors import InputError
from vfl.model.objectives import Objective, objective_of
from vfl.model.shares import Share
from vfl.protocols import protocol_of
from vfl.report.curves import curves
from vfl.report.scores import write_scores
from vfl.role import alignment
from vfl.role.context import Party
from vfl.role.outcome import GuestOutcome, Outcome
from vfl.role.protocol import Protocol
from vfl.run import drift, exposure, overfitting, resuming
from vfl.run.reading import guest_sets, read_for_training
from vfl.run.task import Task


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
    _require_signal(split.train, target)

    party.enter("setup")
    run, rounds = resuming.agree_on_start(party, task, split)
    outcome = protocol.guest(party, split, objective, rounds)

    party.enter("report")
    _share(party, run, split, outcome, target).write(task.out)
    path = task.out / party.name / "scores.csv"
    write_scores(path, sets[1].ids, matched[1], outcome.validation, objective)
    label = target.model_dump()
    if objective.most_classes == 2:
        label["positive"] = target.classes[1]
    return {
        "iterations": rounds.done,
        "rows": rows,
        "label": label,
        "loss": protocol.loss_name or objective.loss_name,
        **_importance(protocol, outcome),
        "exposure": exposure.of_labels(party, protocol.label_risk, objective, outcome.exposure),
        **outcome.details,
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
        **_importance(protocol, outcome),
        "exposure": exposure.of_columns(party, protocol.column_risk, outcome.exposure),
    }


def _coordinate(party: Party, protocol: Protocol) -> dict[str, Any]:
    assert protocol.coordinator is not None
    party.enter("setup")
    rounds = resuming.receive_start(party)
    protocol.coordinator(party, rounds)
    return {"iterations": rounds.done}


def _importance(protocol: Protocol, outcome: Outcome) -> dict[str, Any]:
    return {"importance": outcome.importance, "importance_measure": protocol.importance}


def _evaluate(
    party: Party, protocol: Protocol, split: Split, objective: Objective, outcome: GuestOutcome
) -> dict[str, Any]:
    metrics = {"train": objective.metrics(split.train.labels, outcome.train)}
    if not len(split.validation):
        return {"metrics": metrics}
    labels = split.validation.labels
    metrics["validation"] = objective.metrics(labels, outcome.validation)
    overfitting.flag_gap(party, objective, split, outcome, metrics)
    metrics["guest_only"] = objective.metrics(labels, protocol.guest_only(party, split, objective))
    return {"metrics": metrics, "curves": curves(objective, labels, outcome.validation)}


def _count_rows(party: Party, split: Split, own: int) -> dict[str, int]:
    train, validation = len(split.train), len(split.validation)
    text = f"{len(split):,} of {own:,} rows matched: {train:,} train, {validation:,} validate."
    if party.is_guest and len(split) < own / 2:
        party.log.warn(f"Only {text} Check the form of the ids.")
    else:
        party.log.note(text)
    return {"train": train, "validation": validation, "own": own}


def _require_signal(rows: Rows, target: Target) -> None:
    labels = rows.labels if rows.weights is None else rows.labels[rows.weights > 0]
    if len(np.unique(labels)) < (2 if target.classes else 1):
        raise InputError(
            f"The {len(labels)} training rows that matched and have weight lack a second class. "
            "Bring more rows, or lower `validation_fraction`."
        )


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
