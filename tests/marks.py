import pytest


def slow(*values):
    """Parameters that only `scripts/test --all` runs."""
    return [pytest.param(each, marks=pytest.mark.full) for each in values]


def long(*values):
    """Parameters that only `scripts/verify` runs. A tuple is one case of several parameters."""
    cases = (each if isinstance(each, tuple) else (each,) for each in values)
    return [pytest.param(*case, marks=pytest.mark.long) for case in cases]
