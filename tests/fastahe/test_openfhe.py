"""The plugin in examples/openfhe, on the Python 3.10 that OpenFHE's package needs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.jobs import customers, split_job, write_job
from tests.running import ROOT, run

pytestmark = pytest.mark.long
PLUGIN = ROOT / "examples" / "openfhe"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs a module in a new environment that has this checkout and the plugin."""
    folder, uv = tmp_path_factory.mktemp("openfhe"), [sys.executable, "-m", "uv", "--quiet"]
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    search = os.pathsep.join([os.environ["PATH"], *map(str, pyenv.glob("versions/3.10*/bin"))])
    subprocess.check_call(
        [*uv, "venv", "--no-python-downloads", "--python", "cpython@3.10", folder / "env"],
        env=os.environ | {"PATH": search},
    )
    executable, source = folder / "env/bin/python", shutil.copytree(PLUGIN, folder / "source")
    wanted = ["--requirement", ROOT / "pyproject.toml", "pytest", source]
    subprocess.check_call([*uv, "pip", "install", "--python", executable, *wanted])
    # The native module has Python's stable ABI, so under this name it serves 3.10 too.
    packages = folder / "env/lib/python3.10/site-packages"
    copy = shutil.copytree(ROOT / "crypto" / "fastahe", packages / "fastahe")
    next(copy.glob("_native.*.so")).rename(copy / "_native.abi3.so")
    (packages / "checkout.pth").write_text(f"{ROOT}\n{ROOT / 'datasets'}\n")

    def module(*arguments, status=0):
        done = subprocess.run(
            [executable, "-m", *map(str, arguments)],
            cwd=source,
            env=os.environ | {"PYTHONPATH": "", "OMP_NUM_THREADS": "1", "COLUMNS": "500"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout[-6000:] + done.stderr[-6000:]
        return done

    return module


def test_its_own_tests_pass(python):
    python("pytest", "-q", "tests")


@pytest.mark.parametrize("protocol", ["secureboost", "vf2boost/hidden partitions", "stackboost"])
def test_bgv_trains_to_the_scores_of_elgamal(python, tmp_path, protocol):
    params = {"n_estimators": 2, "max_depth": 2, "max_bin": 8}
    job = write_job(split_job(customers(), protocol, params=params), tmp_path)
    python("vfl", "train", job, "--set", "backend=bgv", "--out", tmp_path / "out")
    ours = run(job, tmp_path / "ours")
    assert (tmp_path / "out/bank/scores.csv").read_bytes() == ours.scores_file.read_bytes()


@pytest.mark.parametrize(
    ("command", "backend", "protocol", "rows", "reason"),
    [
        ("train", "bgv", "vflwc", 300, "needs blind opening"),
        ("check", "bgv", "stackboost", 3000, "at most 2,048 rows"),
        ("screen", "bgv", "secureboost", 300, "without a declared bound"),
        ("check", "ckks", "secureboost", 300, "which rows went in"),
        ("train", "tfhe", "secureboost", 300, "Boolean gates"),
        ("check", "fhew", "vflwc", 300, "Boolean gates"),
    ],
)
def test_other_jobs_are_refused_with_the_reason(
    python, tmp_path, command, backend, protocol, rows, reason
):
    job = write_job(split_job(customers(rows), protocol, backend=backend), tmp_path)
    done = python("vfl", command, job, status=2)
    assert reason in done.stdout + done.stderr


def test_bench_checks_all_four_with_128_bit_keys(python):
    names = ["bgv", "ckks", "tfhe", "fhew"]
    done = python("vfl", "bench", "--json", "--seconds", 0, *(f"--only={each}" for each in names))
    times = json.loads(done.stdout)["microseconds"]
    assert list(times) == names
    assert all({"encrypt", "add", "decrypt"} <= found.keys() for found in times.values())
    assert {"matrix term", "histogram"} <= times["bgv"].keys()
