"""One party's way through a prediction. The guest parts from the hosts before it sees a match."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vfl.arrays import Bits, Floats, Positions
from vfl.data.id_shapes import shape_of
from vfl.data.rows import Rows, count_omitted
from vfl.data.target import objective_of
from vfl.engine.local import LocalEngine
from vfl.errors import InputError
from vfl.events import Emit, Log
from vfl.exposure.columns import recoverable
from vfl.exposure.evidence import COLUMN_ROWS, watched
from vfl.job.schema import Job
from vfl.ledger.lines import Facts
from vfl.model.parts import ModelPart
from vfl.model.reasons import Players
from vfl.report.scores import reason_titles, score_table
from vfl.results import Findings, RowCounts
from vfl.role import alignment, batch, disclosure, masks
from vfl.role.answers import (
    Prediction,
    Scored,
    Scorer,
    UnfitAnswersError,
    receive_width,
    told_about,
)
from vfl.role.context import Party, Site
from vfl.role.oprf import Asked
from vfl.role.protocol import Protocol
from vfl.run import unmatched
from vfl.run.evaluation import exposure_of_host
from vfl.run.messages import CHANGED, RUN
from vfl.run.reading import read_for_prediction
from vfl.run.score_files import ScoreFiles
from vfl.run.serial_algebra import serial_algebra
from vfl.run.task import Task
from vfl.run.trained import of_different_runs, open_part, protocol_of_part
from vfl.run.used_ids import write_used_ids
from vfl.terms.lookups import BatchBudget


def predict(party: Party, task: Task, finish: Callable[[], None]) -> tuple[Findings, Protocol]:
    """Also returns the protocol that trained the model. `finish` parts from the peers."""
    assert task.model is not None
    party.enter("read")
    part, protocol = open_part(party.job, party.name, task.model)
    if task.reasons and (problem := part.model.why_no_reasons()):
        raise InputError(problem)
    _exchange_run_ids(party, part)
    rows = read_for_prediction(party, protocol, part.columns, part.target)
    as_its_role = _predict_as_host if part.target is None else _predict_as_guest
    findings = as_its_role(party, protocol.prediction, part, rows, task, finish)
    findings.model = part.run
    return findings, protocol


def _predict_as_host(
    party: Party,
    prediction: Prediction[Any, Any],
    part: ModelPart,
    rows: Rows,
    task: Task,
    finish: Callable[[], None],
) -> Findings:
    assert task.model is not None
    review, guest = part.review_file(rows, party.log, task.accept_changes), party.guest
    party.enter("align")
    budget = BatchBudget(party.job, party.name, party.log, part, task.model, party.recording)
    sealer = batch.Sealer(party, rows, budget)
    if party.recording is not None:
        write_used_ids(task.out / party.name, {"sealed": rows})

    party.enter("score")
    guest.send(CHANGED, review.has_changed)
    named = disclosure.exchange_as_host(party, part.columns)
    telling = partial(told_about, prediction.answer, part.model, rows, named)
    party.terms.admit_telling([rows], telling)
    answering = prediction.answer(part.model, sealer.rows, named)
    assert prediction.is_masked == bool(answering.summands)
    if named and prediction.players:
        guest.send(prediction.players, np.array(answering.players))
    if prediction.width:
        guest.send(prediction.width, answering.width)
    message = prediction.named_answers if named else prediction.answers
    told, _ = answering.tell(sealer.send(message, answering, watched(len(rows), COLUMN_ROWS)))
    finish()

    party.log.note(
        f"It has answered a batch of {sealer.asked:,}, and cannot tell which ids it has."
    )
    findings = Findings(rows=RowCounts(asked=sealer.asked, own=len(rows), **count_omitted([rows])))
    review.report_columns(findings, changed_hosts=[])
    risk, figures = prediction.column_risk, recoverable(rows, told)
    findings.exposure = exposure_of_host(party, risk, figures, is_silent=not told.size)
    return findings


class _Received(NamedTuple):
    """All that the guest has from the hosts."""

    tables: dict[str, batch.Entries]
    changed_hosts: list[str]
    players: Players
    scorer: Scorer


def _ask_the_hosts(
    party: Party, prediction: Prediction[Any, Any], part: ModelPart, customers: Rows, task: Task
) -> _Received:
    party.enter("align")
    asked = Asked(party, [customers])
    tables = {host.name: batch.Entries(party, host, asked) for host in party.hosts}

    party.enter("score")
    changed_hosts = [host.name for host in party.hosts if host.receive(CHANGED)]
    names = disclosure.exchange_as_guest(party, wants_reasons=task.reasons > 0)
    players = Players(party.name, list(part.columns), names, prediction.is_masked)
    told: dict[str, list[int]] = {host.name: [] for host in party.hosts}
    naming = [host for host in party.hosts if task.reasons and names[host.name]]
    if prediction.players:
        told |= {host.name: host.receive(prediction.players).tolist() for host in naming}
    try:
        scorer = prediction.scorer(part.model, players if task.reasons else None, told)
    except UnfitAnswersError as error:
        raise party.peers[error.host].malformed(prediction.players or prediction.answers) from None
    if prediction.is_masked:
        masks.relay_keys(party)
    for host in party.hosts:
        message = prediction.named_answers if host in naming else prediction.answers
        tables[host.name].receive(message, receive_width(host, prediction.width, scorer))
    return _Received(tables, changed_hosts, players, scorer)


def _matches(party: Party, customers: Rows, tables: dict[str, batch.Entries]) -> Bits:
    """Which customers every host has. If few, it warns of the likely cause."""
    found = {host: table.is_there for host, table in tables.items()}
    hint = None
    for host, table in tables.items():
        overlap = alignment.Overlap(int(found[host].sum()), len(customers), table.file.rows)
        if overlap.is_poor:
            shapes = {party.name: shape_of(customers.ids), host: table.file.shape}
            if alignment.tell_cause(party.log, shapes, overlap.is_slight):
                hint = "Their formats differ."
    is_matched: Bits = np.all(list(found.values()), axis=0)
    if len(customers) and not is_matched.any():
        strangers = [host for host, own in found.items() if not own.any()]
        party.log.flag(str(alignment.no_match(party.name, strangers, "ids", hint)))
    return is_matched


def _score_with_hosts(
    party: Party, received: _Received, rows: Rows, customers: Positions, explain: bool
) -> Scored:
    """`customers` has the place of each row's."""
    answers = {host: table.open(customers) for host, table in received.tables.items()}
    try:
        return received.scorer.score(rows, answers, explain).with_offsets(rows.offsets)
    except UnfitAnswersError as error:
        raise party.peers[error.host].malformed(received.tables[error.host].message) from None


