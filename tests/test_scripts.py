"""The guards around the checks themselves."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.running import ROOT
from tests.speed.baselines import Baselines

CAP = ROOT / "scripts" / "cap-memory"
# Each of its two children holds 150 MiB. It ends with them, or after the given seconds.
HUNGRY = """
import subprocess, sys
hold = f"import time; held = b'x' * (150 << 20); time.sleep({sys.argv[1]})"
children = [subprocess.Popen([sys.executable, "-c", hold]) for _ in range(2)]
while all(child.poll() is None for child in children):
    subprocess.run(["sleep", "0.05"])
for child in children:
    child.kill()
"""


def capped(gib, *command):
    return subprocess.run([CAP, str(gib), *map(str, command)], capture_output=True, text=True)


def test_processes_that_only_pass_the_cap_together_are_stopped():
    done = capped(0.25, sys.executable, "-c", HUNGRY, 60)
    assert (done.returncode, "over 0.25 GiB" in done.stderr) == (1, True)


def test_a_command_under_the_cap_keeps_its_exit_status():
    assert [capped(12, "sh", "-c", f"exit {status}").returncode for status in (0, 3)] == [0, 3]


def test_every_test_has_a_time_limit(request):
    assert all(item.get_closest_marker("timeout").args[0] > 0 for item in request.session.items)


@pytest.mark.parametrize(
    ("machine", "ratio", "has_fallen"), [("a", 7, False), ("a", 6, True), ("b", 0.1, False)]
)
def test_a_ratio_fails_only_below_its_own_machines_baseline(tmp_path, machine, ratio, has_fallen):
    (path := tmp_path / "baselines.json").write_text(json.dumps({"a": {"speed": 10}}))
    assert Baselines(path, machine).has_fallen("speed", ratio) == has_fallen


def test_recording_a_baseline_keeps_those_of_other_machines(tmp_path):
    (path := tmp_path / "baselines.json").write_text(json.dumps({"a": {"speed": 10}}))
    Baselines(path, "b").record("speed", 1234.5)
    assert json.loads(path.read_text()) == {"a": {"speed": 10}, "b": {"speed": 1230}}


def test_set_up_names_a_missing_prerequisite(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    done = subprocess.run(
        [tmp_path / "scripts" / "vfl"],
        env={"PYTHON": "absent", "PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "needs Python 3.10 or later" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("script", "missing"), [("wheels", "needs Rust"), ("test-aarch64", "need micromamba")]
)
def test_a_build_names_the_tool_that_it_lacks(tmp_path, script, missing):
    for tool in ("bash", "dirname", "realpath"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    done = subprocess.run(
        [ROOT / "scripts" / script],
        env={"PATH": tmp_path, "HOME": tmp_path},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, missing in done.stderr) == (2, True)
