"""One party's way through a training run, around its role."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl.arrays import Positions, as_bits
from vfl.data.inputs import Inputs, RecordedReading
from vfl.data.rows import Fold, Rows, Split, count_matched, count_omitted
from vfl.data.target import Target, objective_of
from vfl.drift.profiles import FileProfile, Profile, profile_columns, profile_scores
from vfl.errors import InputError, listing
from vfl.exposure import findings as exposure
from vfl.exposure.folds import ColumnEvidence, LabelEvidence
from vfl.ledger.lines import Facts
from vfl.model.parts import GuestOnly, ModelPart
from vfl.objectives import Objective
from vfl.protocols import protocol_of
from vfl.report.scores import score_table
from vfl.report.tables import write_card, write_ranges
from vfl.results import Constraints, Findings, RowCounts, TableOfPoints
from vfl.role import alignment
from vfl.role.context import Party
from vfl.role.protocol import GuestOutcome, Outcome, Protocol
from vfl.role.rounds import Rounds
from vfl.run import resuming, unmatched
from vfl.run.changes import checked_profile
from vfl.run.evaluation import describe_data, evaluate, exposure_of_host
from vfl.run.folds import FoldScores, agree_on_folds, require_rows_of_each_class
from vfl.run.manifest import split_of
from vfl.run.reading import guest_sets, read_for_training, require_signal
from vfl.run.score_files import ScoreFiles
from vfl.run.task import Task
from vfl.run.trained import exchange_earlier_runs, open_earlier
from vfl.run.unseen import EarlierCustomers
from vfl.run.used_ids import write_used_ids
from vfl_datasets.errors import quote


def train(party: Party, task: Task) -> tuple[Findings, int]:
    """Also returns the rounds that were done."""
    protocol = protocol_of(party.job)
    match party.job.parties[party.name].role:
        case "guest":
            return _train_guest(party, protocol, task)
        case "host":
            return _train_host(party, protocol, task)
        case "coordinator":
            return _coordinate(party, protocol, task)


def _train_guest(party: Party, protocol: Protocol, task: Task) -> tuple[Findings, int]:
    earlier, inputs = _read(party, task)
    assert inputs.target is not None
    target, objective = inputs.target, objective_of(inputs.target)

    party.enter("align")
    sets = guest_sets(party, inputs)
    if protocol.guest_before_alignment is not None:
        protocol.guest_before_alignment(party, sets[0])
    matched = alignment.intersect_as_guest(party, sets)
    train, validation = (rows.take(found) for rows, found in zip(sets, matched, strict=True))
    if party.recording is not None:
        asked = sum(rows.count_customers() for rows in sets)
        party.record(Facts(asked=asked, matched=count_matched([train, validation])))
    split, folds = Split(train, validation), agree_on_folds(party, train)
    rows = _count_rows(party, split, sets)
    require_signal(train, target)
    require_rows_of_each_class(folds, objective)
    _check_split(party, split, objective, earlier)
    of_file = checked_profile(party, task, inputs, train, earlier)
    known = EarlierCustomers(party, task.earlier, earlier)

    scores, evidence = FoldScores(party, folds, objective), LabelEvidence(folds)
    for each, run, rounds in _runs(party, task, inputs, split, folds, earlier):  # noqa: B007
        require_signal(each.train, target)
        _require_weight(each)
        unseen = known.unseen(each)
        watched = unseen.to_watch(each)
        outcome = protocol.guest(party, watched, objective, rounds)
        evidence.add(outcome.exposure, each.fold)
        if each.fold is not None:
            baseline = protocol.guest_only(party, watched, objective, earlier)
            scores.add(each.fold, unseen, outcome, baseline)

    party.enter("report")
    folder, part, alone = (
        task.out / party.name,
        _model_part(party, run, split, outcome, target, of_file),
        None,
    )
    if party.job.unmatched == unmatched.GUEST_ONLY:
        everyone = Split(sets[0], sets[1])
        alone = protocol.guest_only(
            party, known.unseen(everyone).to_watch(everyone), objective, earlier
        )
        own = GuestOnly(model=alone.model, profile=_profile(sets[0], alone))
        part = part.model_copy(update={"guest_only": own})
    known.write(folder, run, train)
    part.write(task.out)
    _write_validation_scores(party, folder, objective, sets[1], matched[1], outcome, alone)

    findings = _describe_model(party, protocol, outcome, task.out)
    findings.rows, findings.earlier = rows, earlier.run if earlier else None
    findings.split = split_of(party.job, party.name, split)
    findings.loss = outcome.loss_name or objective.loss_name
    describe_data(party, findings, target, [train, validation])
    figures = evidence.figures(objective)
    findings.exposure = exposure.of_labels(
        party.name, party.log, protocol.label_risk, objective, figures, evidence.silent
    )
    own_model = protocol.guest_only(party, watched, objective, earlier) if len(validation) else None
    evaluate(party, findings, objective, split, unseen, outcome, own_model, scores.judged())
    findings.cv = scores.write(folder / "folds.csv")
    if alone is not None and (others := ~as_bits(matched[1], len(sets[1]))).any():
        rows.unmatched = int(others.sum())
        rest = known.unseen(Split(sets[0], sets[1].take(np.flatnonzero(others))))
        findings.metrics["unmatched"] = objective.metrics(
            rest.rows.labels, alone.validation[others], rest.weights
        )
    return findings, rounds.done


def _check_split(
    party: Party, split: Split, objective: Objective, earlier: ModelPart | None
) -> None:
    if party.job.params.stops_on_validation and not len(split.validation):
        raise InputError(
            "`params.early_stopping_rounds` needs validation rows. Bring some, or remove it."
        )
    present = np.unique(split.train.labels) if objective.classes else ()
    absent = [quote(name) for at, name in enumerate(objective.classes) if at not in present]
    lack = f"No matched training row has the label {listing(absent, 10)}"
    if absent and earlier is not None:
        party.log.note(f"{lack}. The model keeps the classes that it had.")
    elif absent:
        party.log.warn(
            f"{lack}, so the model will never predict it. Bring such rows, or merge the class "
            "with another."
        )


def _require_weight(split: Split) -> None:
    weights = split.validation.weights
    if weights is not None and len(weights) and not weights.any():
        raise InputError(
            f"The {len(weights):,} matched rows that validate all weigh 0. Give them weight, or "
            "remove the rows without."
        )


def _read(party: Party, task: Task) -> tuple[ModelPart | None, Inputs]:
    """Also this party's part of the model that the run goes on from."""
    party.enter("read")
    earlier = open_earlier(party, task)
    return earlier, read_for_training(party, earlier, resuming.pinned_reading(party, task))


