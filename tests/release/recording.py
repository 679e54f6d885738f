"""What release 0.1.0 offered and computed, as tests/samples/release1 holds it."""

from pathlib import Path

import yaml

SAMPLES = Path(__file__).parents[1] / "samples" / "release1"


def recorded(name):
    return yaml.safe_load((SAMPLES / f"{name}.yaml").read_text("utf-8"))
