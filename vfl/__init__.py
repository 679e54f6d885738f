"""Vertical federated learning: one model on columns that several parties hold apart.

A `job` is the path of a job file, or a dict with the same keys. In a dict, a table may also be a
pandas data frame, and paths start at the working directory.
"""

from vfl.api import predict, screen, train
from vfl.errors import Error, InputError, RunError
from vfl.version import VERSION

__version__ = VERSION
__all__ = ["Error", "InputError", "RunError", "predict", "screen", "train"]
