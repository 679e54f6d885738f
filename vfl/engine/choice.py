"""The engine that a job gives a party."""

import importlib.util

from vfl.engine.base import Engine
from vfl.engine.local import LocalEngine
from vfl.errors import InputError, how_to_install
from vfl.job.schema import Job


def choose_engine(job: Job, name: str) -> Engine:
    if job.engine_of(name).name == "local":
        return LocalEngine()
    if importlib.util.find_spec("distributed") is None:
        raise InputError(f"The engine dask needs an extra. {how_to_install('dask')}")
    from vfl.engine.on_dask import DaskEngine

    return DaskEngine(job, name)
