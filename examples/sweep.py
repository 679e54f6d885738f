"""A guest that tries parameters against a host that stands by, as in docs/hosting.md.

Copy it to the bank's folder of docs/deployment.md, and run it there. If it is broken off, run it
again. A host's refusal raises `vfl.RunError`, with the term in its message.
"""

from itertools import product
from pathlib import Path

import yaml

import vfl

job = yaml.safe_load(Path("job.yaml").read_text())
job["parties"]["bank"]["state"] = "out/.state"
for depth, rate in product([2, 3, 4, 5], [0.1, 0.2, 0.3, 0.4, 0.5]):
    out = Path(f"out/depth-{depth}-rate-{rate}")
    if not (out / "report.json").exists():
        params = {"max_depth": depth, "learning_rate": rate}
        report = vfl.train(job | {"params": params}, out, name="bank", resume=True)
        print(depth, rate, report["metrics"]["validation"]["auc"])
