"""Vertical federated learning: one model on columns that several parties hold apart.

The names in `__all__` are public. All else is internal and may change.
"""

from vfl.api import predict, screen, train
from vfl.errors import Error, InputError, RunError
from vfl.version import VERSION

__version__ = VERSION
__all__ = ["Error", "InputError", "RunError", "predict", "screen", "train"]