def _runs(
    party: Party,
    task: Task,
    inputs: Inputs,
    split: Split,
    folds: list[Fold],
    earlier: ModelPart | None,
) -> Iterator[tuple[Split, str, Rounds]]:
    """The rows, the id and the rounds of each fold's model, and last of the final one."""
    exchange_earlier_runs(party, earlier)
    for each in chain((fold.split() for fold in folds), [split]):
        party.enter("setup")
        if folds and party.is_guest:
            title = "The final model" if each.fold is None else f"Fold {each.fold.number + 1}"
            party.log.note(f"{title} trains on {len(each.train):,} rows.")
        fixed, reading = each, RecordedReading.of(inputs)
        if each.fold is None and party.job.parties[party.name].validation is not None:
            # Nothing is fitted to that file's weights, so they are no reason not to resume.
            fixed = replace(each, validation=each.validation.with_weights(None))
        yield each, *resuming.agree_on_start(party, task, fixed, earlier, reading)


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
    ScoreFiles.of(rows).write_scores(folder / "scores.csv", is_matched, is_scored, columns | more)


def _train_host(party: Party, protocol: Protocol, task: Task) -> tuple[Findings, int]:
    earlier, inputs = _read(party, task)

    party.enter("align")
    if protocol.host_before_alignment is not None:
        protocol.host_before_alignment(party)
    files = [inputs.data] if inputs.validation is None else [inputs.data, inputs.validation]
    train, validation = alignment.intersect_as_host(party, files, training=True)
    split, folds = Split(train, validation), agree_on_folds(party, train)
    rows = _count_rows(party, split, files)
    write_used_ids(task.out / party.name, {"train": train, "validation": validation})
    of_file = checked_profile(party, task, inputs, train, earlier)

    evidence = ColumnEvidence(folds)
    for each, run, rounds in _runs(party, task, inputs, split, folds, earlier):  # noqa: B007
        outcome = protocol.host(party, each, rounds)
        evidence.add(outcome.exposure, each.fold)

    party.enter("report")
    _model_part(party, run, split, outcome, None, of_file).write(task.out)
    findings = _describe_model(party, protocol, outcome, task.out)
    findings.rows, findings.earlier = rows, earlier.run if earlier else None
    findings.split = split_of(party.job, party.name, split)
    figures, is_silent = evidence.figures(), party.name in evidence.silent
    findings.exposure = exposure_of_host(party, protocol.column_risk, figures, is_silent)
    return findings, rounds.done


