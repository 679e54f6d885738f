"""Backends by name: ours, and those of the entry-point group `fastahe.backends`."""

import importlib
from functools import cache
from typing import Any

from fastahe._core.backend import Backend
from fastahe._errors import UsageError, suggest

# Module and class. A plugin cannot replace any of these.
_BUILT_IN = {
    "elgamal": ("curve.elgamal", "ElGamal"),
    "paillier": ("residue.paillier", "Paillier"),
    "phe": ("residue.stock_phe", "StockPhe"),
    "elgamal-bsgs": ("curve.textbook_elgamal", "TextbookElGamal"),
    "plain": ("plain", "Plain"),
    "twisted-elgamal": ("curve.twisted_elgamal", "TwistedElGamal"),
    "ou": ("subgroup.okamoto_uchiyama", "OkamotoUchiyama"),
    "bfv": ("lattice.bfv", "Bfv"),
    "cl": ("subgroup.castagnos_laguillaumie", "CastagnosLaguillaumie"),
    "bcp": ("subgroup.bresson", "Bcp"),
    "joye-libert": ("subgroup.joye_libert", "JoyeLibert"),
    "dgk": ("subgroup.dgk", "Dgk"),
    "opt-paillier": ("subgroup.opt_paillier", "OptPaillier"),
    "bgn": ("subgroup.bgn", "Bgn"),
}
_registered: dict[str, type[Backend]] = {}


@cache
def _plugins() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {
        each.name: each
        for each in entry_points(group="fastahe.backends")
        if each.name not in _BUILT_IN
    }


def backends() -> list[str]:
    """The names that `generate_keys` takes."""
    return [*_BUILT_IN, *sorted(_plugins())]


def register(backend: type[Backend]) -> None:
    """Adds a backend of vfl's own to this process alone. `backends` does not list it."""
    _registered[backend.name] = backend


def is_plugin(name: str) -> bool:
    return name not in _BUILT_IN and name not in _registered


def is_known(name: str) -> bool:
    return name in _BUILT_IN or name in _registered or name in _plugins()


def require_general(name: str, max_bits: int, user: str) -> None:
    """For a drop-in, which indexes arrays and has a range of its own."""
    kind = find(name)
    if kind.why_no_training:
        raise UsageError(
            f"{user} cannot run on the backend {name!r}, because {kind.why_no_training}. "
            "Use 'elgamal'."
        )
    if not (kind.indexes and kind.multiplies_elements and kind.plaintext_bits >= max_bits):
        raise UsageError(
            f"{user} needs indexing, element-wise products and {max_bits} bits, which the backend "
            f"{name!r} does not all have. Use 'elgamal'."
        )


def find(name: str) -> type[Backend]:
    """Imports the backend on first use."""
    if not isinstance(name, str) or not is_known(name):
        raise UsageError(f"There is no backend {name!r}. {suggest(str(name), backends())}")
    try:
        if name in _BUILT_IN:
            module, attribute = _BUILT_IN[name]
            found = getattr(importlib.import_module(f"fastahe._backends.{module}"), attribute)
        elif name in _registered:
            found = _registered[name]
        else:
            found = _plugins()[name].load()
    except ModuleNotFoundError as error:
        # Any other module's name may be a stranger's on PyPI.
        cure = (
            f"Run: pip install {error.name}"
            if error.name in ("coincurve", "phe")
            else "Install the backend's own package again, with its dependencies."
        )
        raise UsageError(f"The backend {name!r} needs the module {error.name}. {cure}") from None
    if isinstance(found, type) and issubclass(found, Backend) and found.name == name:
        return found
    raise UsageError(f"The plugin {name!r} is no fastahe.plugin.Backend of that name. Update it.")
