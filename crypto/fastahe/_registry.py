"""Backends by name. Each is imported on first use."""

import importlib

from fastahe._backends.base import Backend
from fastahe._errors import UsageError, suggest

_BUILT_IN = {
    "elgamal": ("elgamal", "ElGamal"),
    "paillier": ("paillier", "Paillier"),
    "phe": ("stock_phe", "StockPhe"),
    "elgamal-bsgs": ("textbook_elgamal", "TextbookElGamal"),
    "plain": ("plain", "Plain"),
}


# Not for users.
_INTERNAL = {"rehearsal": ("rehearsal", "Rehearsal")}


def is_known(name: str) -> bool:
    return name in backends() or name in _INTERNAL


def backends() -> list[str]:
    """The names that `generate_keys` takes."""
    return list(_BUILT_IN)


def find(name: str) -> type[Backend]:
    if not is_known(name):
        raise UsageError(f"There is no backend {name!r}. {suggest(str(name), backends())}")
    module, attribute = (_BUILT_IN | _INTERNAL)[name]
    try:
        found: type[Backend] = getattr(
            importlib.import_module(f"fastahe._backends.{module}"), attribute
        )
    except ModuleNotFoundError as error:
        raise UsageError(
            f"The backend {name!r} needs another package. Run: pip install {error.name}"
        ) from None
    return found
