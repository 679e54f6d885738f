"""One party's way through a prediction."""

from pathlib import Path
from typing import Any

import numpy as np

from vfl.data.rows import Rows
from vfl.errors import InputError
from vfl.model.objectives import objective_of
from vfl.model.shares import Model, Share, read_share
from vfl.protocols import protocol_named
from vfl.report.scores import write_scores
from vfl.role import alignment
from vfl.role.column_attack import recoverable
from vfl.role.context import Party
from vfl.role.protocol import Prediction, Protocol
from vfl.run import drift, exposure
from vfl.run.messages import RUN
from vfl.run.reading import read_for_prediction


def predict(party: Party, model: Path, out: Path) -> dict[str, Any]:
    """Returns this party's entries of the report."""
    party.enter("read")
    share = read_share(model, party.name, model_type)
    _require_same_parties(party, share)
    _exchange_run_ids(party, share)
    protocol = _protocol(share.protocol, share.variant)
    rows = read_for_prediction(party, protocol, share.columns, share.target)

    party.enter("align")
    if share.target is None:
        entries = _predict_as_host(party, protocol.prediction, share, rows)
    else:
        entries = _predict_as_guest(party, protocol.prediction, share, rows, out)
    party.log.note(f"{entries['rows']['predict']:,} of {len(rows):,} rows matched.")
    return {"protocol": share.protocol, "variant": share.variant, **entries}


def _predict_as_host(
    party: Party, prediction: Prediction[Any, Any], share: Share, rows: Rows
) -> dict[str, Any]:
    [shared] = alignment.intersect_as_host(party, [rows], training=False)
    party.enter("score")
    told = np.empty((0, 0))
    if len(shared):
        told = prediction.host(party, share.model, shared)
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
    party: Party, prediction: Prediction[Any, Any], share: Share, rows: Rows, out: Path
) -> dict[str, Any]:
    assert share.target is not None
    objective = objective_of(share.target)
    [matched] = alignment.intersect_as_guest(party, [rows], required=False)
    shared = rows.take(matched)
    party.enter("score")
    margins = np.empty((0, objective.outputs))
    if len(shared):
        margins = prediction.guest(party, share.model, shared)
    scores = objective.scores(margins)
    # A run that fails here must leave no scores that lack their warnings.
    entries = drift.receive_reviews_as_guest(party, share, shared, scores)
    write_scores(out / party.name / "scores.csv", rows.ids, matched, scores, objective)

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
