"""`max_lookups`: one count for each guest, whatever the model and the command."""

from collections.abc import Iterable
from pathlib import Path

from vfl.errors import InputError, RefusalError
from vfl.events import Log
from vfl.job.schema import Job
from vfl.ledger.chain import Ledger, today
from vfl.ledger.lines import Facts
from vfl.ledger.recording import Recording
from vfl.model.parts import ModelPart, find_part
from vfl.storage import checksum
from vfl.terms.limits import Limits
from vfl.terms.tally import Tally, still_to_count

_BESIDE_TABLES = "lookups.json"


def serving_folder(name: str, model: Path, out: Path | None = None) -> Path:
    """Where a party keeps its tables. By default it lies beside its part."""
    return (find_part(model, name).parent if out is None else out / name) / "serving"


def tally_beside_tables(folder: Path) -> Tally:
    """For a host whose guest runs on its machine. It writes it before any other file there."""
    path, cure = folder / _BESIDE_TABLES, "remove its whole folder to count today's lookups from 0"
    if not path.exists() and any(folder.glob("[!.]*")):
        raise InputError(f"{path} is missing. Restore it, or {cure}.")
    return Tally(path, cure)


def begin_tally_beside_tables(folder: Path) -> None:
    """For a host that runs alone, so that all parties can later share its tables on one machine."""
    if not (path := folder / _BESIDE_TABLES).exists():
        Tally(path)


def _path_in(ledger: Ledger, guest: str) -> Path:
    return ledger.folder / "lookups" / f"{guest}.json"


def _may_have_counted_today(ledger: Ledger, guest: str) -> bool:
    """A service writes no line at midnight, so any entry that was open today may have."""
    day, lines = today(), ledger.lines
    own = {line.entry for line in lines if line.guest == guest}
    counting = {line.entry for line in lines if line.lookups is not None}
    over = {line.entry for line in lines if line.outcome and not line.time.startswith(day)}
    return bool((own & counting) - over)


def _carry_over(tally: Tally, earlier: Path, beside: Path) -> None:
    """The earlier count may be read-only, so another one says how much of it has been taken."""
    if lookups := still_to_count(earlier):
        name = checksum({"path": str(earlier.resolve())})[:16]
        taken = Tally(beside.with_name(f"{beside.stem}.from-{name}.json"))
        if (more := lookups - taken.today) > 0:
            for each in (tally, taken):
                each.add(more)
                each.sync()


def _cure(ledger: Ledger) -> str:
    return f"wait until 00:00 UTC. To start anew sooner, move all of {ledger.folder} away"


def _require_count(ledger: Ledger, guest: str) -> None:
    if not (path := _path_in(ledger, guest)).exists() and _may_have_counted_today(ledger, guest):
        raise RefusalError(
            f"{path} is missing. Restore it, or {_cure(ledger)}.",
            public="it refuses to answer, since its count for `max_lookups` is missing.",
        )


def _tally_in(ledger: Ledger, guest: str) -> Tally:
    return Tally(_path_in(ledger, guest), f"remove it and {_cure(ledger)}")


def lookups_of_today(ledger: Ledger, guest: str) -> int:
    """It raises where a run would, and begins no count."""
    _require_count(ledger, guest)
    return _tally_in(ledger, guest).today if _path_in(ledger, guest).exists() else 0


def tally_beside_ledger(ledger: Ledger, guest: str, folders: Iterable[Path]) -> Tally:
    """For a host that runs alone. An entry that counts in it must have `lookups`.

    `folders` are those in which the host may have counted beside its tables.
    """
    with ledger.held():
        _require_count(ledger, guest)
        tally = _tally_in(ledger, guest)
        for folder in folders:
            _carry_over(tally, folder / _BESIDE_TABLES, _path_in(ledger, guest))
        return tally


def budget_of(job: Job, name: str, part: ModelPart, is_alone: bool) -> int | None:
    """On one machine only a budget that is written holds."""
    host = job.parties[name]
    return Limits(host).max_lookups(part.customers or 0) if is_alone else host.max_lookups


class BatchBudget:
    """In `vfl predict`. Each method raises if the ids, with their places, are too many."""

    def __init__(
        self, job: Job, name: str, log: Log, part: ModelPart, model: Path, entry: Recording | None
    ) -> None:
        self._job, self._name, self._log, self._model, self._entry = job, name, log, model, entry
        self._budget = budget_of(job, name, part, is_alone=entry is not None)

    def _allowed(self, ids: int, places: int) -> int:
        """The default is a number of customers, so one batch of all of them must fit."""
        assert self._budget is not None
        is_written = self._job.parties[self._name].max_lookups is not None
        return self._budget if is_written else self._budget + places - ids

    def admit(self, ids: int, places: int) -> None:
        """It counts nothing yet, so a batch that another host refuses costs nothing here."""
        if self._entry is not None:
            self._entry.add(Facts(asked=ids))
        if self._budget is not None and (spent := self._open().today) + places > self._allowed(
            ids, places
        ):
            raise self._refusal(ids, places, self._budget - spent)

    def spend(self, ids: int, places: int) -> None:
        if self._budget is None:
            return
        tally = self._open()
        if not tally.add(places, self._allowed(ids, places)):
            raise self._refusal(ids, places, self._budget - tally.today)
        tally.sync()
        if self._entry is not None:
            self._entry.add(Facts(guest=self._job.guest, lookups=places))
        self._log.note(
            f"The batch counts as {places:,} lookups. That makes {tally.today:,} today, and "
            f"`max_lookups` is {self._budget:,}."
        )

    def _open(self) -> Tally:
        folder = serving_folder(self._name, self._model)
        if self._entry is not None:
            return tally_beside_ledger(self._entry.ledger, self._job.guest, [folder])
        try:
            return tally_beside_tables(folder)
        except OSError as error:
            raise InputError(
                f"Cannot count lookups in {folder}: {error.strerror}. `max_lookups` needs that "
                "folder."
            ) from None

    def _refusal(self, ids: int, places: int, left: int) -> RefusalError:
        """All parties hear it, and no host is to learn another's count."""
        name, is_only = self._name, len(self._job.hosts) == 1
        return RefusalError(
            f"{name} refuses. A batch of {ids:,} counts as {places:,} lookups, and the "
            f"`max_lookups` of {name} leave {f'{max(0, left):,}' if is_only else 'fewer'} today. "
            f"Score fewer rows, wait until 00:00 UTC, or ask {name} for a larger budget."
        )
