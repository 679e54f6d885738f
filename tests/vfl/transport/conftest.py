import pytest

from tests.links import ROLES
from vfl import RunError
from vfl.run.loading import load_job
from vfl.transport.network import Network
from vfl.transport.topology import endpoint_of


@pytest.fixture
def make():
    """Makes networks, and closes them after the test."""
    made = []

    def network(name, tls=None, parties=ROLES, **keys):
        job = load_job({"protocol": "vflwc", "parties": parties, **keys})
        made.append(Network(endpoint_of(job, name), job.agreed(), tls, lambda _: None))
        return made[-1]

    yield network
    for each in made:
        each.abort(RunError("the test is over"))