def _predict_as_guest(
    party: Party,
    prediction: Prediction[Any, Any],
    part: ModelPart,
    rows: Rows,
    task: Task,
    finish: Callable[[], None],
) -> Findings:
    assert part.target is not None
    objective = objective_of(part.target)
    customers, of_rows = rows.by_customer() if rows.is_joined else (rows, np.arange(len(rows)))
    party.record(Facts(asked=len(customers)))
    received = _ask_the_hosts(party, prediction, part, customers, task)
    # From here on, the time taken and any failure depend on which ids have matched.
    finish()

    is_shared = _matches(party, customers, received.tables)
    party.record(Facts(matched=int(is_shared.sum())))
    # No host was asked about a row that `normalize` has left out, but the guest's own model needs
    # no id.
    rows = rows.with_left_out()
    is_matched = np.zeros(len(rows), bool)
    is_matched[: len(of_rows)] = is_shared[of_rows]
    shared, others = (rows.take(np.flatnonzero(each)) for each in (is_matched, ~is_matched))
    party.log.note(f"{len(shared):,} of {len(rows):,} rows matched.")
    review = of_columns = part.review(shared, rows, party.log, task.accept_changes)
    own = unmatched.fallback_of(party.job, part)
    if own is not None and len(others):
        of_columns = unmatched.review_alone(
            own, rows, others, review, party.log, task.accept_changes
        )
    players, changed_hosts = received.players, received.changed_hosts
    asked = players if task.reasons else None
    scored = Scored(np.empty((0, objective.outputs)), np.empty((0, len(players.titles))))
    if len(shared):
        places = of_rows[is_shared[of_rows]]
        scored = _score_with_hosts(party, received, shared, places, task.reasons > 0)
    scores = objective.scores(scored.margins)
    counts = RowCounts(predict=len(shared), own=len(rows), **count_omitted([rows]))
    findings = Findings(rows=counts)

    is_scored = is_matched
    if own is not None and len(others):
        alone = unmatched.score_alone(prediction, own, others, asked)
        scored, is_scored = unmatched.merge(is_matched, scored, alone), np.ones_like(is_matched)
        counts.unmatched = len(others)
    of_columns.report_columns(findings, changed_hosts)
    review.report_scores(findings, scores, objective.classes)

    folder, files = task.out / party.name, ScoreFiles.of_whole_file(rows)
    columns = score_table(objective, scored.margins, party.job.scorecard)
    if own is not None:
        columns["model"] = unmatched.model_names(is_matched)
    if task.reasons:
        assert scored.contributions is not None
        reasons = players.reasons(scored.contributions, task.reasons)
        columns |= zip(reason_titles(task.reasons), reasons.T, strict=True)
        path = folder / "contributions.csv"
        files.write_contributions(path, is_scored, players.titles, scored.contributions)
    files.write_scores(folder / "scores.csv", is_matched, is_scored, columns)

    weights = shared.weights
    if (labelled := ~np.isnan(shared.labels) & (weights is None or weights > 0)).any():
        counts.labelled, known = int(labelled.sum()), shared.take(np.flatnonzero(labelled))
        metrics = objective.metrics(known.labels, scores[labelled], known.weights)
        findings.metrics["predict"] = metrics
    return findings


def margins_in_one_process(
    job: Job, parts: dict[str, ModelPart], emit: Emit, accept_changes: bool
) -> Floats:
    """For a caller that has every party's file and part. All files must have the same ids."""
    guest = parts[job.guest]
    protocol = protocol_of_part(guest)
    prediction, rows, reviews, answers = protocol.prediction, {}, {}, {}
    with serial_algebra():
        for name, part in parts.items():
            site = Site(job, name, LocalEngine(), Log(emit))
            rows[name] = own = read_for_prediction(site, protocol, part.columns, part.target)
            reviews[name] = part.review(own, own, site.log, accept_changes)
            if name != job.guest:
                answers[name] = prediction.answer(part.model, own, {}).gather()
        scorer = prediction.scorer(guest.model, None, dict.fromkeys(answers, ()))
        margins = scorer.score(rows[job.guest], answers, explain=False).margins
    assert guest.target is not None
    reviews[job.guest].judge_scores(objective_of(guest.target).scores(margins))
    return margins


def _exchange_run_ids(party: Party, part: ModelPart) -> None:
    if not party.is_guest:
        party.guest.send(RUN, part.run)
    for host in party.hosts:
        if host.receive(RUN) != part.run:
            raise of_different_runs(party.name, host.name)
