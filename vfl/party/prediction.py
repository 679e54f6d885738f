"""One party's way through a prediction."""

from pathlib import Path
from typing import Any

from vfl.errors import InputError
from vfl.party import alignment
from vfl.party.context import Party
from vfl.party.inputs import Reader
from vfl.party.shares import Share, read_share
from vfl.protocols import PROTOCOLS
from vfl.report.scores import write_scores


def predict(party: Party, model: Path, out: Path) -> dict[str, Any]:
    """Returns this party's entries of the report."""
    party.enter("read")
    share = read_share(model, party.name)
    _require_one_model(party, share)
    rows = Reader(party.job, party.name, party.emit, party.engine).for_prediction(share.columns)
    protocol = PROTOCOLS[share.protocol]
    party.enter("align")
    if share.target is None:
        [shared] = alignment.align_host(party, [rows], sets=1)
        party.enter("score")
        protocol.assist(party, share.model, shared)
    else:
        [matched] = alignment.align_guest(party, [rows])
        shared = rows.take(matched)
        party.enter("score")
        scores = protocol.score(party, share.model, shared, share.target)
        write_scores(out / party.name / "scores.csv", rows.ids, matched, scores, share.target)
    party.emit({"note": f"{len(shared):,} of {len(rows):,} rows matched."})
    return {"protocol": share.protocol, "rows": {"predict": len(shared), "own": len(rows)}}


def _require_one_model(party: Party, share: Share) -> None:
    job = party.job
    if (share.parties[0], set(share.parties[1:])) != (job.guest, set(job.hosts)):
        raise InputError(
            f"The model was trained by {', '.join(share.parties)}. Name the same parties, in the "
            "same roles, in the job.",
            public=True,
        )
    if share.target is None:
        party.guest.send("run", share.run)
    for host in party.hosts:
        if host.receive("run") != share.run:
            raise InputError(
                f"The shares of {party.name} and {host.name} come from different runs. Use shares "
                "that were trained together.",
                public=True,
            )
