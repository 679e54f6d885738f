"""FATE does not tell its cipher which model it serves, but the call stack does."""

import inspect


def called_from(package: str) -> bool:
    callers = (each.frame.f_globals.get("__name__", "") for each in inspect.stack(0))
    return any(name.startswith(package) for name in callers)
