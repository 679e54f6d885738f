"""A job is held against what its backend declares, before anything starts."""

from types import SimpleNamespace

import pytest

import fastahe
import fastahe.phe
from fastahe._backends.plain import Plain, PlainCipher
from fastahe._core import registry
from fastahe.plugin import Cipher
from tests.jobs import customers, split_job
from tests.running import run
from vfl import InputError
from vfl.run.loading import load_job


class CipherThatCannotOpen(PlainCipher):
    blind, open, unblind = Cipher.blind, Cipher.open, Cipher.unblind


@pytest.fixture
def install(monkeypatch):
    """Makes `plain`, with some changes, a plugin of the name "mine"."""

    def plugin(**changes):
        kind = type("Mine", (Plain,), {"name": "mine", "wire_name": "mine", **changes})
        entry = SimpleNamespace(load=lambda: kind)
        monkeypatch.setattr(registry, "_plugins", lambda: {"mine": entry})

    return plugin


def train(protocol, out, watch=lambda name, event: None):
    params = {"epochs": 1} if protocol == "vflwc" else {"n_estimators": 2}
    return run(split_job(customers(), protocol, backend="mine", params=params), out, watch=watch)


@pytest.mark.parametrize(
    ("changes", "refused", "words", "allowed"),
    [
        ({"singles": lambda _: CipherThatCannotOpen()}, "vflwc", "blind opening", "secureboost"),
        ({"opens": False}, "vflwc", "blind opening", "secureboost"),
        ({"has_lanes": False}, "secureboost", "needs lanes", "vflwc"),
        ({"indexes": False}, "vf2boost", "needs indexing", "vflwc"),
    ],
)
def test_a_plugin_is_refused_at_the_start_for_what_it_lacks(
    install, folder, changes, refused, words, allowed
):
    install(**changes)
    with pytest.raises(InputError, match=words):
        train(refused, folder(), watch=lambda *_: pytest.fail("a party has started"))
    assert train(allowed, folder()).validation["auc"] > 0.7


def test_a_narrow_backend_sets_the_default_range_and_refuses_a_wider_one(install):
    install(plaintext_bits=40)
    assert load_job(split_job(customers(), "vflwc", backend="mine")).backend.max_bits == 40
    assert fastahe.generate_keys("mine")[0].max_bits == 40
    with pytest.raises(InputError, match="up to 40 bits"):
        load_job(split_job(customers(), "vflwc", backend={"name": "mine", "max_bits": 48}))


def test_a_backend_that_may_not_train_gives_its_reason(install):
    install(why_no_training="it is too slow")
    for to_screen in (False, True):
        with pytest.raises(InputError, match="backend 'mine', because it is too slow"):
            load_job(split_job(customers(), "secureboost", backend="mine"), to_screen=to_screen)
    with pytest.raises(fastahe.UsageError, match="because it is too slow"):
        fastahe.phe.generate_paillier_keypair(backend="mine")


def test_no_refusal_advises_more_bits_than_the_backend_has(install, tmp_path):
    install(plaintext_bits=20)
    with pytest.raises(InputError, match="holds up to 20, so use 'elgamal', or use fewer rows"):
        train("secureboost", tmp_path)


@pytest.mark.parametrize("protocol", ["secureboost", "stackboost"])
def test_trees_keep_to_the_rows_that_a_backend_declares(install, tmp_path, protocol):
    install(most_rows=100)
    with pytest.raises(InputError, match="at most 100 rows"):
        train(protocol, tmp_path)


def test_screening_is_refused_on_a_backend_that_allows_for_the_worst_case(install):
    install(worst_case_limit=2**31)
    job = split_job(customers(), "secureboost", backend="mine")
    assert load_job(job).backend.name == "mine"
    with pytest.raises(InputError, match="screening needs sums of values without a declared"):
        load_job(job, to_screen=True)


def test_arrays_refuse_what_their_backend_lacks(install):
    install(has_lanes=False, indexes=False, plaintext_bits=40)
    with pytest.raises(fastahe.UsageError, match="from 2 to 40"):
        fastahe.generate_keys("mine", max_bits=48)
    key, _ = fastahe.generate_keys("mine", max_bits=40)
    for refused in (
        lambda: key.encrypt([[1, 2]], bound=2, lanes=True),
        lambda: key.encrypt([1, 2])[0],
        lambda: key.encrypt([1, 2]).bucket_sum([0, 0], 1),
    ):
        with pytest.raises(fastahe.UsageError, match="'mine'"):
            refused()


def test_the_rehearsal_is_no_backend_of_a_job(tmp_path):
    with pytest.raises(InputError, match="no backend 'rehearsal'"):
        run(split_job(customers(), "vflwc", backend="rehearsal"), tmp_path)
