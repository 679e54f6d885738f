"""Which kind of model is at work. FATE does not tell its cipher, so the patch sets this."""

from contextvars import ContextVar
from enum import Enum, auto


class Model(Enum):
    SECRET_SHARED = auto()
    REGRESSION = auto()
    REGRESSION_HOST = auto()
    OTHER = auto()


MODEL = ContextVar("MODEL", default=Model.OTHER)
