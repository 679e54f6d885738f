"""Marks for single cases of a test. A tuple is one case of several parameters."""

import pytest


def _marked(mark, cases):
    rows = (each if isinstance(each, tuple) else (each,) for each in cases)
    return [pytest.param(*row, marks=mark) for row in rows]


def slow(*cases):
    """Only `scripts/test --all` runs them."""
    return _marked(pytest.mark.full, cases)


def long(*cases):
    """Only `scripts/verify` runs them."""
    return _marked(pytest.mark.long, cases)
