"""A host's aliases."""

import shutil

from tests.stored.jobs import SAMPLES
from tests.vfl.role.test_aliases import aliases

OPENED = [SAMPLES / "format3" / "aliases"]
STORED = {"calls": "usage #1", "texts": "usage #2", "größe": "#1", "age": "#2", "plan": "#3"}


def test_stored_aliases_stay(tmp_path):
    state = shutil.copytree(OPENED[0], tmp_path / "state")
    found = aliases(state, [*sorted(STORED), "new"], disclose={"calls": "usage", "texts": "usage"})
    assert found == STORED | {"new": "#4"}
