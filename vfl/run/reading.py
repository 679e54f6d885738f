"""A party's files, read as its job describes them."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from vfl.data.holdout import hold_out
from vfl.data.inputs import Inputs, PinnedReading, Reader, Trained
from vfl.data.lone_categories import kinds_without_lone_categories
from vfl.data.offsets import require_logarithms
from vfl.data.periods import lasting_parts
from vfl.data.queries import queries_of, with_saved_queries
from vfl.data.rows import Kind, Rows
from vfl.data.target import Target, objective_of
from vfl.errors import InputError
from vfl.model.parts import ModelPart
from vfl.protocols import protocol_of
from vfl.results import Command, OwnFile
from vfl.role.context import Party, Site
from vfl.role.protocol import Protocol
from vfl.run.manifest import keys_read, own_files
from vfl.run.unmatched import GUEST_ONLY
from vfl.storage import scratch_folder
from vfl_datasets.errors import quote
from vfl_datasets.ids import display


def with_own_files(
    party: Party, command: Command, scratch: ExitStack
) -> tuple[Party, dict[str, OwnFile]]:
    """It runs the queries that the command reads. Their files last until `scratch` is closed."""
    job, name, spec = party.job, party.name, party.job.parties[party.name]
    if queries := queries_of(spec, keys_read(spec, command)):
        party.enter("read")
        spec = with_saved_queries(name, spec, queries, scratch.enter_context(scratch_folder()))
        job = job.with_parties(job.parties | {name: spec})
    files = own_files(job, name, command)
    for key, query in queries.items():
        files[key] = files[key].model_copy(update={"query": query.without_secrets().query})
    return replace(party, job=job), files


def _reader(site: Site, protocol: Protocol) -> Reader:
    spec, thresholds = site.job.parties[site.name], protocol.prediction.has_thresholds
    return Reader(site.name, spec, site.engine, site.log, thresholds)


def read_for_training(
    site: Site, earlier: ModelPart | None = None, pinned: PinnedReading | None = None
) -> Inputs:
    trained = None if earlier is None else Trained(earlier.columns, earlier.target)
    inputs = _reader(site, protocol_of(site.job)).for_training(
        site.job.params.objective_type, trained, pinned
    )
    if inputs.target is not None:
        require_logarithms(inputs.data, objective_of(inputs.target), inputs.target.offset)
    spec = site.job.parties[site.name]
    parts = pinned.lasting_parts if pinned else lasting_parts(spec, inputs.data.customers)
    by_rows = pinned is not None and not pinned.counts_customers
    inputs.data = replace(inputs.data, lasting_parts=parts, began_by_rows=by_rows)
    if inputs.validation is not None:
        inputs.validation = replace(inputs.validation, lasting_parts=parts, began_by_rows=by_rows)
    known = earlier.columns if earlier else {}
    kinds = kinds_without_lone_categories(inputs.data, inputs.validation, known)
    inputs.data = replace(inputs.data, kinds=kinds)
    if parts:
        names = [repr((spec.join or spec.id)[at]) for at in parts]
        site.log.note(f"Rows with the same {' and '.join(names)} count as one customer's.")
    return inputs


def read_for_prediction(
    site: Site, protocol: Protocol, kinds: dict[str, Kind], target: Target | None = None
) -> Rows:
    scores_all = site.name == site.job.guest and site.job.unmatched == GUEST_ONLY
    rows = _reader(site, protocol).for_prediction(kinds, target, holds_left_out=scores_all)
    return replace(rows, lasting_parts=lasting_parts(site.job.parties[site.name], rows.customers))


def guest_sets(site: Site, inputs: Inputs) -> list[Rows]:
    """The guest's training and validation rows, before alignment."""
    if inputs.validation is not None:
        _require_other_rows(inputs.data, inputs.validation)
        return [inputs.data, inputs.validation]
    return hold_out(inputs.data, site.job.validation_fraction, site.job.seed)


def _require_other_rows(train: Rows, validation: Rows) -> None:
    if len(both := validation.ids.filter(pc.is_in(validation.ids, train.ids))):
        raise InputError(
            f"{len(both):,} of the {len(validation):,} ids in `validation` are in `data` too, such "
            f"as {quote(display(both[0].as_py()))}. Rows that train would flatter the model, so "
            "remove them from one file. If they are other rows, give them other ids, and for later "
            "rows of the same customers name the customer's column under `join`."
        )


def require_signal(rows: Rows, target: Target) -> None:
    labels = rows.labels if rows.weights is None else rows.labels[rows.weights > 0]
    if objective_of(target).takes_counts and not labels.any():
        raise InputError(
            f"The {len(labels)} rows that matched and have weight all count 0, so there is no "
            "rate to learn. Bring rows with a count."
        )
    if len(np.unique(labels)) < (2 if target.classes else 1):
        raise InputError(
            f"The {len(labels)} rows that matched and have weight lack a second class. "
            "Bring rows of both. In training, a lower `validation_fraction` may be enough."
        )
