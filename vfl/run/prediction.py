"""One party's way through a prediction."""

from typing import Any

import numpy as np

from vfl.data.rows import Rows
from vfl.errors import InputError
from vfl.model.objectives import objective_of
from vfl.model.reasons import Players
from vfl.model.scorecard import points_of
from vfl.model.shares import Model, Share, read_share
from vfl.protocols import protocol_named
from vfl.report.scores import reason_titles, write_contributions, write_scores
from vfl.role import alignment, disclosure
from vfl.role.column_attack import recoverable
from vfl.role.context import Party
from vfl.role.protocol import Prediction, Protocol, Scored
from vfl.run import drift, exposure
from vfl.run.messages import RUN
from vfl.run.reading import read_for_prediction
from vfl.run.task import Task


def predict(party: Party, task: Task) -> dict[str, Any]:
    assert task.model is not None
    party.enter("read")
    share = read_share(task.model, party.name, model_type)
    _require_same_parties(party, share)
    _require_what_is_asked(party, share, task.reasons)
    _exchange_run_ids(party, share)
    protocol = _protocol(share.protocol, share.variant)
    rows = read_for_prediction(party, protocol, share.columns, share.target)

    party.enter("align")
    if share.target is None:
        entries = _predict_as_host(party, protocol.prediction, share, rows)
    else:
        entries = _predict_as_guest(party, protocol.prediction, share, rows, task)
    party.log.note(f"{entries['rows']['predict']:,} of {len(rows):,} rows matched.")
    return {"protocol": share.protocol, "variant": share.variant, **entries}


def _predict_as_host(
    party: Party, prediction: Prediction[Any, Any], share: Share, rows: Rows
) -> dict[str, Any]:
    [shared] = alignment.intersect_as_host(party, [rows], training=False)
    party.enter("score")
    told, named = np.empty((0, 0)), disclosure.exchange_as_host(party, share.columns)
    if len(shared):
        told = prediction.host(party, share.model, shared, named)
    else:
        party.log.flag(
            f"No row of {party.name} matched at all parties, so nothing was scored. "
            f"{alignment.NO_MATCH_CAUSES}"
        )
    return {
        "rows": {"predict": len(shared), "own": len(rows)},
        **drift.send_review_as_host(party, share, shared),
        "exposure": exposure.of_columns(party, prediction.column_risk, recoverable(shared, told)),
    }


def _predict_as_guest(
    party: Party, prediction: Prediction[Any, Any], share: Share, rows: Rows, task: Task
) -> dict[str, Any]:
    assert share.target is not None
    objective = objective_of(share.target)
    [matched] = alignment.intersect_as_guest(party, [rows], required=False)
    shared = rows.take(matched)
    party.enter("score")
    names = disclosure.exchange_as_guest(party, wants_reasons=task.reasons > 0)
    players = Players(party.name, list(share.columns), names, prediction.is_masked)
    scored = Scored(np.empty((0, objective.outputs)), np.empty((0, len(players.titles))))
    if len(shared):
        scored = prediction.guest(party, share.model, shared, players if task.reasons else None)
    scores = objective.scores(scored.margins)
    # A run that fails here must leave no scores that lack their warnings.
    entries = drift.receive_reviews_as_guest(party, share, shared, scores)
    folder, more = task.out / party.name, {}
    if party.job.scorecard is not None:
        more["points"] = points_of(party.job.scorecard, scored.margins[:, 0])
    if task.reasons:
        assert scored.contributions is not None
        reasons = players.reasons(scored.contributions, task.reasons)
        more |= zip(reason_titles(task.reasons), reasons.T, strict=True)
        path = folder / "contributions.csv"
        write_contributions(path, rows.ids, matched, players.titles, scored.contributions)
    write_scores(folder / "scores.csv", rows.ids, matched, scores, objective, more)

    counts, labelled = {"predict": len(shared), "own": len(rows)}, ~np.isnan(shared.labels)
    if labelled.any():
        counts["labelled"] = int(labelled.sum())
        metrics = objective.metrics(shared.labels[labelled], scores[labelled])
        entries["metrics"] = {"predict": metrics}
    return {"rows": counts, **entries}


def _protocol(name: str, variant: str | None) -> Protocol:
    protocol = protocol_named(name, variant)
    if protocol is None:
        raise InputError("The model is of a protocol that this version lacks. Upgrade vfl.")
    return protocol


def model_type(protocol: str, of_the_guest: bool) -> type[Model]:
    prediction = _protocol(protocol, None).prediction
    return prediction.guest_model if of_the_guest else prediction.host_model


def _require_same_parties(party: Party, share: Share) -> None:
    guest, *hosts = share.parties
    if guest != party.job.guest or set(hosts) != set(party.job.hosts):
        raise InputError(
            f"The model was trained by {', '.join(share.parties)}. Name the same parties, in the "
            "same roles, in the job.",
            public=True,
        )


def _require_what_is_asked(party: Party, share: Share, reasons: int) -> None:
    if share.target is None:
        return
    if party.job.scorecard is not None and objective_of(share.target).most_classes != 2:
        raise InputError(
            f"`scorecard` turns odds into points, and this model's objective, "
            f"{share.target.objective}, has no odds. Remove `scorecard` from the job."
        )
    if reasons and (problem := share.model.why_no_reasons()):
        raise InputError(problem)


def _exchange_run_ids(party: Party, share: Share) -> None:
    if not party.is_guest:
        party.guest.send(RUN, share.run)
    for host in party.hosts:
        if host.receive(RUN) != share.run:
            raise InputError(
                f"The shares of {party.name} and {host.name} come from different runs. Use shares "
                "that were trained together.",
                public=True,
            )
