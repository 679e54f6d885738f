"""Keeps a model's tables up to date with the host's file and with the other hosts' mask keys.

A file that is bad or refused leaves the last table in use, also across a restart. Without such a
table the model fails. After a change of `exclude`, the old table ends a minute after the new one is
sealed, even if another host is still sealing.
"""

import asyncio
import math
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from vfl.errors import Error, InputError, RefusalError, RunError, public_part
from vfl.events import Event
from vfl.job.loading import dump_job
from vfl.launch.supervisor import run_child
from vfl.role import masks
from vfl.serving.host import keys
from vfl.serving.host.catalogue import KeptModel
from vfl.serving.host.keys import FileVersion, TableKey
from vfl.serving.host.premises import GoodFile, Premises
from vfl.serving.host.sealing import AdmitTables, Sealed, SealFile
from vfl.serving.host.source import Source
from vfl.serving.messages import Offer, Poll
from vfl.serving.table import MaskKeys, model_of
from vfl.terms.limits import Limits
from vfl_datasets.errors import DataError

_SECONDS_BETWEEN_LOOKS = 0.5
# After a failure that is not the file's fault, such as a full disk.
_SECONDS_TO_RETRY = 60
# For the guest to fetch a table that a changed `exclude` has called for, and leave the last one.
_SECONDS_TO_SWITCH = 60
# Before a guest has polled, it may still be on the table before the newest.
_MOST_IDLE_TABLES = 2


class SealingError(InputError):
    """The file leaves a model without a table. It is told in full only if the service ends."""

    def __init__(self, cause: Error, remarks: Path) -> None:
        super().__init__(str(cause), public=public_part(cause))
        self.without_cells = f"Sealing failed. {remarks} has the cause."


class _Heard(NamedTuple):
    """From a replica's last poll."""

    mask_keys: MaskKeys
    # The tables that led then, and all that it may be using.
    led: set[str]
    promised: set[str]


_UNHEARD = _Heard({}, set(), set())


