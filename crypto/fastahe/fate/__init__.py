"""Runs FATE 2.2 on a backend of fastahe. It shares no code with FATE."""

import os
import runpy
import sys
from pathlib import Path

__all__ = ["install"]

_SHIM = Path(__file__).parent / "shim"


def install() -> None:
    """Swaps FATE's cipher, here and in every Python process that this one starts from now on.

    Each party must call it. FASTAHE_BACKEND and FASTAHE_FRAC_BITS choose what they do for
    `fastahe.phe`.
    """
    from fastahe.fate._patch import patch, patch_regressions

    patch()
    if glm := sys.modules.get("fate.ml.glm"):
        patch_regressions(glm)
    _install_on_import()


def _install_on_import() -> None:
    """For a program that may never import FATE, which takes seconds."""
    folders = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    if str(_SHIM) not in folders:
        os.environ["PYTHONPATH"] = os.pathsep.join([str(_SHIM), *folders])
        runpy.run_path(str(_SHIM / "sitecustomize.py"))
