"""Starts or reaches a party's Dask cluster, and checks that it can do the work."""

import asyncio
import logging
import os
import pkgutil
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.config
import distributed
import distributed.system

from fastahe.workers import threads
from vfl.engine.admission import require_private
from vfl.errors import InputError, RunError
from vfl.events import Log
from vfl.job.schema import EngineSpec
from vfl.version import VERSION

_LOOPBACK = "127.0.0.1"
# About what Python and the modules of one take.
_IDLE_WORKER_BYTES = 200 << 20
_SETTINGS = {
    # Dask's servers open a port for HTTP even without a dashboard. Without routes it is mute.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Under Dask's own setting, the C library maps and faults in each of a task's buffers anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 16 << 20,
}
# Before Python 3.11, these are two classes.
_TIMEOUTS = (TimeoutError, asyncio.TimeoutError)
_CURE = "Install the same versions of Python, vfl and Dask throughout the cluster."


@contextmanager
def own_cluster(workers: int, each: int | None, scratch: Path) -> Iterator[Any]:
    """A worker runs whatever it is sent, so only holders of a throwaway key may talk to it."""
    if workers > (most := distributed.system.MEMORY_LIMIT // _IDLE_WORKER_BYTES):
        raise InputError(f"The memory here holds at most {most} workers. Lower `engine.workers`.")
    with dask.config.set(_SETTINGS | {"temporary-directory": str(scratch)}):
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            env={"FASTAHE_THREADS": str(each or max(1, threads() // workers))},
            host=_LOOPBACK,
            protocol="tls",
            security=distributed.Security.temporary(),
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
        )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@contextmanager
def given_cluster(spec: EngineSpec, patience: float) -> Iterator[Any]:
    address = spec.url
    assert address is not None
    require_private(spec, "scheduler", address)
    security = None
    if spec.tls is not None:
        files = {
            "tls_ca_file": spec.tls.ca,
            "tls_client_cert": spec.tls.cert,
            "tls_client_key": spec.tls.key,
        }
        for path in files.values():
            if not os.access(path, os.R_OK):
                raise InputError(f"Cannot read {path}, which `engine.tls` names. Check the path.")
        security = distributed.Security(
            require_encryption=True, **{key: str(path) for key, path in files.items()}
        )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
            client = distributed.Client(
                address, timeout=patience, security=security, set_as_default=False
            )
    except (*_TIMEOUTS, OSError, RuntimeError, TypeError, AssertionError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error.__cause__ or error}). Start it, or "
            "check `engine.address` and `engine.tls`."
        ) from None
    with client:
        yield client


def wait_for_workers(client: Any, patience: float, log: Log) -> None:
    try:
        if not client.nthreads():
            log.note("Waiting for a Dask worker.")
        client.wait_for_workers(1, timeout=patience)
    except _TIMEOUTS:
        raise RunError(
            f"The Dask scheduler has had no worker for {patience:g} s, or only ones that have "
            "paused for lack of memory. Start some, give them more, or raise `start_timeout`."
        ) from None


def _paused_with_tasks(dask_scheduler: Any) -> list[str]:
    workers = dask_scheduler.workers.values()
    return [each.address for each in workers if each.status.name == "paused" and each.processing]


def require_no_stall(client: Any, patience: float, since: dict[str, float]) -> dict[str, float]:
    """Dask leaves a paused worker its tasks, even if it never frees the memory to go on.

    `since` has the time from which each such worker was seen. The result takes its place.
    """
    now = time.monotonic()
    since = {each: since.get(each, now) for each in client.run_on_scheduler(_paused_with_tasks)}
    for address, start in since.items():
        if now - start > patience:
            raise RunError(
                f"The Dask worker {address} has paused for {patience:g} s for lack of memory, and "
                "holds up its tasks. Give the workers more, and pass --resume."
            )
    return since


def _ask_workers(client: Any, *call: Any) -> dict[str, Any]:
    """Their answers or errors, without those of workers that are lost meanwhile."""
    return {
        f"The Dask worker {address}": answer
        for address, answer in client.run(*call, on_error="return").items()
        if not isinstance(answer, OSError)
    }


def check_versions(client: Any) -> None:
    """Asks through the standard library alone, which is all that is sure to be there."""
    ours = {
        "vfl:__version__": VERSION,
        "sys:version_info.minor": sys.version_info.minor,
        "distributed:__version__": distributed.__version__,
    }
    for name, expected in ours.items():
        found = _ask_workers(client, pkgutil.resolve_name, name)
        try:
            found["The Dask scheduler"] = client.run_on_scheduler(pkgutil.resolve_name, name)
        except (ImportError, AttributeError) as error:
            found["The Dask scheduler"] = error
        package = name.partition(":")[0]
        label = "Python 3." if package == "sys" else f"{package} "
        for server, answer in found.items():
            if isinstance(answer, BaseException):
                raise InputError(f"{server} cannot import {package}: {answer}. {_CURE}")
            if answer != expected:
                raise InputError(
                    f"{server} has {label}{answer}, and the party has {label}{expected}. {_CURE}"
                )


def check_sight(client: Any, paths: dict[Path, str]) -> None:
    """`paths` come with the cure for a worker that cannot read them."""
    for path, cure in paths.items():
        for worker, sees in _ask_workers(client, os.access, str(path), os.R_OK).items():
            if not sees:
                raise InputError(f"{worker} cannot read {path}. {cure}")
