"""The engine on a Dask cluster. Scheduling, retries and moving results are all Dask's."""

import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import distributed

from fastahe import workers
from vfl.engine import cluster, spool
from vfl.engine.admission import require_private
from vfl.engine.base import Engine, Held, Plain, T
from vfl.engine.calls import Packer, Recipe, perform, perform_aside
from vfl.errors import RunError
from vfl.events import Log
from vfl.job.schema import Job
from vfl_datasets.parquet import is_parquet

# How often a party that waits for a result makes sure that the cluster can still give it.
_LOOK_SECONDS = 2


def _start_transfer(future: Any) -> Future[Any]:
    """Dask's own timeout would cancel a transfer in progress, so a thread waits without one."""
    transfer = Future[Any]()

    def wait_for_it() -> None:
        try:
            transfer.set_result(future.result())
        except BaseException as error:
            transfer.set_exception(error)

    threading.Thread(target=wait_for_it, daemon=True).start()
    return transfer


class _OnDask(Held[T]):
    """Keeps the spooled files that Dask would need to make the value again."""

    def __init__(self, content: Any, files: frozenset[spool.Spooled]) -> None:
        super().__init__(content)
        self.files = files


def _files(inputs: list[Held[Any]]) -> frozenset[spool.Spooled]:
    return frozenset().union(*(each.files for each in inputs if isinstance(each, _OnDask)))


class DaskEngine(Engine):
    def __init__(self, job: Job, name: str) -> None:
        self._job, self._name = job, name
        self._stack, self._closing, self._closed = ExitStack(), threading.Lock(), False

    def start(self, log: Log) -> None:
        spec, party = self._job.engine_of(self._name), self._job.parties[self._name]
        with self._closing:
            if self._closed:
                raise RunError("The run is over.")
            self._log = log
            self._spool = spool.Spool(spec.spool, is_for_others=spec.workers is None)
            self._stack.callback(self._spool.remove)
        self._client = self._stack.enter_context(
            cluster.own_cluster(spec.workers, party.threads, self._spool.folder)
            if spec.workers
            else cluster.given_cluster(spec, self._job.timeout)
        )
        probe = self._spool.write(b"")
        needed = {probe.path: "Name a folder that it shares with the party in `engine.spool`."}
        for path in (party.data, party.validation, party.predict):
            if isinstance(path, Path) and is_parquet(path):
                needed[path] = "Give the party and its workers this file at the same path."
        self._look_for_workers()
        with self._minding_the_scheduler():
            cluster.check_versions(self._client)
            cluster.check_sight(self._client, needed)
        self._stack.callback(self._forget_keys)
        log.note(f"Dask runs {self.width} tasks at once.")

    @contextmanager
    def _minding_the_scheduler(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # What a closed client raises depends on the version of Dask.
            cut_off = isinstance(error, CancelledError | distributed.comm.CommClosedError)
            if cut_off or self._client.status != "running":
                raise RunError(
                    "The Dask scheduler is lost. Start it again, and pass --resume."
                ) from None
            raise

    def _look_for_workers(self) -> None:
        with self._minding_the_scheduler():
            if self._client.status != "running":
                raise CancelledError
            cluster.wait_for_workers(self._client, self._job.patience, self._log)
            threads = self._client.nthreads()
        # A scheduler on loopback may listen elsewhere too.
        for address in threads:
            require_private(self._job.engine_of(self._name), "worker", address)
        self.width = max(1, sum(threads.values()))

    def submit(self, function: Callable[..., T], *arguments: Any) -> Held[T]:
        call = (packer := Packer()).pack(function, arguments)
        # Dask learns how long tasks take by the start of their keys.
        kind = next((each for each in arguments if callable(each)), function).__name__.strip("_")
        key = f"{kind}-{secrets.token_hex(16)}"
        with self._minding_the_scheduler():
            future = self._client.submit(perform, call, *packer.futures, key=key, pure=False)
        return _OnDask(future, _files(packer.held))

    def fetch(self, held: Held[T]) -> T:
        transfer, paused = _start_transfer(held.content), dict[str, float]()
        while not wait([transfer], _LOOK_SECONDS).done:
            self._look_for_workers()
            with self._minding_the_scheduler():
                paused = cluster.require_no_stall(self._client, self._job.patience, paused)
        try:
            with self._minding_the_scheduler():
                value: T = transfer.result().value
        except distributed.KilledWorker:
            raise RunError(
                "One task has ended several Dask workers, most likely for lack of memory. Give "
                "each of them more."
            ) from None
        return value

    def keep(self, value: Plain) -> Held[Plain]:
        file = self._spool.write(value)
        return _OnDask(Recipe(spool.read, (file.path,)), frozenset([file]))

    def defer(self, function: Callable[..., T], *arguments: Any) -> Held[T]:
        inputs = [each for each in arguments if isinstance(each, Held)]
        return _OnDask(Recipe(function, arguments), _files(inputs))

    def everywhere(self, function: Callable[..., object], *arguments: Any) -> None:
        # A worker that is lost or fails here does the same later, within its first task.
        with self._minding_the_scheduler():
            self._client.run(perform_aside, Packer().pack(function, arguments), on_error="ignore")

    def _forget_keys(self) -> None:
        workers.forget_keys()
        with suppress(Exception):
            self._client.run(workers.forget_keys, on_error="ignore", callback_timeout=2)

    def close(self) -> None:
        with self._closing, suppress(OSError):
            self._closed = True
            self._stack.close()