class TableStore:
    def __init__(self, host: Premises, model: KeptModel) -> None:
        """`take_stock` comes next."""
        job, name = host.job, host.name
        self._host, self._job, self._name, self._log = host, job, name, host.log
        self._state = job.state_of(name).absolute() if host.is_alone else None
        self._model, self._run, self.folder = model.text, model.part.run, model.folder
        self._is_masked = model.protocol.prediction.is_masked and len(job.hosts) > 1
        self._for = f", for model {self._run}"
        self._source = Source(name, job.parties[name], self._run)
        # The oldest first.
        self.tables: dict[str, TableKey] = {}
        # Those of other files. They answer only once the present file has failed.
        self._earlier: dict[str, TableKey] = {}
        self._not_before, self._is_file_gone = 0.0, False
        # The stored tables that the host's terms have not admitted. None of them is offered.
        self._unadmitted: set[str] = set()
        # By the address of each replica that wants the model.
        self._heard: dict[str, _Heard] = {}
        self._doubted: set[str] = set()
        # When the tables from before the last change of `exclude` end.
        self._switch_by = math.inf

    async def take_stock(self, admitted: set[str] | None) -> None:
        """`admitted` are the tables in the ledger, if there is one."""
        async with self._host.turn:
            await self._open_stored(admitted)
        is_accepted = self._source.stamp == self._host.rows.accepted_stamp
        self._accepted_digest = self._source.digest if is_accepted else None
        self._data = (
            self._last.data if self._last and self._is_file_gone else self._data_in_the_file()
        )

    async def _open_stored(self, admitted: set[str] | None) -> None:
        stored = []
        for name in keys.stored_tables(self.folder):
            if model_of(self.folder, name) not in (None, self._run):
                continue
            if (key := await asyncio.to_thread(keys.read_key, self.folder, name)) is None:
                self._log.warn("A stored table or its key is damaged, so it is sealed again.")
            else:
                stored.append(key)
        self._earlier = {key.table: key for key in stored if key.settings == self._source.settings}
        if admitted is not None:
            self._unadmitted = {key.table for key in stored} - admitted
        try:
            await asyncio.to_thread(self._source.read)
        except DataError as error:
            self._fall_back()
            if not self.tables:
                raise self._host.rows.failure or error from None
            self._miss_the_file(error)
            return
        of_the_file = {key.table: key for key in stored if key.data.digest == self._source.digest}
        if new := self._unadmitted & of_the_file.keys():
            await self._admit(new)
        self.tables = self._admitted(of_the_file)
        if self.tables:
            self._log.note(f"Its file is as it was, so the stored table goes on{self._for}.")
            self._earlier = {}
        self._sweep()

    def _admitted(self, tables: dict[str, TableKey]) -> dict[str, TableKey]:
        return {name: key for name, key in tables.items() if name not in self._unadmitted}

    async def _admit(self, tables: set[str]) -> None:
        """After any failure the file is sealed anew, which deals with the cause."""
        said: list[Event] = []
        order = AdmitTables(**self._of_the_file(), tables=sorted(tables))
        with suppress(Error):
            self._note_exposure(await run_child(order, said.append))
            self._unadmitted -= tables
        self._host.write_remarks(self.folder, self._run, said)

    @property
    def _last(self) -> TableKey | None:
        return next(reversed((self.tables or self._earlier).values()), None)

    def _fall_back(self) -> None:
        earlier = self._admitted(self._earlier).items()
        self.tables = self.tables or {name: key for name, key in earlier if self._is_fresh(key)}
        self._earlier = {}

    def _is_fresh(self, key: TableKey) -> bool:
        """False once the model in use has a table of another file."""
        good = self._host.good_file
        if good is None or good.run == self._run or key.data.digest == self._source.digest:
            return True
        return key.file is not None and key.file == good.key.file

    def _note_good_file(self) -> None:
        """A model that nobody wants must not outdate the one in use, which may refuse its file."""
        host, good = self._host, self._host.good_file
        own = (key for key in reversed(self.tables.values()) if key.data == self._data)
        if (key := next(own, None)) and (self._heard or good is None or good.run == self._run):
            host.good_file = GoodFile(self._run, key)
            if host.newest != key.table:
                host.newest = key.table
                keys.mark_as_newest(self.folder, key.table)

    def _sweep(self) -> None:
        """Without a table to go on with, all stay, in case their file is put back."""
        for name in keys.stored_tables(self.folder) if self.tables else ():
            run = model_of(self.folder, name)
            is_anothers = run not in (None, self._run) and self._host.catalogue.has(str(run))
            if name not in self.tables and not is_anothers:
                keys.remove(self.folder, name)

    def _data_in_the_file(self) -> FileVersion:
        digest = self._source.digest
        known = (key.data for key in reversed(self.tables.values()) if key.data.digest == digest)
        return next(known, None) or FileVersion(digest=digest, mask_secret=masks.new_secret())

    @property
    def mask_key(self) -> str | None:
        return masks.public_key(self._data.mask_secret) if self._is_masked else None

    def _mask_keys(self, replica: str) -> MaskKeys | None:
        """None until the replica has passed on every host's, with this one's latest."""
        if not self._is_masked:
            return {}
        told = self._heard.get(replica, _UNHEARD).mask_keys
        is_whole = told.keys() == set(self._job.hosts) and told[self._name] == self.mask_key
        return told if is_whole else None

    def _is_current(self, replica: str, key: TableKey) -> bool:
        return key.data == self._data and key.mask_keys == self._mask_keys(replica)

    def _lacking(self) -> MaskKeys | None:
        """The mask keys of a table that is to be sealed, if any is."""
        for replica in self._heard or [""]:
            has_one = any(self._is_current(replica, key) for key in self.tables.values())
            if not has_one and (mask_keys := self._mask_keys(replica)) is not None:
                return mask_keys
        return None

    def _leading(self, replica: str) -> set[str]:
        """Its current table, and the newest."""
        current = (name for name, key in self.tables.items() if self._is_current(replica, key))
        return {*current, *list(self.tables)[-1:]}

    def offers(self, replica: str) -> list[Offer]:
        """Its current table, and then the newest."""
        newest_first = reversed(self.tables.values())
        is_current = partial(self._is_current, replica)
        return [key.offer for key in sorted(newest_first, key=is_current, reverse=True)]

    def note_poll(self, replica: str, poll: Poll) -> None:
        """It may have taken up a table since its last poll, and not have said so yet."""
        last = self._heard.get(replica, _UNHEARD)
        self._heard[replica] = heard = last._replace(mask_keys=poll.mask_keys or {})
        led = self._leading(replica)
        self._heard[replica] = heard._replace(led=led, promised={*poll.in_use, *last.led, *led})
        self._doubted |= self.tables.keys() & poll.doubted

    def forget(self, replica: str) -> None:
        """It has gone on to another model."""
        self._heard.pop(replica, None)

    def doubt(self, table: str) -> None:
        self._doubted.add(table)

    async def keep_up(self) -> NoReturn:
        """It raises only while there is no table that may go on."""
        while True:
            await self._check_doubted()
            if time.monotonic() >= self._not_before and not self._is_file_gone:
                if self._data.digest != self._source.digest:
                    self._data = self._data_in_the_file()
                if (mask_keys := self._lacking()) is not None:
                    async with self._host.turn:
                        await self._try_to_seal(mask_keys)
            self._note_good_file()
            self._drop_unused()
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            await self._look_at_the_file()

    async def _check_doubted(self) -> None:
        while self._doubted:
            name = self._doubted.pop()
            if name in self.tables and not await asyncio.to_thread(
                keys.read_key, self.folder, name
            ):
                self._log.warn("Its table is damaged, so it is sealed again.")
                del self.tables[name]
                keys.remove(self.folder, name)

    def _outdated(self) -> set[str]:
        """Those from before the last change of `exclude`. A digest covers the settings too."""
        source = self._source
        return {
            name
            for name, key in self.tables.items()
            if key.settings != source.settings
            and (key.settings or key.data.digest != source.digest)
        }

    def _worth_keeping(self) -> set[str]:
        if self._heard:
            each = (heard.promised | self._leading(at) for at, heard in self._heard.items())
            return set[str]().union(*each)
        # With masks, a model that nobody wants is not sealed again, and must not come back stale.
        fresh = [name for name, key in self.tables.items() if self._is_fresh(key)]
        return set(fresh[-_MOST_IDLE_TABLES:]) - self._outdated()

    def _drop_unused(self) -> None:
        outdated, kept = self._outdated(), self._worth_keeping()
        soon = time.monotonic() + _SECONDS_TO_SWITCH
        self._switch_by = min(self._switch_by, soon) if outdated else math.inf
        # Another host's bad file can hold the guest to an old table for any time.
        if time.monotonic() >= self._switch_by and kept & outdated:
            self._log.warn("It has ended a table in use, which had ids that `exclude` now lists.")
            kept -= outdated
        for name in self.tables.keys() - kept:
            del self.tables[name]
            keys.remove(self.folder, name)

    async def _look_at_the_file(self) -> None:
        try:
            if await asyncio.to_thread(self._source.look) or self._is_file_gone:
                is_known = any(k.data.digest == self._source.digest for k in self.tables.values())
                if is_known and self._not_before == math.inf:
                    self._log.note("Its file is again as it was when it was sealed.")
                self._not_before = 0
            self._is_file_gone = not self._source.stamp
        except DataError as error:
            self._miss_the_file(error)
            await asyncio.to_thread(self._source.read_exclude)

    def _miss_the_file(self, error: DataError) -> None:
        rows = self._host.rows
        if not self._is_file_gone and rows.failure is not None:
            rows.warn_of(rows.failure)
        elif not self._is_file_gone:
            self._log.warn(f"{error} Until then, the last table goes on.")
        self._is_file_gone = True

    def _has_file_moved_on(self) -> bool:
        try:
            return self._source.has_moved_on()
        except DataError:
            return True

    async def _try_to_seal(self, mask_keys: MaskKeys) -> None:
        # What reading says may quote cells, so it stays out of the service's log.
        said: list[Event] = []
        failure = None
        try:
            await self._seal(mask_keys, said)
        except Error as error:
            failure = error
            said.append({"error": str(error)})
        self._fall_back()
        self._sweep()
        path = self._host.write_remarks(self.folder, self._run, said)
        if failure is None:
            return
        if self._has_file_moved_on():
            self._log.warn("Its file changed while it was read, so it is read again.")
            self._not_before = time.monotonic() + 4 * _SECONDS_BETWEEN_LOOKS
            return
        is_refusal = isinstance(failure, RefusalError)
        # A table from before `exclude` changed would answer for ids that it now lists.
        if (last := self._last) is None or last.settings != self._source.settings:
            is_of_the_file = isinstance(failure, InputError) and not is_refusal
            raise SealingError(failure, path) if is_of_the_file else failure
        # A bad file stays so until it changes.
        is_final = isinstance(failure, InputError)
        self._not_before = math.inf if is_final else time.monotonic() + _SECONDS_TO_RETRY
        self._data = last.data
        cause = str(failure) if is_refusal else f"{path} has the cause."
        self._log.warn(f"Sealing failed{self._for}, so the last table goes on. {cause}")

    def _of_the_file(self) -> dict[str, Any]:
        """What each order has."""
        return {
            "job": dump_job(self._job),
            "name": self._name,
            "model": self._model,
            "folder": self.folder,
            "stamp": self._source.stamp,
            "state": self._state,
        }

    def _note_exposure(self, result: dict[str, Any]) -> None:
        if self._state is None:
            return
        guest, limit = self._job.guest, Limits(self._job.parties[self._name]).max_exposure
        if (total := result["exposure"]) is None:
            self._log.note(f"Its total exposure to {guest} cannot be measured on these rows.")
        else:
            written = "none" if limit is None else f"{limit:g}"
            self._log.note(
                f"Total exposure: from all that it was told, {guest} could estimate its median "
                f"column with an R² of {total:.2f}. Its `max_exposure` is {written}."
            )

    async def _seal(self, mask_keys: MaskKeys, said: list[Event]) -> None:
        self._log.note(f"Sealing {self._source.path.name}{self._for}.")
        last, good = self._last, self._host.good_file
        held_to = good.key if good and not self.tables else last
        order = SealFile(
            **self._of_the_file(),
            data=self._data,
            mask_keys=mask_keys,
            settings=self._source.settings,
            file=self._source.file,
            origin=self._host.rows.origin,
            last=held_to.extent if held_to else None,
            accepted=last.accepted if last else [],
            accept_changes=self._data.digest == self._accepted_digest,
        )
        started = time.monotonic()
        done = Sealed.model_validate(result := await run_child(order, said.append))
        key = await asyncio.to_thread(keys.read_key, self.folder, done.table)
        if key is None:
            raise RunError(f"The new table in {self.folder} is damaged. Check the disk.")
        if self._outdated() == self.tables.keys():
            self._switch_by = math.inf
        self.tables[key.table], self._host.newest = key, key.table
        self._log.note(f"Sealed {done.rows:,} rows in {time.monotonic() - started:.1f} s.")
        self._note_exposure(result)
        if done.has_changed:
            self._log.warn("Its data has changed since training, so the scores may be wrong.")
