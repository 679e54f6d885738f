"""The engine on a Dask cluster. Scheduling, retries and moving results are all Dask's."""

import secrets
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import Any

import distributed

from fastahe import _travel
from vfl.engine import cluster, spool
from vfl.engine.calls import Packer, Recipe, perform, perform_aside
from vfl.engine.seam import Engine, Held, Plain, T
from vfl.errors import RunError
from vfl.job.schema import Job
from vfl.party.task import Emit
from vfl_datasets.parquet import is_parquet

_LOST = "The Dask scheduler is lost. Start it again, and pass --resume."


class _OnDask(Held[T]):
    """Keeps the spooled files that Dask would need to make the value again."""

    def __init__(self, content: Any, files: frozenset[spool.Spooled]) -> None:
        super().__init__(content)
        self.files = files


def _files(inputs: list[Held[Any]]) -> frozenset[spool.Spooled]:
    return frozenset().union(*(each.files for each in inputs if isinstance(each, _OnDask)))


class DaskEngine(Engine):
    def __init__(self, job: Job, name: str, emit: Emit) -> None:
        spec, party = job.engine_of(name), job.parties[name]
        self._patience, self._closing = job.start_timeout or 10 * job.timeout, threading.Lock()
        with ExitStack() as stack:
            self._spool = spool.Spool(spec.spool)
            stack.callback(self._spool.remove)
            self._client = client = stack.enter_context(
                cluster.own_cluster(spec.workers, party.threads, self._spool.folder)
                if spec.workers
                else cluster.given_cluster(spec, job.timeout, emit)
            )
            if not client.nthreads():
                emit({"note": "Waiting for a Dask worker."})
                cluster.wait_for_workers(client, self._patience)
            cluster.check_versions(client)
            probe = self._spool.write(b"")
            sources = (party.data, party.validation, party.predict)
            shared = "Give the party and its workers this file at the same path."
            cluster.check_sight(
                client,
                {probe.path: "Name a folder that it shares with the party in `engine.spool`."}
                | {path: shared for path in sources if path and is_parquet(path)},
            )
            stack.callback(self._forget_keys)
            self._stack = stack.pop_all()
        self._count_workers()
        emit({"note": f"Dask runs {self.width} tasks at once."})

    def _count_workers(self) -> None:
        self.width = max(1, sum(self._client.nthreads().values()))

    def submit(self, function: Callable[..., T], *arguments: Any) -> Held[T]:
        call = (packer := Packer()).pack(function, arguments)
        # Dask learns how long tasks take by the start of their keys.
        kind = next((each for each in arguments if callable(each)), function).__name__.strip("_")
        try:
            future = self._client.submit(
                perform, call, *packer.futures, key=f"{kind}-{secrets.token_hex(16)}", pure=False
            )
        except (distributed.client.ClosedClientError, CancelledError):
            raise RunError(_LOST) from None
        return _OnDask(future, _files(packer.held))

    def fetch(self, held: Held[T]) -> T:
        future = held.content
        while True:
            try:
                value: T = future.result(timeout=2).value
            except TimeoutError:
                if future.status == "error":
                    raise
                self._look_for_workers()
            except distributed.KilledWorker:
                raise RunError(
                    "One task has ended several Dask workers, most likely for lack of memory. Give "
                    "each of them more."
                ) from None
            except (CancelledError, distributed.comm.CommClosedError):
                raise RunError(_LOST) from None
            else:
                return value

    def _look_for_workers(self) -> None:
        if self._client.status != "running":
            raise RunError(_LOST)
        try:
            cluster.wait_for_workers(self._client, self._patience)
            self._count_workers()
        except OSError:
            raise RunError(_LOST) from None

    def keep(self, value: Plain) -> Held[Plain]:
        file = self._spool.write(value)
        return _OnDask(Recipe(spool.read, (file.path,)), frozenset([file]))

    def defer(self, function: Callable[..., T], *arguments: Any) -> Held[T]:
        inputs = [each for each in arguments if isinstance(each, Held)]
        return _OnDask(Recipe(function, arguments), _files(inputs))

    def everywhere(self, function: Callable[..., object], *arguments: Any) -> None:
        # A worker that is lost or fails here does the same later, within its first task.
        self._client.run(perform_aside, Packer().pack(function, arguments), on_error="ignore")

    def _forget_keys(self) -> None:
        _travel.forget_keys()
        with suppress(Exception):
            self._client.run(_travel.forget_keys, on_error="ignore", callback_timeout=2)

    def close(self) -> None:
        with self._closing, suppress(OSError):
            self._stack.close()
