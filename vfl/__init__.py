"""Vertical federated learning: one model on columns that several parties hold apart.

The names in `__all__` are public. All else is internal and may change.
"""

from vfl.api import predict, train
from vfl.errors import Error, InputError, RunError

__version__ = "0.1.0"
__all__ = ["Error", "InputError", "RunError", "predict", "train"]
