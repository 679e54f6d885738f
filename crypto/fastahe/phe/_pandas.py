"""Lets pandas take the mean of a column of encrypted numbers.

pandas sums such a column, but then insists on making a float of the sum. It has no hook for that,
and a number that passed for a float would be misread elsewhere. So its check is wrapped, in a way
that changes nothing for other values. If a later pandas lacks the check, nothing is wrapped.
"""

import sys
from typing import Any

import numpy as np

_admitted = False


def admit(kind: type) -> None:
    """Does nothing until the program has imported pandas."""
    global _admitted
    if _admitted or "pandas.core.nanops" not in sys.modules:
        return
    module: Any = sys.modules["pandas.core.nanops"]
    if (check := getattr(module, "_ensure_numeric", None)) is None:
        return

    def ensure_numeric(total: Any) -> Any:
        several = isinstance(total, np.ndarray) and total.dtype == object
        sums = total.flat if several else [total]
        return total if any(isinstance(each, kind) for each in sums) else check(total)

    module._ensure_numeric, _admitted = ensure_numeric, True
