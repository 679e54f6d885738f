"""What a file says of itself, and that it holds nothing of another party's."""

import json
import shutil

import numpy as np
import pytest
from onnx import numpy_helper

from tests.jobs import STACK, holdout, split_job, with_keys
from tests.running import run
from tests.stacked import crossed
from tests.vfl.export.chain import described, export, session_of
from vfl.model.parts import read_part
from vfl.run.trained import model_type

# Each party's column of numbers, its column of categories, and those.
WORDS = {
    "bank": ["salary", "branch", "Harbour", "Uptown"],
    "host1": ["minutes", "handset", "Flipper", "Slider"],
    "host2": ["basket", "loyalty", "Copper", "Silver"],
}
OF_THE_JOB = ["public-name", "private-folder", "customer-"]


@pytest.fixture(scope="module", params=[STACK, "vflwc"])
def trained(request, tmp_path_factory):
    source = crossed(700)
    frame, random = (
        source[["id"]].assign(id="customer-" + source.id, y=0.0),
        np.random.default_rng(0),
    )
    for (numbers, categories, *names), own in zip(WORDS.values(), ("x0", "x2", "x4"), strict=True):
        which = random.integers(0, 2, len(frame))
        frame[numbers], frame[categories] = source[own] * np.pi, np.array(names)[which]
        frame["y"] += source[own] + 2 * which
    train, validation = holdout(frame)
    hosts, params = [WORDS[host][:2] for host in ("host1", "host2")], {"objective": "regression"}
    job = split_job(train, request.param, hosts, validation, backend="plain", params=params)
    state = str(tmp_path_factory.mktemp("private-folder"))
    job = with_keys(job, host1={"disclose": {"minutes": "public-name"}, "state": state})
    return job, run(job, tmp_path_factory.mktemp("model"))


def numbers_in(stored):
    """Those that are not round, and so are nobody else's by chance."""
    if isinstance(stored, dict):
        # Two parties' splits may part the same count of rows alike.
        return numbers_in([each for key, each in stored.items() if key != "left_share"])
    if isinstance(stored, list):
        return {number for each in stored for number in numbers_in(each)}
    return {stored} if isinstance(stored, float) and stored != round(stored, 6) else set()


def weights_in(part):
    """As a graph has them."""
    grid = np.rint(np.array(part["model"].get("weights", [])) * 2**24)
    return set(grid[np.abs(grid) > 1000].tolist())


def test_no_part_holds_anything_of_another_partys(trained):
    job, done = trained
    for name, words in WORDS.items():
        exported, part = export(job, name, done.out), done.part(name)
        content = exported.SerializeToString()
        tensors = map(numpy_helper.to_array, exported.graph.initializer)
        held = {n for each in tensors if each.dtype == np.float64 for n in each.ravel().tolist()}
        # The search finds the party's own.
        assert all(word.encode() in content for word in words)
        assert len(held & (numbers_in(part["model"]) | weights_in(part))) > 2
        assert [word for word in OF_THE_JOB if word.encode() in content] == []
        for other in WORDS.keys() - {name}:
            theirs = done.part(other)
            assert [word for word in WORDS[other] if word.encode() in content] == []
            assert not held & (numbers_in(theirs) | weights_in(theirs))
            assert (other.encode() in content) == (name == "bank")


def test_a_part_owes_nothing_to_the_profiles_of_the_training_data(trained, tmp_path):
    job, done = trained
    for name in WORDS:
        part = read_part(done.out, name, model_type)
        assert part.profile is not None
        lacking = {"profile": None, "file_profile": None, "customers": None, "importance": {}}
        part.model_copy(update=lacking).write(tmp_path)
        assert export(job, name, tmp_path) == export(job, name, done.out)


def test_a_part_needs_only_its_own_model_file(trained, tmp_path):
    job, done = trained
    absent = {"data": str(tmp_path / "absent.csv"), "validation": None, "predict": None}
    without_tables = with_keys(job, **dict.fromkeys(WORDS, absent))
    for name in WORDS:
        (own := tmp_path / name).mkdir()
        shutil.copy(done.out / name / "model.json", own)
        assert export(without_tables, name, own) == export(job, name, done.out)


def test_a_file_says_whose_it_is_and_how_it_is_fed(trained):
    job, done = trained
    exported = export(job, "host1", done.out)
    assert (exported.ir_version, [(e.domain, e.version) for e in exported.opset_import]) == (
        9,
        [("", 20)],
    )
    session = session_of(exported)
    metadata = session.get_modelmeta().custom_metadata_map
    expected = {"format": "1", "party": "host1", "role": "host", "protocol": job["protocol"]}
    assert (expected | {"model_id": done.part("bank")["run"]}).items() <= metadata.items()
    minutes, handset = described(session)
    assert (minutes["name"], minutes["type"], minutes["kind"]) == ("minutes", "double", "number")
    assert (handset["type"], handset["categories"]) == ("string", ["Flipper", "Slider"])
    assert [each.doc_string for each in exported.graph.input] == [
        port["description"] for port in (minutes, handset)
    ]
    [output] = json.loads(metadata["outputs"])
    assert output in described(session_of(export(job, "bank", done.out)))
