"""Tasks and their results on the way through a Dask cluster, which is within one party's walls."""

import asyncio
import io
import pickle
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from dask.sizeof import sizeof

from fastahe import EncryptedArray, InsecureWarning, workers
from vfl.engine.base import Held
from vfl.errors import InputError
from vfl.version import VERSION


class Recipe(NamedTuple):
    """The content of a deferred value. It is made as each call that holds it is unpickled."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Result:
    """Dask moves and spills it by pickling, which must not export the ciphertexts in it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        workers.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(self.value)
        return _load_result, (file.getvalue(),)

    def __sizeof__(self) -> int:
        if isinstance(self.value, EncryptedArray):
            return workers.memory_size(self.value)
        return int(sizeof(self.value))


def _load_result(data: bytes) -> Result:
    return Result(pickle.loads(data))


class Call:
    """Opaque, so that Dask neither looks for keys in it nor logs the secrets that it may hold."""

    def __init__(self, data: bytes) -> None:
        self.version, self.data = VERSION, data


class Packer(workers.Pickler):
    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, pickle.HIGHEST_PROTOCOL)
        # Every held value in the call, and the futures among them.
        self.held: list[Held[Any]] = []
        self.futures: list[Any] = []

    def pack(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Call:
        self.dump((function, arguments))
        return Call(self._file.getvalue())

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, Held):
            return None
        self.held.append(value)
        if isinstance(value.content, Recipe):
            return None
        self.futures.append(value.content)
        return len(self.futures) - 1

    def reducer_override(self, value: Any) -> Any:
        return tuple(value.content) if isinstance(value, Held) else super().reducer_override(value)


class _Unpacker(pickle.Unpickler):
    def __init__(self, call: Call, results: tuple[Result, ...]) -> None:
        super().__init__(io.BytesIO(call.data))
        self._results = results

    def persistent_load(self, index: int) -> Any:
        return self._results[index].value


def perform(call: Call, *results: Result) -> Result:
    if call.version != VERSION:
        raise InputError(
            f"A worker that joined during the run has vfl {VERSION}, and the party has "
            f"{call.version}. Install the same version on it."
        )
    # The key's holder reports a weak key, once for all.
    warnings.filterwarnings("ignore", category=InsecureWarning)
    function, arguments = _Unpacker(call, results).load()
    return Result(function(*arguments))


async def perform_aside(call: Call) -> None:
    """Outside a task, on a thread, so that the worker goes on answering its scheduler."""
    await asyncio.to_thread(perform, call)
