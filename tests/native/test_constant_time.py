"""No branch and no address depends on a secret key, on the kernels that valgrind can run.

The program, with the method, is native/fastecdlp/src/bin/constant_time.rs.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

NATIVE = Path(__file__).parents[2] / "native"


def output(*command):
    done = subprocess.run(command, cwd=NATIVE, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def program():
    """Built with the product's profile, since it is the optimiser that adds branches."""
    if not shutil.which("valgrind"):
        pytest.fail("This check needs valgrind. On Debian or Ubuntu: apt install valgrind")
    cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    built = output(
        shutil.which("cargo") or cargo_home / "bin" / "cargo",
        "build",
        "--release",
        "--locked",
        "--package=fastecdlp",
        "--bin=constant_time",
        "--features=valgrind",
        "--message-format=json-render-diagnostics",
    )
    messages = map(json.loads, built.stdout.splitlines())
    [path] = [message["executable"] for message in messages if message.get("executable")]
    return path


@pytest.fixture(scope="module")
def kernels(program):
    """All that this CPU has but IFMA, because valgrind has no AVX-512."""
    names = output("valgrind", program).stdout.splitlines()
    assert "Kernel(Plain)" in names
    assert set(output(program).stdout.splitlines()) - set(names) <= {"Kernel(Ifma)"}
    return names


def memcheck(program, *arguments):
    """The results that were computed, the number of errors, and memcheck's report."""
    done = output("valgrind", "--tool=memcheck", program, *arguments)
    errors = int(re.search(r"ERROR SUMMARY: (\d+) errors", done.stderr)[1])
    return done.stdout.splitlines(), errors, done.stderr


def test_the_key_steers_no_branch_and_no_address(program, kernels):
    for kernel in kernels:
        results, errors, report = memcheck(program, kernel)
        assert {"public", "inverse", "multiply"} <= set(results)
        assert errors == 0, f"{kernel}\n{report}"
        print(f"{kernel}: no branch or address depends on the key")


@pytest.mark.parametrize(
    ("leak", "complaint"),
    [("branch", "Conditional jump or move depends on"), ("index", "Use of uninitialised value")],
)
def test_a_leak_of_any_result_is_reported(program, kernels, leak, complaint):
    """This also shows that the key's taint is not lost on the way to a result."""
    for kernel in kernels:
        results, errors, report = memcheck(program, kernel, leak)
        assert complaint in report
        assert errors == len(results), f"{kernel}\n{report}"
