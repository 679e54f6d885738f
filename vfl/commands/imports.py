"""Shortens the imports of a command that runs a job, which take most of a small job's time.

Such a command loads its modules once, and then forks its parties. So no module may read a table,
draw a secret or start gRPC as it loads.

Training and prediction load neither pandas nor scikit-learn. Without pandas, Arrow cannot turn a
time with nanoseconds into a Python value, so readers leave such times to Arrow's own functions.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """What is made in here lasts as long as the process, so the collector never looks at it.

    That also saves time at exit, and keeps a fork from copying the pages that it shares.
    """
    gc.disable()
    try:
        _keep_pandas_from_arrow()
        yield
    finally:
        gc.freeze()
        gc.enable()


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _keep_pandas_from_arrow() -> None:
    """Arrow loads pandas at its first conversion, just to ask whether the value is a series.

    If that fails, it asks no more, and loads pandas only for the calls that need it.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
