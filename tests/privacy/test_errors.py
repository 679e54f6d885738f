"""A party that fails tells its peers so, and keeps the details to its own log."""

import pytest

import vfl
from tests.jobs import customers, split_job
from tests.running import run
from vfl.transport.frames import Frame

PRIVATE = "customer-4711"


@pytest.fixture
def last_words(monkeypatch):
    """The bodies of the frames that end a run."""
    bodies, wrap = [], Frame.wrap

    def watched(kind, *body):
        if kind is Frame.ABORT:
            bodies.append(b"".join(body).decode())
        return wrap(kind, *body)

    monkeypatch.setattr(Frame, "wrap", watched)
    return bodies


def test_a_fault_in_the_data_is_quoted_only_to_its_owner(tmp_path, last_words):
    job = split_job(customers(100), "vflwc")
    job["parties"]["host1"]["data"].loc[[3, 4], "id"] = PRIVATE
    with pytest.raises(vfl.InputError, match=PRIVATE):
        run(job, tmp_path)
    assert "host1 stopped" in str(last_words)
    assert PRIVATE not in str(last_words)


@pytest.mark.parametrize(
    "cause", [KeyError(PRIVATE), OSError(13, "Permission denied", PRIVATE)], ids=["bug", "file"]
)
def test_an_unforeseen_error_is_quoted_only_to_its_owner(tmp_path, last_words, cause):
    def fail(name, event):
        if name == "host1" and event.get("phase") == "align":
            raise cause

    with pytest.raises(vfl.RunError, match=PRIVATE):
        run(split_job(customers(100), "vflwc"), tmp_path, watch=fail)
    assert "host1 stopped" in str(last_words)
    assert PRIVATE not in str(last_words)
