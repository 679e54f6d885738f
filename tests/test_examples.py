import subprocess
import sys

import pytest

from tests.running import ROOT


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("confidential_balances", "shop 85999999980001\nmill 4000000144999\n"),
        ("sealed_bids", "west pays 970000000000\n"),
    ],
)
def test_the_uses_beyond_learning(name, expected):
    script = ROOT / "examples" / f"{name}.py"
    assert subprocess.check_output([sys.executable, script], text=True) == expected


@pytest.mark.full
def test_the_table_of_searches(tmp_path):
    call = [sys.executable, "-m", "vfl.bench.searches", tmp_path / "plot.png", "20"]
    assert subprocess.check_output(call, text=True).splitlines()[2].startswith("| 20 | 5 MiB |")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
