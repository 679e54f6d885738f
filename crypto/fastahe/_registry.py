"""Backends by name: ours, and those of the entry-point group `fastahe.backends`."""

import importlib
from functools import cache
from typing import Any

from fastahe._backends.base import Backend
from fastahe._errors import UsageError, suggest

_BUILT_IN = {
    "elgamal": ("elgamal", "ElGamal"),
    "paillier": ("paillier", "Paillier"),
    "phe": ("stock_phe", "StockPhe"),
    "elgamal-bsgs": ("textbook_elgamal", "TextbookElGamal"),
    "plain": ("plain", "Plain"),
    "twisted-elgamal": ("twisted_elgamal", "TwistedElGamal"),
    "ou": ("okamoto_uchiyama", "OkamotoUchiyama"),
}
# With those that are not for users. A plugin cannot replace any of them.
_OURS = _BUILT_IN | {"rehearsal": ("rehearsal", "Rehearsal")}


@cache
def _plugins() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {
        each.name: each for each in entry_points(group="fastahe.backends") if each.name not in _OURS
    }


def backends() -> list[str]:
    """The names that `generate_keys` takes."""
    return [*_BUILT_IN, *sorted(_plugins())]


def is_known(name: str) -> bool:
    return name in _OURS or name in _plugins()


def find(name: str) -> type[Backend]:
    """Imports the backend on first use."""
    if not isinstance(name, str) or not is_known(name):
        raise UsageError(f"There is no backend {name!r}. {suggest(str(name), backends())}")
    try:
        if name in _OURS:
            module, attribute = _OURS[name]
            found = getattr(importlib.import_module(f"fastahe._backends.{module}"), attribute)
        else:
            found = _plugins()[name].load()
    except ModuleNotFoundError as error:
        raise UsageError(
            f"The backend {name!r} needs another package. Run: pip install {error.name}"
        ) from None
    if isinstance(found, type) and issubclass(found, Backend) and found.name == name:
        return found
    raise UsageError(f"The plugin {name!r} is no fastahe.plugin.Backend of that name. Update it.")
