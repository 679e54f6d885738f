"""The tables that the guest scores with: one from each host, which it switches all at once."""

import asyncio
import weakref
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from vfl.events import Log
from vfl.model.parts import ModelPart
from vfl.model.reasons import Players
from vfl.role.answers import Prediction, UnfitAnswersError
from vfl.serving.guest.partner import AbsentError, Partner
from vfl.serving.messages import Offer
from vfl.serving.table import SUFFIX, DamagedError, Table, model_of

_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_TO_RETRY = 2


class Snapshot:
    """One table from each host, and the scorers for them. A request keeps one to its end."""

    def __init__(
        self,
        part: ModelPart,
        fallback: ModelPart | None,
        prediction: Prediction[Any, Any],
        tables: Mapping[str, Table],
    ) -> None:
        """Without tables, it has only the guest's own model."""
        self.tables = tables
        names: dict[str, list[str]] = {host: [] for host in part.parties[1:]}
        if tables:
            names = {host: table.header.names for host, table in tables.items()}
        self.players = Players(part.party, list(part.columns), names, prediction.is_masked)
        told = {host: table.header.players for host, table in tables.items()}
        self.federated = prediction.scorer(part.model, self.players, told) if tables else None
        for host, table in tables.items():
            if self.federated and not self.federated.takes(host, table.header.width):
                raise UnfitAnswersError(host)
        self.alone = prediction.scorer(fallback.model, self.players, {}) if fallback else None


def choose(offers: Mapping[str, list[Offer]]) -> dict[str, Offer] | None:
    """Each host's best table, among those whose masks cancel."""
    for first in next(iter(offers.values())):
        fitting = {
            host: [each for each in own if each.mask_keys == first.mask_keys]
            for host, own in offers.items()
        }
        if all(fitting.values()):
            return {host: own[0] for host, own in fitting.items()}
    return None


class Snapshots:
    def __init__(
        self,
        part: ModelPart,
        fallback: ModelPart | None,
        prediction: Prediction[Any, Any],
        partners: Mapping[str, Partner],
        folder: Path,
        kept: Container[str],
        timeout: float,
        log: Log,
    ) -> None:
        self._models, self._run, self._kept = (part, fallback, prediction), part.run, kept
        self._partners, self._folder, self._timeout, self._log = partners, folder, timeout, log
        self.current = self._without_tables = Snapshot(*self._models, {})
        # A table stays here, and at its host, until the last request that took it has ended.
        self._open = weakref.WeakValueDictionary[str, Table]()
        self._chosen: dict[str, Offer] | None = None
        self._last_warning = ""

    def in_use(self, host: str) -> list[str]:
        opened = [table.id for table in list(self._open.values()) if table.header.host == host]
        return [*opened, self._chosen[host].table] if self._chosen else opened

    def discard(self, table: Table) -> None:
        """For one with an entry that does not open. Its file is checked, and fetched if damaged."""
        if self._open.get(table.id) is table:
            self._log.warn(f"The table of {table.header.host} has a damaged entry.")
            del self._open[table.id]
        if table in self.current.tables.values():
            self.current = self._without_tables

    async def keep_up(self) -> NoReturn:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            statuses = {host: partner.status for host, partner in self._partners.items()}
            offers = {host: each.offers if each else [] for host, each in statuses.items()}
            self._chosen = chosen = choose(offers)
            used = {table.id for table in self.current.tables.values()}
            if chosen is not None and {offer.table for offer in chosen.values()} != used:
                with suppress(AbsentError):
                    if (problem := await self._switch(chosen)) and problem != self._last_warning:
                        self._log.warn(problem)
                    self._last_warning = problem or ""
                    await asyncio.sleep(_SECONDS_TO_RETRY if problem else 0)

    async def _switch(self, chosen: Mapping[str, Offer]) -> str | None:
        """Returns what kept it from doing so."""
        tables = {}
        for host, offer in chosen.items():
            try:
                tables[host] = self._open[offer.table] = await self._obtain(host, offer)
            except DamagedError:
                self._partners[host].doubted.append(offer.table)
                return f"The table of {host} arrived damaged, and is fetched again."
            except OSError as error:
                return f"Cannot store the table of {host} in {self._folder}: {error.strerror}."
        earlier = self.current.tables
        try:
            self.current = await asyncio.to_thread(Snapshot, *self._models, tables)
        except UnfitAnswersError as error:
            return f"The table of {error.host} does not fit the model. Use parts of the same run."
        self._remove_files_but({table.id for table in tables.values()})
        for host, table in tables.items():
            self._log.note(
                f"It has a table of {table.header.rows:,} rows from {host}, for model {self._run}."
            )
            if host in earlier and 2 * table.header.rows < earlier[host].header.rows:
                self._log.warn(
                    f"The last table of {host} had {earlier[host].header.rows:,} rows. Ask it "
                    "whether its new file is whole."
                )
            if table.header.has_changed:
                self._log.warn(has_changed(host))
        return None

    async def _obtain(self, host: str, offer: Offer) -> Table:
        if (table := self._open.get(offer.table)) is None:
            try:
                table = await asyncio.to_thread(Table, self._folder, offer.table)
            except DamagedError:
                await self._partners[host].fetch(offer, self._timeout)
                table = await asyncio.to_thread(Table, self._folder, offer.table)
        header = table.header
        if (header.run, header.host, header.mask_keys) != (self._run, host, offer.mask_keys):
            raise DamagedError
        return table

    def _remove_files_but(self, in_use: set[str]) -> None:
        for path in self._folder.glob(f"*{SUFFIX}"):
            run = model_of(self._folder, path.stem)
            if path.stem not in in_use and (run == self._run or run not in self._kept):
                path.unlink(missing_ok=True)


def has_changed(host: str) -> str:
    return f"The data of {host} has changed since training, so the scores may be wrong."
