"""All libraries' times, and the ratios between them."""

import importlib.util
import json
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import fastahe
from vfl.bench.libraries import LIBRARIES, OPENFHE
from vfl.errors import InputError, RunError, how_to_install, suggest

FORMAT = 1
OPERATIONS = (
    "encrypt",
    "add",
    "matrix term",
    "histogram",
    "skewed histogram",
    "decrypt",
    "serialise and load",
)


def _measure(name: str, seconds: float) -> dict[str, float]:
    command = [sys.executable, "-m", "vfl.bench.timing", name, str(seconds)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    # Some peers log to standard output.
    for line in done.stdout.splitlines():
        if line.startswith('{"microseconds"'):
            return dict(json.loads(line)["microseconds"])
    reason = (done.stderr.strip().splitlines() or ["it crashed"])[-1]
    raise RunError(f"Timing {name} failed: {reason}. Leave it out with --only.")


def notes_on(missing: list[str]) -> list[str]:
    """How to get the libraries that are not installed."""
    of_plugin = [name for name in missing if LIBRARIES[name].module == OPENFHE]
    cures = (
        ([name for name in missing if name not in of_plugin], how_to_install("bench")),
        (of_plugin, "On Python 3.10, run pip install ./examples/openfhe in a checkout of vfl."),
    )
    return [f"Not installed: {', '.join(names)}. {cure}" for names, cure in cures if names]


def compare(
    only: list[str] | None, seconds: float, announce: Callable[[str], None]
) -> dict[str, Any]:
    for name in only or ():
        if name not in LIBRARIES:
            raise InputError(f"There is no library {name!r}. {suggest(name, LIBRARIES)}")
    kernel, times, missing = fastahe.kernel(), {}, []
    for name in only or LIBRARIES:
        module = LIBRARIES[name].module
        if module and importlib.util.find_spec(module) is None:
            missing.append(name)
        else:
            announce(name)
            times[name] = _measure(name, seconds)
    ratios = {}
    for operation in times.get("elgamal", ()):
        peers = {
            name: found[operation]
            for name, found in times.items()
            if LIBRARIES[name].module and operation in found
        }
        if peers:
            fastest = min(peers, key=peers.__getitem__)
            ratios[operation] = {
                "peer": fastest,
                "ratio": peers[fastest] / times["elgamal"][operation],
            }
    return {
        "format": FORMAT,
        "kernel": kernel,
        "threads": 1,
        "microseconds": times,
        "elgamal_against_fastest_peer": ratios,
        "missing": missing,
    }
