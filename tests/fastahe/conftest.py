import pytest


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    """Unlike parties, the library is tested on several."""
    monkeypatch.setenv("FASTAHE_THREADS", "2")
