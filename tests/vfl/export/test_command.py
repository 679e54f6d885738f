"""`vfl export`, and what it refuses."""

import shutil
import stat

import onnxruntime
import pytest
from typer.testing import CliRunner

from tests.jobs import with_keys, write_job
from tests.running import command
from tests.stored.jobs import FORMAT2, sample_job
from vfl import InputError
from vfl.commands import app

MODEL = FORMAT2 / "hetero_lr"


@pytest.fixture
def job(tmp_path):
    job = sample_job("hetero_lr")
    job["parties"]["notary"] = {"role": "coordinator"}
    return write_job(job, tmp_path)


def export(job, name, out, model=MODEL):
    arguments = ["export", job, "--model", model, "--name", name, "--out", out]
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).output


def test_it_writes_a_private_file_and_lists_the_inputs_and_outputs(job, tmp_path):
    (out := tmp_path / "host1.onnx").write_text("an older one")
    said = command("export", job, "--model", MODEL, "--name", "host1", "--out", out)
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    [output] = onnxruntime.InferenceSession(out).get_outputs()
    lines = [" ".join(line.split()) for line in said.splitlines()]
    assert {"b double[rows] number", "c string[rows] category, of 3"} <= set(lines)
    assert f"{output.name} double[rows, 1] scores of host1" in lines
    assert "No mask, budget or ledger applies" in said
    assert not (tmp_path / ".vfl").exists()


def test_a_long_list_of_inputs_keeps_the_hosts_scores(job, tmp_path, monkeypatch):
    monkeypatch.setattr("vfl.commands.export._MOST_LISTED", 2)
    model = FORMAT2 / "models" / "vflwc"
    lines = export(job, "bank", tmp_path / "bank.onnx", model).splitlines()[2:5]
    assert [line.split("  ")[0][:15] for line in lines] == ["a", "and 1 more", "scores_of_host1"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("host", "no party 'host'. Did you mean 'host1'"), ("notary", "coordinator.*Give --name")],
)
def test_only_the_guest_and_the_hosts_have_a_part(job, tmp_path, name, words):
    with pytest.raises(InputError, match=words):
        export(job, name, tmp_path / "part.onnx")


@pytest.mark.parametrize("protocol", ["secureboost", "vf2boost", "hidden"])
@pytest.mark.parametrize("name", ["bank", "host1"])
def test_the_other_trees_are_refused_whatever_the_job_says(job, tmp_path, protocol, name):
    with pytest.raises(InputError, match=r"side of a host's splits.*`protocol: stackboost`"):
        export(job, name, tmp_path / "part.onnx", FORMAT2 / protocol)
    assert not (tmp_path / "part.onnx").exists()


def test_a_missing_or_damaged_model_leaves_an_older_file(job, tmp_path):
    (out := tmp_path / "bank.onnx").write_text("an older one")
    with pytest.raises(InputError, match="Name the folder that training wrote"):
        export(job, "bank", out, tmp_path)
    path = shutil.copytree(MODEL, tmp_path / "model") / "bank" / "model.json"
    path.write_text(path.read_text().replace('"slope": ', '"slope": 1'))
    with pytest.raises(InputError, match=r"damaged or was edited\. Restore it"):
        export(job, "bank", out, tmp_path / "model")
    assert out.read_text() == "an older one"


def test_an_out_that_cannot_or_should_not_be_written_is_refused(job, tmp_path):
    (tmp_path / "folder.onnx").mkdir()
    before, text = set(tmp_path.iterdir()), job.read_text()
    for out in (job / "bank.onnx", tmp_path / "folder.onnx", tmp_path / f"{'x' * 300}.onnx"):
        with pytest.raises(InputError, match=r"Cannot write .*Give --out a file"):
            export(job, "bank", out)
    with pytest.raises(InputError, match=r"is no \.onnx file\. Name another"):
        export(job, "bank", job)
    assert (set(tmp_path.iterdir()), job.read_text()) == (before, text)


def test_what_the_job_asks_and_the_model_lacks_is_refused(tmp_path):
    job = sample_job("vflwc")
    for asked, words in (
        (job | {"unmatched": "guest_only"}, "no model of the guest's own"),
        (with_keys(job, bank={"offset": "a"}), "trained without"),
    ):
        with pytest.raises(InputError, match=words):
            export(write_job(asked, tmp_path), "bank", tmp_path / "bank.onnx")
