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
