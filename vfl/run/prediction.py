"""One party's way through a prediction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, as_bits
from vfl.data.rows import Rows
from vfl.data.target import objective_of
from vfl.engine.local import LocalEngine
from vfl.errors import InputError
from vfl.events import Emit, Log
from vfl.exposure import findings as exposure
from vfl.exposure.columns import recoverable
from vfl.exposure.evidence import COLUMN_ROWS, watched
from vfl.job.schema import Job
from vfl.model.parts import ModelPart
from vfl.model.reasons import Players
from vfl.report.scores import reason_titles, score_table, write_contributions, write_scores
from vfl.results import Findings, RowCounts
from vfl.role import alignment, disclosure, masks
from vfl.role.answers import (
    Named,
    Prediction,
    ReceivedAnswers,
    Scored,
    UnfitAnswersError,
    receive_width,
    send_answers,
)
from vfl.role.context import Party, Site
from vfl.role.protocol import Protocol
from vfl.run import unmatched
from vfl.run.messages import CHANGED, RUN
from vfl.run.reading import read_for_prediction
from vfl.run.serial_algebra import serial_algebra
from vfl.run.task import Task
from vfl.run.trained import of_different_runs, open_part, protocol_of_part


def predict(party: Party, task: Task) -> tuple[Findings, Protocol]:
    """Also returns the protocol that trained the model."""
    assert task.model is not None
    party.enter("read")
    part, protocol = open_part(party.job, party.name, task.model)
    if task.reasons and (problem := part.model.why_no_reasons()):
        raise InputError(problem)
    _exchange_run_ids(party, part)
    rows = read_for_prediction(party, protocol, part.columns, part.target)

    party.enter("align")
    if part.target is None:
        findings = _predict_as_host(party, protocol.prediction, part, rows, task)
    else:
        findings = _predict_as_guest(party, protocol.prediction, part, rows, task)
    assert findings.rows is not None
    party.log.note(f"{findings.rows.predict:,} of {len(rows):,} rows matched.")
    return findings, protocol


def _predict_as_host(
    party: Party, prediction: Prediction[Any, Any], part: ModelPart, rows: Rows, task: Task
) -> Findings:
    [shared] = alignment.intersect_as_host(party, [rows], training=False)
    party.enter("score")
    review = part.review(shared, rows, party.log, task.accept_changes)
    told, named = np.empty((0, 0)), disclosure.exchange_as_host(party, part.columns)
    if len(shared):
        told = _answer_the_guest(party, prediction, part, shared, named)
    else:
        party.log.flag(
            f"No row of {party.name} matched at all parties, so nothing was scored. "
            f"{alignment.NO_MATCH_CAUSES}"
        )
    findings = Findings(rows=RowCounts(predict=len(shared), own=len(rows)))
    party.guest.send(CHANGED, review.has_changed)
    review.report_columns(findings, changed_hosts=[])
    risk, figures = prediction.column_risk, recoverable(shared, told)
    findings.exposure = exposure.of_columns(
        party.name, party.job.guest, party.log, risk, figures, is_silent=not told.size
    )
    return findings


def _answer_the_guest(
    party: Party, prediction: Prediction[Any, Any], part: ModelPart, rows: Rows, named: Named
) -> NDArray[Any]:
    """Returns all that it has told about each of the rows that an attack looks at."""
    answering = prediction.answer(part.model, rows, named)
    assert prediction.is_masked == bool(answering.summands)
    if named and prediction.players:
        party.guest.send(prediction.players, np.array(answering.players))
    if prediction.width:
        party.guest.send(prediction.width, answering.width)
    message = prediction.named_answers if named else prediction.answers
    return answering.tell(send_answers(party, message, answering, watched(len(rows), COLUMN_ROWS)))


def _score_with_hosts(
    party: Party,
    prediction: Prediction[Any, Any],
    part: ModelPart,
    rows: Rows,
    players: Players | None,
) -> Scored:
    """With players, it also works out their contributions."""
    told: dict[str, list[int]] = {host.name: [] for host in party.hosts}
    naming = [host for host in party.hosts if players and players.names[host.name]]
    if prediction.players:
        told |= {host.name: host.receive(prediction.players).tolist() for host in naming}
    try:
        scorer = prediction.scorer(part.model, players, told)
    except UnfitAnswersError as error:
        raise party.peers[error.host].malformed(prediction.players or prediction.answers) from None
    if prediction.is_masked:
        masks.relay_keys(party)
    answers = {
        host.name: ReceivedAnswers(
            host,
            prediction.named_answers if host in naming else prediction.answers,
            receive_width(host, prediction.width, scorer),
            len(rows),
        )
        for host in party.hosts
    }
    try:
        return scorer.score(rows, answers, explain=players is not None).with_offsets(rows.offsets)
    except UnfitAnswersError as error:
        raise party.peers[error.host].malformed(answers[error.host].message) from None


def _predict_as_guest(
    party: Party, prediction: Prediction[Any, Any], part: ModelPart, rows: Rows, task: Task
) -> Findings:
    assert part.target is not None
    objective = objective_of(part.target)
    [matched] = alignment.intersect_as_guest(party, [rows], required=False)
    shared, is_matched = rows.take(matched), as_bits(matched, len(rows))
    party.enter("score")
    review = of_columns = part.review(shared, rows, party.log, task.accept_changes)
    own, others = unmatched.fallback_of(party.job, part), rows.take(np.flatnonzero(~is_matched))
    if own is not None and len(others):
        of_columns = unmatched.review_alone(
            own, rows, others, review, party.log, task.accept_changes
        )
    names = disclosure.exchange_as_guest(party, wants_reasons=task.reasons > 0)
    players = Players(party.name, list(part.columns), names, prediction.is_masked)
    asked = players if task.reasons else None
    scored = Scored(np.empty((0, objective.outputs)), np.empty((0, len(players.titles))))
    if len(shared):
        scored = _score_with_hosts(party, prediction, part, shared, asked)
    scores = objective.scores(scored.margins)
    # A run that fails here must leave no scores that lack their warnings.
    counts = RowCounts(predict=len(shared), own=len(rows))
    findings = Findings(rows=counts)
    changed_hosts = [host.name for host in party.hosts if host.receive(CHANGED)]

    # With `join`, the rows were in their customers' order.
    scored = scored.take(np.argsort(matched))
    is_scored = is_matched
    if own is not None and len(others):
        alone = unmatched.score_alone(prediction, own, others, asked)
        scored, is_scored = unmatched.merge(is_matched, scored, alone), np.ones_like(is_matched)
        counts.unmatched = len(others)
    of_columns.report_columns(findings, changed_hosts)
    review.report_scores(findings, scores, objective.classes)

    folder = task.out / party.name
    columns = score_table(objective, scored.margins, party.job.scorecard)
    if own is not None:
        columns["model"] = unmatched.model_names(is_matched)
    if task.reasons:
        assert scored.contributions is not None
        reasons = players.reasons(scored.contributions, task.reasons)
        columns |= zip(reason_titles(task.reasons), reasons.T, strict=True)
        path = folder / "contributions.csv"
        write_contributions(path, rows.ids, is_scored, players.titles, scored.contributions)
    write_scores(folder / "scores.csv", rows.ids, is_matched, is_scored, columns)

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
