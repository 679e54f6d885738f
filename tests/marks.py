import pytest


def slow(*values):
    """Parameters that only `scripts/test --all` runs."""
    return [pytest.param(each, marks=pytest.mark.full) for each in values]