def _coordinate(party: Party, protocol: Protocol, task: Task) -> tuple[Findings, int]:
    assert protocol.coordinator is not None
    for fold in [*range(party.job.cv or 0), None]:
        party.enter("setup")
        rounds = resuming.rounds_of_coordinator(party, task, fold)
        protocol.coordinator(party, rounds)
    return Findings(), rounds.done


def _describe_model(party: Party, protocol: Protocol, outcome: Outcome, out: Path) -> Findings:
    """It also writes this party's side of a table of points."""
    findings = Findings(
        importance=outcome.importance,
        importance_measure=protocol.importance,
        **dict(outcome.details),
    )
    if constraints := party.job.parties[party.name].monotone:
        findings.monotone = Constraints(columns={party.name: dict(constraints)})
    if isinstance(outcome.card, list):
        findings.scorecard = write_ranges(out / party.name, outcome.card)
    elif party.is_guest and (scale := party.job.scorecard) is not None:
        if outcome.card is None:
            party.log.note("Only trees with `params.max_depth: 1` also give a table of points.")
            findings.scorecard = TableOfPoints(scale=scale.model_dump())
        else:
            findings.scorecard = write_card(out / party.name, outcome.card, scale)
    return findings


def _count_rows(party: Party, split: Split, sets: list[Rows]) -> RowCounts:
    train, validation, own = len(split.train), len(split.validation), sum(map(len, sets))
    matched = f"{len(split):,} of {own:,} rows matched"
    if not party.is_guest and (ids := _count_ids(split)) < len(split):
        matched = f"{ids:,} of {own:,} rows matched {len(split):,} of the guest's"
    text = f"{matched}: {train:,} train, {validation:,} validate."
    if party.is_guest and len(split) < own / 2:
        party.log.warn(f"Only {text} Check the form of the ids.")
    else:
        party.log.note(text)
    return RowCounts(train=train, validation=validation, own=own, **count_omitted(sets))


def _count_ids(split: Split) -> int:
    return int(pc.count_distinct(pa.chunked_array([split.train.ids, split.validation.ids])).as_py())


def _profile(train: Rows, outcome: Outcome) -> Profile:
    scores = []
    if isinstance(outcome, GuestOutcome):
        scores = profile_scores(outcome.train, outcome.validation)
    return Profile(columns=profile_columns(train), scores=scores)


def _model_part(
    party: Party,
    run: str,
    split: Split,
    outcome: Outcome,
    target: Target | None,
    of_file: FileProfile,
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
        profile=_profile(split.train, outcome),
        file_profile=of_file,
        monotone=party.job.parties[party.name].monotone,
        customers=None if party.is_guest else count_matched([split.train, split.validation]),
    )
