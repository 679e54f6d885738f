"""One party's way through a training run, around its role."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl.arrays import Positions, as_bits
from vfl.data.inputs import Inputs
from vfl.data.rows import Fold, Rows, Split
from vfl.data.target import Target, objective_of
from vfl.errors import InputError, listing
from vfl.model.bootstrap import interval_of_gain
from vfl.model.parts import GuestOnly, ModelPart
from vfl.model.scorecard import Card, Ranges
from vfl.objectives import Objective
from vfl.protocols import protocol_of
from vfl.report.cards import write_card, write_ranges
from vfl.report.curves import curves
from vfl.report.cut_offs import cut_offs
from vfl.report.scores import score_table, write_scores
from vfl.role import alignment
from vfl.role.context import Party
from vfl.role.outcome import GuestOutcome, Outcome
from vfl.role.protocol import Protocol
from vfl.role.rounds import Rounds
from vfl.run import continuing, drift, exposure, overfitting, resuming, unmatched
from vfl.run.folds import (
    ColumnEvidence,
    FoldScores,
    LabelEvidence,
    folds_of,
    require_rows_of_each_class,
)
from vfl.run.overview import describe_data
from vfl.run.reading import guest_sets, read_for_training, require_signal
from vfl.run.task import Task
from vfl_datasets.errors import quote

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
    earlier, inputs = _read(party, task)
    assert inputs.target is not None
    target, objective = inputs.target, objective_of(inputs.target)

    party.enter("align")
    sets = guest_sets(party, inputs)
    matched = alignment.intersect_as_guest(party, sets)
    train, validation = (rows.take(found) for rows, found in zip(sets, matched, strict=True))
    split, folds = Split(train, validation), folds_of(party, train)
    rows = _count_rows(party, split, sum(map(len, sets)))
    require_signal(train, target)
    require_rows_of_each_class(folds, objective)
    _check_split(party, split, objective)

    scores, evidence = FoldScores(party, folds, objective), LabelEvidence(folds)
    for each, run, rounds in _runs(party, task, split, folds, earlier):  # noqa: B007
        require_signal(each.train, target)
        outcome = protocol.guest(party, each, objective, rounds)
        evidence.add(outcome, each.fold)
        if each.fold is not None:
            scores.add(each.fold, outcome, protocol.guest_only(party, each, objective, earlier))

    party.enter("report")
    folder, part, alone = (
        task.out / party.name,
        _model_part(party, run, split, outcome, target),
        None,
    )
    if party.job.unmatched == unmatched.GUEST_ONLY:
        alone = protocol.guest_only(party, Split(sets[0], sets[1]), objective, earlier)
        own = GuestOnly(model=alone.model, profile=drift.profile_of(sets[0], alone))
        part = part.model_copy(update={"guest_only": own})
    part.write(task.out)
    _write_validation_scores(party, folder, objective, sets[1], matched[1], outcome, alone)
    figures = evidence.figures(objective)
    entries: dict[str, Any] = {
        "iterations": rounds.done,
        "rows": rows,
        **describe_data(party, target, [train, validation]),
        "loss": protocol.loss_names.get(objective.name, objective.loss_name),
        **_describe_model(party, protocol, outcome, task.out),
        "exposure": exposure.of_labels(party, protocol.label_risk, objective, figures),
        **_evaluate(party, protocol, split, objective, outcome, earlier),
        **scores.write(folder / "folds.csv"),
        **({} if earlier is None else {"from": earlier.run}),
    }
    if alone is not None and (others := ~as_bits(matched[1], len(sets[1]))).any():
        rows["unmatched"] = int(others.sum())
        metrics = objective.metrics(sets[1].labels[others], alone.validation[others])
        entries["metrics"]["unmatched"] = metrics
    return entries


def _check_split(party: Party, split: Split, objective: Objective) -> None:
    if party.job.params.stops_on_validation and not len(split.validation):
        raise InputError(
            "`params.early_stopping_rounds` needs validation rows. Bring some, or remove it."
        )
    seen = np.unique(split.train.labels) if objective.classes else ()
    if unseen := [quote(name) for at, name in enumerate(objective.classes) if at not in seen]:
        party.log.warn(
            f"No matched training row has the label {listing(unseen, 10)}, so the model will never "
            "predict it. Bring such rows, or merge the class with another."
        )


def _read(party: Party, task: Task) -> tuple[ModelPart | None, Inputs]:
    """Also this party's part of the model that the run goes on from."""
    party.enter("read")
    earlier = continuing.open_earlier(party, task)
    if earlier is not None and party.job.cv:
        party.log.flag(
            "The model of --from may have trained on the rows that the folds hold out, which "
            "flatters their figures."
        )
    return earlier, read_for_training(party, earlier)


