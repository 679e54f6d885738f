"""FATE 2.2 in an environment of its own, since it cannot share one with vfl."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache

import pandas as pd

from tests.running import ROOT

ENVIRONMENT = ROOT / ".venv" / "fate"
LAUNCHER = ROOT / "examples" / "fate" / "launcher.py"


@cache
def python():
    """Installs what the manual tells a user to. FATE 2.2 needs Python 3.10 or 3.11."""
    subprocess.check_call([sys.executable, "-m", "venv", ENVIRONMENT])
    subprocess.check_call(
        [ENVIRONMENT / "bin/pip", "install", "-q", ROOT / "crypto", "pyfate==2.2.0", "pandas<3"],
        env=os.environ | {"CARGO_TARGET_DIR": str(ROOT / "native" / "target" / "packaging")},
    )
    return ENVIRONMENT / "bin" / "python"


def files_of(data_dir, name, folder, rows=None):
    """The guest's and the host's first rows, in the order of their ids."""
    paths = [folder / f"{party}.csv" for party in ("guest", "host")]
    for path in paths:
        table = pd.read_csv(data_dir / "two-party" / f"{name}_hetero_{path.name}")
        table.sort_values("id")[:rows].to_csv(path, index=False)
    return paths


def launch(script, *arguments, swapped, arbiter=False):
    runner = ["-m", "fastahe", "run"] if swapped else []
    parties = ["guest:9999", "host:10000"] + ["arbiter:10000"] * arbiter
    with tempfile.TemporaryDirectory() as folder:
        settings = ["--parties", *parties, "--data_dir", folder, "--log_level", "WARNING"]
        line = [python(), *runner, script, *arguments, *settings]
        return subprocess.run(
            list(map(str, line)), cwd=folder, capture_output=True, text=True, timeout=3000
        )


def train(model, files, *options, swapped):
    """What the example prints."""
    arguments = ["--model", model, "--files", *files, *options]
    done = launch(LAUNCHER, *arguments, swapped=swapped, arbiter=model == "regression")
    results = [line for line in done.stdout.splitlines() if line.startswith('{"seconds"')]
    assert (done.returncode, len(results)) == (0, 1), done.stdout + done.stderr
    assert "PrecisionWarning" not in done.stderr, done.stderr
    return json.loads(results[0])
