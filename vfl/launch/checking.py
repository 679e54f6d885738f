"""Finds what is wrong with a job and its data, without running it."""

import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from vfl.engine.choice import choose_engine
from vfl.errors import InputError
from vfl.job.schema import Job
from vfl.launch import deployed
from vfl.launch.runs import Show
from vfl.launch.staging import stage
from vfl.party.alignment import no_match
from vfl.party.context import Party
from vfl.party.inputs import Inputs, Reader
from vfl.party.keys import new_secret
from vfl.party.rows import Rows
from vfl.party.training import hold_out
from vfl.protocols import PROTOCOLS
from vfl.transport.link import Switchboard
from vfl.transport.meter import Meter
from vfl.transport.tls import load_credentials


def check_job(job: Job, only: str | None, show: Show) -> list[str]:
    """Checks one party, or every party that names its data. Returns their names."""
    if only is not None:
        deployed.spec_of(job, only)
        if any(party.address for party in job.parties.values()):
            deployed.credentials_of(job, only, insecure=False)
    new_secret(job, lambda text: show("backend", {"warning": text}))

    with tempfile.TemporaryDirectory(prefix="vfl-") as scratch, ExitStack() as engines:
        job = stage(job, Path(scratch), training=True)
        names = (
            [only]
            if only
            else [name for name, party in job.parties.items() if party.data or party.tls]
        )
        if not names:
            raise InputError("No party of the job has `data`. Name your own party's file.")
        parties = {
            name: Party(job, name, {}, Switchboard(), partial(show, name), Meter())
            for name in names
        }
        for name, party in parties.items():
            party.engine = engines.enter_context(closing(choose_engine(job, name)))
            party.engine.start(party.emit)
        inputs = {name: found for name, party in parties.items() if (found := _read(party))}
        ids = _training_ids(job, inputs, show)
        for name, found in inputs.items():
            rows = found.data if ids is None else _among(found.data, ids)
            PROTOCOLS[job.protocol].check(parties[name], rows)
    return names


def _read(party: Party) -> Inputs | None:
    spec, reader = (
        party.job.parties[party.name],
        Reader(party.job, party.name, party.emit, party.engine),
    )
    if spec.tls is not None:
        load_credentials(spec.tls, spec.tls_name or party.name)
    if spec.role == "coordinator":
        return None
    inputs = reader.for_training()
    if spec.predict is not None and spec.predict != spec.data:
        reader.for_prediction(inputs.data.kinds)
    return inputs


def _among(rows: Rows, ids: pa.Array) -> Rows:
    return rows.take(pc.indices_nonzero(pc.is_in(rows.ids, ids)).to_numpy())


def _training_ids(job: Job, inputs: dict[str, Inputs], show: Show) -> pa.Array | None:
    """Those that the files at hand share. Only the guest's file tells which rows train."""
    if job.guest not in inputs:
        return None
    guest = inputs[job.guest]
    rows = guest.data if guest.validation else hold_out(job, guest.data)[0]
    for host in (host for host in job.hosts if host in inputs):
        rows = _among(rows, inputs[host].data.ids)
        if not len(rows):
            raise no_match(job.guest, [host], "ids")
        shared = len(_among(guest.data, inputs[host].data.ids))
        show(host, {"note": f"{shared:,} of the guest's {len(guest.data):,} ids are here too."})
    return rows.ids
