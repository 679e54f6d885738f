"""What a release has stored must open in every later one. Add samples, and never change them."""

import hashlib
import json
import pickle
import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest

import fastahe
from fastahe import phe
from tests.jobs import HIDDEN, rounds, split_job
from tests.running import ROOT, run
from vfl import InputError
from vfl.model.shares import read_share
from vfl.report.files import write_report
from vfl.report.scores import read_scores
from vfl.run.trained import model_type
from vfl.serving import keys, tally
from vfl.serving.entries import Blind
from vfl.serving.table import Table

SAMPLES = ROOT / "tests" / "samples" / "format1"
LATER = ROOT / "tests" / "samples" / "format2"


def sample_job(name):
    protocol = HIDDEN[1] if name == "hidden" else name
    at = np.arange(100)
    frame = pd.DataFrame(
        {
            "id": at,
            "a": at % 7,
            "b": np.where(at % 9, at * 37 % 23, np.nan),
            "c": np.array(list("uvw"))[at % 3],
        }
    )
    frame["y"] = ((frame.a > 4) | (frame.b > 17) | ((frame.c == "u") & (at % 2 == 0))).astype(int)
    return split_job(frame[:80], protocol, [["b", "c"]], frame[80:], params=rounds(protocol, 3))


@pytest.mark.parametrize("backend", sorted(path.stem for path in SAMPLES.glob("*.secret")))
@pytest.mark.parametrize("layout", ["singles", "lanes", "tight", "wide"])
def test_keys_and_ciphertexts(backend, layout):
    pk = fastahe.load_public_key((SAMPLES / f"{backend}.public").read_bytes())
    sk = fastahe.load_secret_key((SAMPLES / f"{backend}.secret").read_bytes())
    assert sk.decrypt(pk.from_bytes((SAMPLES / f"{backend}.{layout}").read_bytes())).tolist() == [
        [0.25, -1.5],
        [2, 0],
    ]


@pytest.mark.parametrize("backend", ["bfv", "cl", "bcp", "joye-libert", "dgk"])
def test_keys_and_ciphertexts_of_later_backends(backend):
    """The secret key's file holds the public key too."""
    sk = fastahe.load_secret_key((LATER / f"{backend}.secret").read_bytes())
    stored = sk.public_key.from_bytes((LATER / f"{backend}.singles").read_bytes())
    assert sk.decrypt(stored).tolist() == [0.25, -1.5, 2, 0]
    assert sk.decrypt(stored + sk.public_key.encrypt([1, 1, 1, 1])).tolist() == [1.25, -0.5, 3, 1]


def test_a_divided_ciphertext():
    sk = fastahe.load_secret_key((SAMPLES / "elgamal.secret").read_bytes())
    thirds = sk.public_key.from_bytes((LATER / "elgamal.divided").read_bytes())
    assert sk.decrypt(thirds).tolist() == [1 / 3, -0.5]


def test_pickles_and_the_integers_of_python_pailliers_api():
    stored = pickle.loads((SAMPLES / "objects.pickle").read_bytes())
    assert stored["secret"].decrypt(stored["array"]).tolist() == [0.25, -1.5]
    n, ciphertext, exponent = stored["integers"]
    rebuilt = phe.EncryptedNumber(phe.PaillierPublicKey(n), ciphertext, exponent)
    assert [stored["private"].decrypt(each) for each in (stored["number"], rebuilt)] == [593.25] * 2


def test_pickles_of_arrays_and_of_encoded_numbers():
    """The first of these names the module in which the first release had `Encoded`."""
    weights = pickle.loads((LATER / "encoded-by-format1.pickle").read_bytes())
    secret, array = pickle.loads((LATER / "array.pickle").read_bytes())
    assert secret.decrypt(weights @ array) == 0.5 * 3 - 2 * 4


