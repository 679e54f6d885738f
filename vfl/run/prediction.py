"""One party's way through a prediction."""

from pathlib import Path
from typing import Any

from vfl.errors import InputError
from vfl.model.objectives import objective_of
from vfl.model.shares import Model, Share, read_share
from vfl.protocols import PROTOCOLS
from vfl.report.scores import write_scores
from vfl.role import alignment
from vfl.role.context import Party
from vfl.run.messages import RUN
from vfl.run.reading import read_for_prediction


def predict(party: Party, model: Path, out: Path) -> dict[str, Any]:
    """Returns this party's entries of the report."""
    party.enter("read")
    share = read_share(model, party.name, model_type)
    _require_same_parties(party, share)
    _exchange_run_ids(party, share)
    rows = read_for_prediction(party, share.columns)
    prediction = PROTOCOLS[share.protocol].prediction

    party.enter("align")
    if share.target is None:
        [shared] = alignment.intersect_as_host(party, [rows], sets=1)
        party.enter("score")
        prediction.host(party, share.model, shared)
    else:
        [matched] = alignment.intersect_as_guest(party, [rows])
        shared, objective = rows.take(matched), objective_of(share.target)
        party.enter("score")
        scores = objective.scores(prediction.guest(party, share.model, shared))
        write_scores(out / party.name / "scores.csv", rows.ids, matched, scores, objective)
    party.log.note(f"{len(shared):,} of {len(rows):,} rows matched.")
    return {"protocol": share.protocol, "rows": {"predict": len(shared), "own": len(rows)}}


def model_type(protocol: str, of_the_guest: bool) -> type[Model]:
    if protocol not in PROTOCOLS:
        raise InputError(f"The model is of the protocol {protocol!r}. Upgrade vfl to use it.")
    prediction = PROTOCOLS[protocol].prediction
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
