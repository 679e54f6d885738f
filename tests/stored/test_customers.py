"""The list of customers that trained a model."""

from tests.stored.jobs import SAMPLES
from vfl.model.customers import read_customers

OPENED = [SAMPLES / "format3" / "customers"]


def test_a_stored_list_opens():
    assert read_customers(OPENED[0], "0123abcd").to_pylist() == ["007", "7", "Zoë"]