@pytest.mark.parametrize(
    "stored",
    [
        SAMPLES / "hetero_lr",
        SAMPLES / "secureboost",
        LATER / "secureboost",
        LATER / "vf2boost",
        LATER / "hidden",
        LATER / "hetero_lr",
    ],
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_models_checkpoints_and_reports(tmp_path, stored):
    job = sample_job(stored.name)
    expected = read_scores(stored / "bank" / "scores.csv")
    pd.testing.assert_frame_equal(run(job, tmp_path / "predicted", model=stored).scores, expected)
    resumed = run(job, shutil.copytree(stored, tmp_path / "resumed"), resume=True)
    assert "Resuming after round 2" in resumed.said("note")
    pd.testing.assert_frame_equal(resumed.scores, expected)
    report = json.loads((stored / "report.json").read_text())
    assert set(report) <= set(resumed.report)
    write_report(tmp_path, report)
    assert f"{report['metrics']['validation']['auc']:.4f}" in (tmp_path / "report.html").read_text()


def test_of_the_first_releases_models_only_trees_give_no_reasons(folder):
    with pytest.raises(InputError, match=r"need each node's cover.*Train it anew"):
        run(sample_job("secureboost"), folder(), model=SAMPLES / "secureboost", reasons=2)
    linear = run(sample_job("hetero_lr"), folder(), model=SAMPLES / "hetero_lr", reasons=2)
    assert linear.scores.reason_1.notna().any()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 1', '"format": 99', "Upgrade vfl"),
        ('"format": 1', '"format": 2', "damaged or was edited"),
        ('"threshold": ', '"threshold": 1', "damaged or was edited"),
    ],
)
def test_a_newer_or_an_edited_model_is_refused(tmp_path, old, new, words):
    path = shutil.copytree(SAMPLES / "secureboost", tmp_path / "model") / "bank" / "model.json"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=words):
        run(sample_job("secureboost"), tmp_path / "out", model=tmp_path / "model")


def lose_a_weight(share):
    share["model"]["weights"].pop()


def name_another_column(share):
    share["model"]["features"][0]["column"] = "absent"


def make_a_leaf_text(share):
    share["model"]["trees"][0] = {"leaf": "high"}


def name_another_host(share):
    share["model"]["trees"][1] = {
        "party": "other",
        "split": 0,
        "gain": 1,
        "left": {"leaf": 0},
        "right": {"leaf": 0},
    }


@pytest.mark.parametrize(
    ("protocol", "edit"),
    [
        ("hetero_lr", lose_a_weight),
        ("hetero_lr", name_another_column),
        ("secureboost", make_a_leaf_text),
        ("secureboost", name_another_host),
    ],
)
def test_a_model_that_makes_no_sense_is_refused_despite_its_checksum(tmp_path, protocol, edit):
    def read(edit):
        share = json.loads((SAMPLES / protocol / "bank" / "model.json").read_text())
        del share["format"], share["sha256"]
        edit(share)
        checksum = hashlib.sha256(json.dumps(share, sort_keys=True).encode()).hexdigest()
        (tmp_path / "model.json").write_text(json.dumps(share | {"format": 1, "sha256": checksum}))
        return read_share(tmp_path, "bank", model_type)

    assert read(lambda _: None).protocol == protocol
    with pytest.raises(InputError, match="damaged or was edited"):
        read(edit)


def test_a_guests_own_model_and_what_a_service_keeps(tmp_path, monkeypatch):
    stored = shutil.copytree(LATER / "served", tmp_path / "served")
    job = sample_job("secureboost") | {"unmatched": "guest_only"}
    job["parties"]["host1"]["data"] = job["parties"]["host1"]["data"].query("id % 10 > 0")
    expected = read_scores(stored / "bank" / "scores.csv")
    assert set(expected.model) == {"federated", "guest_only"}
    pd.testing.assert_frame_equal(run(job, tmp_path / "scores", model=stored).scores, expected)

    kept = stored / "host1" / "serving"
    [name] = keys.stored_tables(kept)
    blind, ids = Blind(), [b"80", b"81"]
    openers = keys.read_key(kept, name).scalar.times(blind.points(ids))
    assert Table(kept, name).open(blind.secrets(ids, openers))[0].tolist() == [False, True]
    monkeypatch.setattr(tally, "_today", lambda: date(2026, 12, 29))
    assert tally.Tally(kept / "lookups.json").today == 20


def later_job(name):
    job = sample_job("vflwc") | {"cv": 2, "accept_label_leakage": True}
    job["params"] |= {"objective": name, "l1": 1}
    bank = job["parties"]["bank"]
    for key in ("data", "validation", "predict"):
        bank[key] = bank[key].assign(y=bank[key].y + bank[key].id % 2, log=bank[key].id / 100)
    bank |= {"offset": "log"} if name == "poisson" else {}
    return job


@pytest.mark.parametrize("name", ["multiclass", "poisson"])
def test_linear_models_of_other_objectives_and_their_folds(tmp_path, name):
    job, stored = later_job(name), LATER / name
    expected = read_scores(stored / "bank" / "scores.csv")
    pd.testing.assert_frame_equal(run(job, tmp_path / "predicted", model=stored).scores, expected)
    resumed = run(job, shutil.copytree(stored, tmp_path / "resumed"), resume=True)
    assert resumed.said("note").count("Resuming after round 2") == 6
    pd.testing.assert_frame_equal(resumed.scores, expected)
