import numpy as np
import pytest

from fastahe._backends.curve import points as curve
from tests.jobs import customers, holdout, split_job
from tests.running import run
from vfl import InputError

ONE_ROUND = {"params": {"epochs": 1}}


@pytest.mark.usefixtures("kernel")
def test_hashing_gives_the_points_of_rfc_9380():
    """Appendix J.8.1."""
    vectors = {
        b"": "c1cae290e291aee617ebaef1be6d73861479c48b841eaba9b7b5852ddfeb1346",
        b"abc": "3377e01eab42db296b512293120c6cee72b6ecf9f9205760bd9ff11fb3cb2c4b",
        b"abcdef0123456789": "bac54083f293f1fe08e4a70137260aa90783a5cb84d3f35848b324d0674b0e3a",
        b"q128_" + b"q" * 128: "e2167bc785333a37aa562f021f1e881defb853839babf52a7f72b102e41890e9",
        b"a512_" + b"a" * 512: "e3c8d35aaaf0b9b647e88a0a0a7ee5d5bed5ad38238152e4e6fd8c1f8cb7c998",
    }
    points = curve.compress(
        curve.hash_to_curve(b"QUUX-V01-CS02-with-secp256k1_XMD:SHA-256_SSWU_RO_", list(vectors))
    )
    assert [points[at + 1 : at + 33].hex() for at in range(0, 165, 33)] == list(vectors.values())


def test_partly_shared_ids_train_as_their_intersection_does(folder):
    frame = customers(400, 6)
    train, validation = holdout(frame)
    job = split_job(train, "vflwc", 2, validation, **ONE_ROUND)
    at = np.arange(400)
    first, second = frame[at % 7 > 0], frame[at % 11 > 0]
    job["parties"]["host1"]["data"] = first[["id", "x2", "x3"]]
    job["parties"]["host2"]["data"] = second[["id", "x4", "x5"]].sample(frac=1, random_state=0)
    job["parties"]["bank"]["data"] = job["parties"]["bank"]["data"][20:]
    partly = run(job, folder())

    shared = set(first.id) & set(second.id)
    train, matched = train[20:][train[20:].id.isin(shared)], validation.id.isin(shared)
    exactly = run(split_job(train, "vflwc", 2, validation[matched], **ONE_ROUND), folder())
    scores = partly.scores
    assert (scores.id.tolist(), scores.matched.tolist()) == (
        validation.id.tolist(),
        matched.tolist(),
    )
    assert scores[~scores.matched].score.isna().all()
    assert scores.score.dropna().tolist() == exactly.scores.score.tolist()
    assert f"{len(train) + matched.sum()} of {len(first)} rows matched" in partly.said("note")
    assert (
        run(job, folder(), model=partly.out).scores_file.read_bytes()
        == partly.scores_file.read_bytes()
    )


def test_a_hosts_validation_file_may_have_other_values_for_the_ids_of_its_data(folder):
    frame, later = customers(400), customers(400, seed=1)[200:]
    job = split_job(frame[:200], "vflwc", 1, later, **ONE_ROUND)
    job["parties"]["host1"]["data"] = frame[["id", "x2", "x3"]]
    job["parties"]["host1"]["validation"] = later[["id", "x2", "x3"]]
    apart = split_job(frame[:200], "vflwc", 1, later, **ONE_ROUND)
    assert run(job, folder()).scores.score.tolist() == run(apart, folder()).scores.score.tolist()


def test_an_empty_intersection_names_the_host_and_the_likely_causes(tmp_path):
    job = split_job(customers(50, 6), "vflwc", 2)
    job["parties"]["host2"]["data"]["id"] = job["parties"]["host2"]["data"].id.str.upper()
    with pytest.raises(InputError, match=r"found at host2.*leading zeros"):
        run(job, tmp_path)
