"""Each test file here lists the samples that it opens under `OPENED`."""

from importlib import import_module
from pathlib import Path

from tests.stored.jobs import SAMPLES


def test_every_sample_has_a_test_and_none_is_lost():
    here = Path(__file__)
    names = [path.stem for path in here.parent.glob("test_*.py") if path != here]
    opened = {path for name in names for path in import_module(f"tests.stored.{name}").OPENED}
    files = [path for path in SAMPLES.rglob("*") if path.is_file()]
    assert [path for path in files if opened.isdisjoint([path, *path.parents])] == []
    assert [path for path in opened if not path.exists()] == []
