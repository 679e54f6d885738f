"""Checkpoints as files: what is written, and what damage does."""

import io
import json
import math
import random
import shutil
import stat
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pytest
from pydantic import create_model

from tests.jobs import customers, rounds, split_job
from tests.marks import long
from tests.running import ROOT, run
from vfl import InputError
from vfl.arrays import Floats
from vfl.data.inputs import RecordedReading
from vfl.data.rules import Rule
from vfl.linear.params import LinearParams
from vfl.model import checkpoints
from vfl.model.checkpoints import Checkpoints, read_checkpoint
from vfl.model.state import History, State, flatten, restore
from vfl.protocols import PROTOCOLS
from vfl.storage import atomic
from vfl.trees.params import TreeParams

AGREED = {"seed": 0, "params.l2": 1}
READING = RecordedReading(kinds={"plan": "category"}, positive="bad")


@dataclass
class Inner(State):
    margins: Floats
    best: float | None


@dataclass
class Example(State):
    inner: Inner
    absent: Inner | None
    rules: History[Rule]
    empty: History[float]


def state_after(count):
    rules = History(Rule("x", at / 7, None, False) for at in range(2 * count))
    return Example(Inner(np.arange(6.0) * count, math.inf), None, rules, History())


def save(folder, counts):
    store = Checkpoints(folder, AGREED, "digest", READING)
    for done in counts:
        store.save("run", done, False, state_after(done))


def plain(values):
    return {
        name: (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else value
        for name, value in values.items()
    }


def sound_rounds(folder, agreed=AGREED):
    """Those that can be resumed from, once they are seen to hold what was saved."""
    stored = Checkpoints(folder, agreed, "digest", READING).stored(lambda _: None)
    for (_, done), checkpoint in stored.items():
        state = restore(Example, checkpoint.values)
        assert plain(flatten(state)) == plain(flatten(state_after(done)))
        assert (type(state.rules), checkpoint.reading) == (History, READING)
    return sorted(done for _, done in stored)


def flipped(data, at, bit):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def test_damage_anywhere_costs_one_checkpoint_and_no_more(tmp_path):
    save(tmp_path, range(1, 8))
    assert sound_rounds(tmp_path) == [5, 6, 7]
    dice, files = random.Random(0), sorted(tmp_path.iterdir())
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600] * 6
    for path in files:
        data = path.read_bytes()
        places = [0, len(data) - 1, *dice.sample(range(len(data)), 40)]
        cuts = [b"", data[:-1], data[:-32], bytes(len(data))]
        for damaged in cuts + [flipped(data, at, dice.randrange(8)) for at in places]:
            path.write_bytes(damaged)
            assert len(sound_rounds(tmp_path)) == 2
        path.unlink()
        assert len(sound_rounds(tmp_path)) == 2
        path.write_bytes(data)


@pytest.mark.parametrize("every_bit", [False, *long(True)])
def test_no_flipped_bit_changes_what_a_checkpoint_of_format_1_gives(tmp_path, every_bit):
    sample = ROOT / "tests/samples/format1/secureboost/bank/checkpoints/2.npz"
    header, values, _ = read_checkpoint(sample)
    with np.load(sample) as archive:
        assert values["booster.trees"] == json.loads(archive["header"].tobytes())["values"]["trees"]
        assert values["booster.margins.now.margins"].tolist() == archive["margins"].tolist()
    data, path, refused = sample.read_bytes(), tmp_path / "2.npz", 0
    for at in range(len(data)):
        # The archive's directory is at its end, and has no checksum.
        for bit in range(8) if every_bit or at > len(data) - 150 else [at % 8]:
            path.write_bytes(flipped(data, at, bit))
            if (content := read_checkpoint(path)) is None:
                refused += 1
            else:
                assert (content[0], plain(content[1])) == (header, plain(values)), (at, bit)
    assert refused > 0.9 * len(data)


