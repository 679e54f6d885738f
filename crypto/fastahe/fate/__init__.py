"""Runs FATE 2.2 on a backend of fastahe. It shares no code with FATE.

`python -m fastahe run` swaps the cipher for a whole program, and `install` for one that embeds
FATE. The kinds `paillier` and `ou` are swapped, and their `key_length` is ignored. `mock` stays.

- **Models.** SecureBoost, feature binning and coordinated logistic regression are tested, on FATE's
  local launcher. FATE Flow and its clusters are not. The secret-shared (SSHE) models need
  full-width plaintexts and are refused, as is any FATE but 2.2.
- **Precision.** A number has 50 bits, of which 16 are fractional, so standardise the columns and a
  numeric target. A number that is too large raises `OverflowError`. A tensor, or a column of
  features, that would lose over 1% to rounding raises `ValueError`. The odd tiny entry of an
  element-wise factor only gives a `PrecisionWarning`. In a regression, a host's scores and the
  terms of the loss may round, since they are added to larger ones.
- **Outliers.** A tensor with a value of 16 or more keeps 20 leading bits of its largest value, so
  far smaller ones beside it lose more.
- **Batches.** The regression's loss takes more bits with more rows. Keep `batch_size` under
  100,000.
- **What leaks.** The protocols stay FATE's, without vfl's safeguards. A scale travels in the clear
  beside each tensor. It shows the size of the largest plain factor to a power of two, and whether
  the factors were small whole numbers. A division by the number of rows shows that number. So the
  arbiter learns the batch size, and how large each party's features are.
- **Pickles.** Every pickle of a ciphertext is re-randomised, whatever `obfuscate` says. FATE's
  unpicklers keep their allow-lists, which gain four classes. The secret key's is not among them.
"""

import os
import runpy
import sys
from pathlib import Path

__all__ = ["install"]

_SHIM = Path(__file__).parent / "shim"


def install() -> None:
    """Swaps FATE's cipher, here and in every Python process that this one starts from now on.

    Each party must call it first. `FASTAHE_BACKEND` and `FASTAHE_FRAC_BITS` choose the backend and
    the precision.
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
