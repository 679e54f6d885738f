"""Each safeguard in removals.yaml has a test that fails once the safeguard is taken out."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.running import ROOT

REMOVALS = yaml.safe_load(Path(__file__).with_name("removals.yaml").read_text("utf-8"))
# How pytest words a failed `assert`, and a `pytest.raises` that saw no error.
ASSERTIONS = ("assert ", "AssertionError", "Failed: DID NOT RAISE")


@pytest.mark.parametrize("safeguard", REMOVALS)
def test_a_removal_names_one_place_and_a_test_file(safeguard):
    removal = REMOVALS[safeguard]
    assert (ROOT / removal["file"]).read_text("utf-8").count(removal["old"]) == 1
    assert (ROOT / removal["test"].partition("::")[0]).is_file()


@pytest.fixture
def copy(tmp_path):
    root, unwanted = tmp_path / "copy", shutil.ignore_patterns("__pycache__")
    for name in ("vfl", "crypto", "datasets", "tests"):
        shutil.copytree(ROOT / name, root / name, ignore=unwanted)
    shutil.copy(ROOT / "pyproject.toml", root)
    yield root
    shutil.rmtree(root)


@pytest.mark.long
@pytest.mark.parametrize("safeguard", REMOVALS)
def test_its_test_fails_without_the_safeguard(copy, safeguard):
    removal = REMOVALS[safeguard]
    source = copy / removal["file"]
    source.write_text(source.read_text("utf-8").replace(removal["old"], removal["new"]), "utf-8")

    paths = os.pathsep.join(str(copy / name) for name in ("", "crypto", "datasets"))
    options = ["-qx", "-m", "not long", "--tb=short", "--junitxml=results.xml"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, removal["test"]],
        cwd=copy,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout + done.stderr
    if "refused" in removal:
        assert f"sent {removal['refused']!r} out of turn or in a wrong form" in done.stdout
        return
    # An error in an import or a fixture is no <failure>.
    failures = [
        each.get("message") for each in ElementTree.parse(copy / "results.xml").iter("failure")
    ]
    assert failures, done.stdout
    assert failures[0].startswith(ASSERTIONS), done.stdout