def test_a_run_that_goes_back_or_loses_a_journal_writes_sound_checkpoints(tmp_path):
    save(tmp_path, range(1, 8))
    with (tmp_path / "history-0.jsonl").open("ab") as file:
        file.write(b'{"trees": [{"le')
    assert sound_rounds(tmp_path) == [5, 6, 7]
    store = Checkpoints(tmp_path, AGREED, "digest", READING)
    for done in range(6, 13):
        store.save("run", done, False, state_after(done))
        assert done in sound_rounds(tmp_path)
        if done == 8:
            (tmp_path / "history-2.jsonl").unlink()
    assert sound_rounds(tmp_path) == [10, 11, 12]


def test_a_newer_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT", checkpoints.FORMAT + 1)
        save(tmp_path, [1])
    with pytest.raises(InputError, match="Upgrade vfl"):
        sound_rounds(tmp_path)


def test_keys_that_were_added_or_dropped_are_changes_too(tmp_path):
    save(tmp_path, [1])
    with pytest.raises(InputError, match=r"`params\.l2`, `cv` have changed"):
        sound_rounds(tmp_path, {"seed": 0, "cv": 5})


@pytest.mark.parametrize(
    ("protocol", "params", "key", "other"),
    [("secureboost", TreeParams, "partitions", "shown"), ("vflwc", LinearParams, "l1", 1.0)],
)
def test_a_new_default_never_resumes_a_run_in_another_mode(
    tmp_path, monkeypatch, protocol, params, key, other
):
    job = split_job(customers(100), protocol, backend="plain") | {"params": rounds(protocol, 2)}
    run(job, tmp_path)
    with np.load(io.BytesIO((tmp_path / "host1/checkpoints/2.npz").read_bytes()[:-32])) as archive:
        agreed = json.loads(archive["header"].tobytes())["agreed"]
    keys = {"cv", "coordinator", *(f"params.{name}" for name in params.model_fields)}
    # That one stays with the guest.
    assert keys - set(agreed) == {"params.scale_pos_weight"}

    later = create_model("Later", __base__=params, **{key: (type(other), other)})
    monkeypatch.setitem(PROTOCOLS, protocol, replace(PROTOCOLS[protocol], params=later))
    with pytest.raises(InputError, match=rf"`params\.{key}` has changed"):
        run(job, tmp_path, resume=True)


def test_the_bytes_written_are_linear_in_the_trees(tmp_path, monkeypatch):
    written, append = [], checkpoints.append

    @contextmanager
    def counting(path, **keys):
        with atomic(path, **keys) as file:
            yield file
            written.append(file.tell())

    monkeypatch.setattr(checkpoints, "atomic", counting)
    monkeypatch.setattr(
        checkpoints, "append", lambda path, data: (written.append(len(data)), append(path, data))
    )

    def bytes_for(trees):
        written.clear()
        params = {
            "n_estimators": trees,
            "max_depth": 3,
            "min_child_weight": 0,
            "learning_rate": 0.01,
        }
        run(
            split_job(customers(40), "secureboost", backend="plain", params=params),
            tmp_path / str(trees),
        )
        return sum(written)

    assert bytes_for(60) < 8 * bytes_for(10)


def test_a_run_names_a_damaged_checkpoint_and_resumes_from_the_one_before(tmp_path):
    job = split_job(customers(100), "secureboost", backend="plain", params={"n_estimators": 5})
    expected = run(job, tmp_path / "whole").scores_file.read_bytes()
    for name in ("bank/checkpoints/5.npz", "host1/checkpoints/history-2.jsonl"):
        out = shutil.copytree(tmp_path / "whole", tmp_path / name[:4])
        (out / name).write_bytes(flipped((out / name).read_bytes(), 12, 0))
        resumed = run(job, out, resume=True)
        assert "5.npz is damaged" in resumed.said("warning")
        assert "Resuming after round 4" in resumed.said("note")
        assert resumed.scores_file.read_bytes() == expected