def _runs(
    party: Party, task: Task, split: Split, folds: list[Fold], earlier: ModelPart | None
) -> Iterator[tuple[Split, str, Rounds]]:
    """The rows, the id and the rounds of each fold's model, and last of the final one."""
    continuing.require_same_origin(party, earlier)
    for each in chain((fold.split() for fold in folds), [split]):
        party.enter("setup")
        if folds and party.is_guest:
            title = "The final model" if each.fold is None else f"Fold {each.fold.number + 1}"
            party.log.note(f"{title} trains on {len(each.train):,} rows.")
        yield each, *resuming.agree_on_start(party, task, each, earlier)


def _write_validation_scores(
    party: Party,
    folder: Path,
    objective: Objective,
    rows: Rows,
    matched: Positions,
    joint: GuestOutcome,
    alone: GuestOutcome | None,
) -> None:
    is_scored = is_matched = as_bits(matched, len(rows))
    margins, more = joint.validation_margins[np.argsort(matched)], {}
    if alone is not None:
        margins = unmatched.interleave(is_matched, margins, alone.validation_margins[~is_matched])
        is_scored, more = np.ones_like(is_matched), {"model": unmatched.model_names(is_matched)}
    columns = score_table(objective, margins, party.job.scorecard)
    write_scores(folder / "scores.csv", rows.ids, is_matched, is_scored, columns | more)


def _train_host(party: Party, protocol: Protocol, task: Task) -> dict[str, Any]:
    earlier, inputs = _read(party, task)

    party.enter("align")
    files = [inputs.data] if inputs.validation is None else [inputs.data, inputs.validation]
    train, validation = alignment.intersect_as_host(party, files, training=True)
    split, folds = Split(train, validation), folds_of(party, train)
    rows = _count_rows(party, split, sum(map(len, files)))

    evidence = ColumnEvidence(folds)
    for each, run, rounds in _runs(party, task, split, folds, earlier):  # noqa: B007
        outcome = protocol.host(party, each, rounds)
        evidence.add(outcome, each.fold)

    party.enter("report")
    _model_part(party, run, split, outcome, None).write(task.out)
    return {
        "iterations": rounds.done,
        "rows": rows,
        **_describe_model(party, protocol, outcome, task.out),
        "exposure": exposure.of_columns(party, protocol.column_risk, evidence.figures()),
    }


def _coordinate(party: Party, protocol: Protocol) -> dict[str, Any]:
    assert protocol.coordinator is not None
    for is_fold in [True] * (party.job.cv or 0) + [False]:
        party.enter("setup")
        rounds = resuming.receive_start(party, is_fold)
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
    party: Party,
    protocol: Protocol,
    split: Split,
    objective: Objective,
    outcome: GuestOutcome,
    earlier: ModelPart | None,
) -> dict[str, Any]:
    metrics = {"train": objective.metrics(split.train.labels, outcome.train)}
    if not len(split.validation):
        return {"metrics": metrics}
    labels = split.validation.labels
    metrics["validation"] = objective.metrics(labels, outcome.validation)
    overfitting.flag_gap(party, objective, split, outcome, metrics)
    joint, alone = (
        outcome.validation,
        protocol.guest_only(party, split, objective, earlier).validation,
    )
    metrics["guest_only"] = objective.metrics(labels, alone)
    entries: dict[str, Any] = {"metrics": metrics, "curves": curves(objective, labels, joint)}
    _, customers = split.validation.by_customer()
    if gain := interval_of_gain(
        objective, labels, joint, alone, party.random(_BOOTSTRAP), customers
    ):
        entries["partners_gain"] = {"metric": objective.headline, **gain._asdict()}
    if objective.has_odds:
        margins = outcome.validation_margins[:, 0]
        entries["cut_offs"] = cut_offs(labels, margins, alone, party.job.scorecard)
    return entries


def _count_rows(party: Party, split: Split, own: int) -> dict[str, int]:
    train, validation = len(split.train), len(split.validation)
    matched = f"{len(split):,} of {own:,} rows matched"
    if not party.is_guest and (ids := _count_ids(split)) < len(split):
        matched = f"{ids:,} of {own:,} rows matched {len(split):,} of the guest's"
    text = f"{matched}: {train:,} train, {validation:,} validate."
    if party.is_guest and len(split) < own / 2:
        party.log.warn(f"Only {text} Check the form of the ids.")
    else:
        party.log.note(text)
    return {"train": train, "validation": validation, "own": own}


def _count_ids(split: Split) -> int:
    return int(pc.count_distinct(pa.chunked_array([split.train.ids, split.validation.ids])).as_py())


def _model_part(
    party: Party, run: str, split: Split, outcome: Outcome, target: Target | None
) -> ModelPart:
    return ModelPart(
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
        monotone=party.job.parties[party.name].monotone,
    )
