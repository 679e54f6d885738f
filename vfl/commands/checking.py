"""Finds what is wrong with a job and its data, without running it."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl.data.id_shapes import likely_cause, shape_of
from vfl.data.inputs import Inputs
from vfl.data.queries import with_saved_queries
from vfl.data.rows import Rows, Split
from vfl.data.target import objective_of
from vfl.engine.admission import require_private_clusters
from vfl.engine.choice import choose_engine
from vfl.errors import InputError
from vfl.events import Log, Show
from vfl.job.schema import FILE_KEYS, Job
from vfl.launch import deployed
from vfl.launch.staging import stage
from vfl.protocols import protocol_of
from vfl.role.alignment import Overlap, no_match
from vfl.role.context import Site
from vfl.role.keys import new_key
from vfl.run.folds import folds_of, require_rows_of_each_class
from vfl.run.reading import guest_sets, read_for_prediction, read_for_training
from vfl.storage import scratch_folder
from vfl.transport.tls import check_for_endpoint, load_credentials
from vfl.transport.topology import endpoint_of


def check_job(
    job: Job, only: str | None, show: Show, insecure: bool = False, allow_plain: bool = False
) -> dict[str, int]:
    """Checks one party, or every party that names its data. Returns how many rows each has."""
    job = job.with_insecure_clusters(insecure)
    if only is not None:
        deployed.check_party(job, only, Log(partial(show, only)).warn, insecure, allow_plain)
    new_key(job.backend, lambda text: show("backend", {"warning": text}))

    with scratch_folder() as scratch, ExitStack() as engines:
        job = stage(job, scratch, training=True)
        at_hand = [name for name, party in job.parties.items() if party.data or party.tls]
        names = [only] if only else at_hand
        if not names:
            raise InputError("No party of the job has `data`. Name your own party's file.")
        require_private_clusters(job, names)
        sites = {}
        for name in names:
            engine = engines.enter_context(closing(choose_engine(job, name)))
            sites[name] = Site(job, name, engine, Log(partial(show, name)))
            if only is None:
                _check_certificates(sites[name])
            engine.start(sites[name].log)
        inputs = {name: found for name, site in sites.items() if (found := _read(site, scratch))}
        train = _training_rows(sites, inputs) if job.guest in inputs else None
        for name, found in inputs.items():
            _check_rows(sites[name], found, train)
    rows = {name: len(own.data) + len(own.validation or ()) for name, own in inputs.items()}
    return {name: rows.get(name, 0) for name in names}


def _check_rows(site: Site, found: Inputs, train: Rows | None) -> None:
    """`train` has the guest's training rows, if its file is at hand."""
    rows = found.data
    if train is not None and site.is_guest:
        rows = _among(rows, train.customers)
    elif train is not None:
        rows = rows.take(pc.index_in(train.customers, rows.ids).to_numpy())
        rows = replace(rows, lasting_parts=train.lasting_parts)
    objective, folds = objective_of(found.target) if found.target else None, folds_of(site, rows)
    if objective is not None:
        require_rows_of_each_class(folds, objective)
    for split in [*(fold.split() for fold in folds[:1]), Split(rows, rows.take(np.arange(0)))]:
        protocol_of(site.job).check(site, split, objective)


def _check_certificates(site: Site) -> None:
    spec = site.job.parties[site.name]
    if spec.tls is not None:
        credentials = load_credentials(spec.tls, spec.tls_name or site.name)
        check_for_endpoint(credentials, endpoint_of(site.job, site.name), site.log.warn)


def _read(site: Site, scratch: Path) -> Inputs | None:
    spec = with_saved_queries(site.name, site.job.parties[site.name], FILE_KEYS, scratch)
    if spec.role == "coordinator":
        return None
    site = replace(site, job=site.job.with_parties(site.job.parties | {site.name: spec}))
    inputs = read_for_training(site)
    if spec.predict is not None and spec.predict != spec.data:
        read_for_prediction(site, protocol_of(site.job), inputs.data.kinds, inputs.target)
    return inputs


def _among(rows: Rows, ids: pa.Array) -> Rows:
    return rows.take(pc.indices_nonzero(pc.is_in(rows.customers, ids)).to_numpy())


def _training_rows(sites: dict[str, Site], inputs: dict[str, Inputs]) -> Rows:
    """Those that the files at hand share. Only the guest's file tells which rows train."""
    [guest] = (site for site in sites.values() if site.is_guest)
    own = inputs[guest.name].data
    rows, _ = guest_sets(guest, inputs[guest.name])
    for host in (host for host in guest.job.hosts if host in inputs):
        theirs = inputs[host].data.ids
        rows, shared = _among(rows, theirs), len(_among(own, theirs))
        cause = None
        if (overlap := Overlap(shared, len(own), len(theirs))).is_poor:
            shapes = {guest.name: shape_of(own.customers), host: shape_of(theirs)}
            cause = likely_cause(shapes, overlap.is_slight)
        if not len(rows):
            raise no_match(guest.name, [host], "ids", None if shared else cause)
        counts = f"{shared:,} of the guest's {len(own):,} ids are here too."
        if cause:
            sites[host].log.warn(f"Only {counts} {cause}")
        else:
            sites[host].log.note(counts)
    return rows
