"""One party's way through a prediction."""

from pathlib import Path
from typing import Any

from vfl.errors import InputError
from vfl.model.objectives import objective_of
from vfl.model.shares import Model, Share, read_share
from vfl.protocols import protocol_named
from vfl.report.scores import write_scores
from vfl.role import alignment
from vfl.role.column_attack import recoverable
from vfl.role.context import Party
from vfl.role.protocol import Protocol
from vfl.run import exposure
from vfl.run.messages import RUN
from vfl.run.reading import read_for_prediction


def predict(party: Party, model: Path, out: Path) -> dict[str, Any]:
    """Returns this party's entries of the report."""
    party.enter("read")
    share = read_share(model, party.name, model_type)
    _require_same_parties(party, share)
    _exchange_run_ids(party, share)
    rows = read_for_prediction(party, share.columns)
    prediction = _protocol(share.protocol, share.variant).prediction
    entries: dict[str, Any] = {"protocol": share.protocol, "variant": share.variant}

    party.enter("align")
    if share.target is None:
        [shared] = alignment.intersect_as_host(party, [rows], sets=1)
        party.enter("score")
        figures = recoverable(shared, prediction.host(party, share.model, shared))
        entries["exposure"] = exposure.of_columns(party, prediction.column_risk, figures)
    else:
        [matched] = alignment.intersect_as_guest(party, [rows])
        shared, objective = rows.take(matched), objective_of(share.target)
        party.enter("score")
        scores = objective.scores(prediction.guest(party, share.model, shared))
        write_scores(out / party.name / "scores.csv", rows.ids, matched, scores, objective)
    party.log.note(f"{len(shared):,} of {len(rows):,} rows matched.")
    return entries | {"rows": {"predict": len(shared), "own": len(rows)}}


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
