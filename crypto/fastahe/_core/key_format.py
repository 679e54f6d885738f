"""A key's bytes, and the options with which its backend makes or loads it."""

import inspect
from collections.abc import Callable
from typing import Any

from fastahe._core import registry
from fastahe._core.backend import Backend
from fastahe._core.scheme import Scheme
from fastahe._core.wire import Kind, Reader, sized, wrap
from fastahe._errors import FormatError, UsageError, suggest

MAX_BITS = range(2, 65)


def _option_names(function: Callable[..., object]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]


def loading_options(backend: str, options: dict[str, Any]) -> dict[str, Any]:
    """Those of `generate_keys` that a loaded key takes too."""
    known = _option_names(registry.find(backend).load)
    return {name: value for name, value in options.items() if name in known}


def check_options(backend: str, function: Callable[..., object], options: dict[str, Any]) -> None:
    known = _option_names(function)
    for name in options:
        if name not in known:
            hint = suggest(name, ["max_bits", *known])
            raise UsageError(f"The backend {backend!r} has no option {name!r}. {hint}")


def describe_key(backend: Backend) -> bytes:
    return sized(backend.name.encode()) + bytes([backend.max_bits]) + sized(backend.dump())


def read_backend(reader: Reader, wanted: str | None, options: dict[str, Any]) -> Backend:
    name = reader.sized().decode(errors="replace")
    max_bits, public = reader.take(1)[0], reader.sized()
    if max_bits not in MAX_BITS:
        raise reader.damaged()
    if not registry.is_known(name):
        raise FormatError(f"The key needs the backend {name[:40]!r}. Install it first.")
    kind = registry.find(wanted or name)
    if kind.wire_name != registry.find(name).wire_name:
        raise UsageError(f"A key of {name!r} cannot be used on {wanted!r}.")
    if max_bits > kind.plaintext_bits:
        raise reader.damaged()
    check_options(kind.name, kind.load, options)
    return kind.load(max_bits, public, **options)


def dump_public(scheme: Scheme) -> bytes:
    return wrap(Kind.PUBLIC_KEY, describe_key(scheme.backend))


def load_public(data: bytes, backend: str | None, options: dict[str, Any]) -> Scheme:
    reader = Reader(Kind.PUBLIC_KEY, data)
    loaded = read_backend(reader, backend, options)
    reader.rest(0)
    return Scheme(loaded, options)
