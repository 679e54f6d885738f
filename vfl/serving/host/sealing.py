"""Seals a host's file. It has a process of its own, so lookups go on and its memory is returned."""

import json
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from fastahe import curve
from vfl.data.inputs import file_to_score
from vfl.data.rows import Rows
from vfl.drift.review import Review, refuse
from vfl.drift.verdicts import Verdict, judge_file
from vfl.engine.choice import choose_engine
from vfl.errors import InputError
from vfl.events import Log
from vfl.launch.child import Order, Parent
from vfl.ledger.recording import Recording
from vfl.model.parts import ModelPart, parse_part
from vfl.role.answers import told_about
from vfl.role.context import Site
from vfl.role.disclosure import disclosed
from vfl.role.masks import Masks
from vfl.role.protocol import Protocol
from vfl.run.loading import load_job
from vfl.run.manifest import own_files
from vfl.run.reading import read_for_prediction
from vfl.run.serial_algebra import serial_algebra
from vfl.run.trained import model_type, protocol_of_part
from vfl.serving import oprf
from vfl.serving.host.admission import Admission, admitting
from vfl.serving.host.extent import Extent
from vfl.serving.host.keys import FileVersion, TableKey
from vfl.serving.host.source import stamp_of
from vfl.serving.record import opening_facts
from vfl.serving.table import Header, MaskKeys, path_of, write_table


class Admitted(BaseModel, frozen=True):
    # That of the median column over all runs, if the host runs alone and can measure it.
    exposure: float | None


class Sealed(Admitted, frozen=True):
    table: str
    rows: int
    has_changed: bool


class _OfTheFile(Order, frozen=True):
    # The text of its model.json, which another may have replaced since.
    model: str
    folder: Path
    # The file's, when it had the data that the order is about.
    stamp: str
    # The folder of its ledger, if the host runs alone.
    state: Path | None

    @abstractmethod
    def _work(self, site: Site, part: ModelPart, protocol: Protocol, rows: Rows) -> Admitted: ...

    def carry_out(self, parent: Parent) -> dict[str, Any]:
        job = load_job(self.job)
        site = Site(job, self.name, choose_engine(job, self.name), Log(parent.emit))
        with serial_algebra(), closing(site.engine):
            site.engine.start(site.log)
            part = parse_part(json.loads(self.model), "The model", model_type)
            protocol = protocol_of_part(part)
            rows = read_for_prediction(site, protocol, part.columns)
            return self._work(site, part, protocol, rows).model_dump()

    @contextmanager
    def admission(
        self, site: Site, part: ModelPart, protocol: Protocol, rows: Rows
    ) -> Iterator[Admission]:
        """Raises unless these rows are those of the order, and may be told about."""
        spec = site.job.parties[site.name]
        files = own_files(site.job, site.name, "predict") if self.state else {}
        if stamp_of(path := file_to_score(site.name, spec)) != self.stamp:
            raise InputError(
                f"{path} changed while it was read. Replace it by renaming a whole file."
            )
        if self.state is None:
            yield Admission(None, None)
            return
        hashes = {"files": {key: file.sha256 for key, file in files.items()}}
        facts = opening_facts(site.job, site.name, part.run, self.folder).model_copy(update=hashes)
        named = disclosed(spec, part.columns)[1]
        telling = partial(told_about, protocol.prediction.answer, part.model, rows, named)
        with admitting(site, Recording(self.state, facts), rows, telling) as admission:
            yield admission


class SealFile(_OfTheFile, frozen=True):
    data: FileVersion
    mask_keys: MaskKeys
    settings: str
    file: str
    origin: str
    # Of the last table, if there is one: its file, and where that had faults that were accepted.
    last: Extent | None
    accepted: list[str]
    accept_changes: bool

    def _work(self, site: Site, part: ModelPart, protocol: Protocol, rows: Rows) -> Sealed:
        return _seal(site, self, part, protocol, rows)


class AdmitTables(_OfTheFile, frozen=True):
    """For stored tables of the file as it is, which the ledger does not have."""

    tables: list[str]

    def _work(self, site: Site, part: ModelPart, protocol: Protocol, rows: Rows) -> Admitted:
        for table in self.tables:
            with self.admission(site, part, protocol, rows) as admission:
                admission.record(table)
        return Admitted(exposure=admission.exposure)


def _secrets(key: bytes, ids: pa.Array) -> bytes:
    return oprf.secrets_of(key, ids.cast(pa.binary()).to_pylist())


def _admit(site: Site, order: SealFile, rows: Rows, extent: Extent, verdict: Verdict) -> list[str]:
    """Raises unless the file may take the last table's place. Returns where it is faulty."""
    if not order.accept_changes:
        if order.last and (signs := extent.why_unfinished(order.last, rows)):
            raise InputError(
                f"The file {signs}, so it may be unfinished. Export it under another name, and "
                "rename it. If it is whole, start the host once with --accept-changes."
            )
        new = {place: each for place, each in verdict.faults.items() if place not in order.accepted}
        refuse(f"The data of {site.name}", new)
    return list(verdict.faults)


def _seal(site: Site, order: SealFile, part: ModelPart, protocol: Protocol, rows: Rows) -> Sealed:
    """Writes the table and its key."""
    spec, engine = site.job.parties[site.name], site.engine
    verdict = judge_file(baseline := part.baseline(), rows, excuses_strangers=True)
    extent = Extent.of(file_to_score(site.name, spec), rows)
    accepted = _admit(site, order, rows, extent, verdict)
    has_changed = Review(site.name, site.log, baseline, verdict).has_changed
    names, named = disclosed(spec, part.columns)
    answering = protocol.prediction.answer(part.model, rows, named)
    answers = answering.gather()
    with order.admission(site, part, protocol, rows) as admission:
        if order.mask_keys:
            masks = Masks(site.name, order.data.mask_secret, order.mask_keys)
            masks.add_to(answers, rows.ids, answering.summands)

        key = curve.new_scalar()
        tasks = (engine.submit(_secrets, key, ids) for ids in rows.id_shards())
        secret_bytes = b"".join(engine.stream(tasks))
        header = Header(
            run=part.run,
            host=site.name,
            rows=len(rows),
            width=answering.width,
            players=list(answering.players),
            names=names,
            mask_keys=order.mask_keys,
            has_changed=has_changed,
            sealed=int(time.time()),
        )
        admission.record(table := write_table(order.folder, header, secret_bytes, answers))
    size = path_of(order.folder, table).stat().st_size
    stored = TableKey(
        table=table,
        size=size,
        key=key.hex(),
        data=order.data,
        mask_keys=order.mask_keys,
        settings=order.settings,
        extent=extent,
        accepted=accepted,
        file=order.file,
        origin=order.origin,
    )
    stored.write(order.folder)
    return Sealed(
        table=table, rows=header.rows, has_changed=has_changed, exposure=admission.exposure
    )
