"""The ratios that each kind of machine has reached. A benchmark fails if it falls well below.

Ratios to a peer still differ between processors, by up to a factor of two. So each processor and
kernel has its own, which `scripts/verify --record tests/speed` writes to baselines.json.
"""

import json
import re
from pathlib import Path

import fastahe

PATH = Path(__file__).with_name("baselines.json")
# Times on a shared machine vary by about a third. Code that takes half as long again fails.
TOLERATED = 2 / 3


def this_machine():
    found = dict(re.findall(r"(?m)^(\w[\w ]*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
    keys = ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part")
    return f"{' '.join(found[key] for key in keys if key in found)}, {fastahe.kernel()}"


class Baselines:
    def __init__(self, path, machine):
        self._path, self._all = path, json.loads(path.read_text())
        self.ratios = self._all.setdefault(machine, {})

    def has_fallen(self, name, ratio):
        return ratio < TOLERATED * self.ratios.get(name, 0)

    def record(self, name, ratio):
        self.ratios[name] = float(f"{ratio:.3g}")
        text = json.dumps(self._all, indent=1, sort_keys=True, ensure_ascii=False)
        self._path.write_text(f"{text}\n")
