"""Times this checkout against another: python -m tests.speed.against OTHER [PASSES] [WORD]

OTHER is a checkout whose native module is built. The two take turns on the same jobs, with one
thread a party, and must give the same scores. WORD picks the jobs whose names hold it.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.jobs import LOGISTIC, PROTOCOLS, public_frame, split_job, write_job
from tests.running import ROOT


def credit(protocol):
    train, validation, hosts = public_frame(Path(os.environ["VFL_DATA_DIR"]), "default_credit")
    params = {"epochs": 10} if protocol in LOGISTIC else {"n_estimators": 6, "guest_only_trees": 0}
    return split_job(train, protocol, hosts, validation, params=params)


JOBS = {f"default_credit, {each}": (credit, each) for each in PROTOCOLS}


def train(checkout, job, out):
    """The seconds and the bytes of a round, and the scores."""
    path = os.pathsep.join(str(checkout / part) for part in ("", "crypto", "datasets"))
    subprocess.run(
        [sys.executable, "-m", "vfl", "train", job, "--out", out],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": path, "FASTAHE_THREADS": "1"},
        check=True,
        capture_output=True,
    )
    report = json.loads((out / "report.json").read_text())
    seconds, size = (report[key]["train"] / report["iterations"] for key in ("seconds", "bytes"))
    return seconds, size, (out / report["guest"] / "scores.csv").read_bytes()


def main(other, passes="3", word=""):
    for name, (make, *arguments) in JOBS.items():
        if word not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            job, ours, theirs = write_job(make(*arguments), Path(folder)), [], []
            for number in range(int(passes)):
                ours.append(train(ROOT, job, Path(folder, f"ours{number}")))
                theirs.append(train(Path(other).resolve(), job, Path(folder, f"theirs{number}")))
        assert len({scores for *_, scores in ours + theirs}) == 1, f"{name}: the scores differ"
        (seconds, size, _), (other_seconds, other_size, _) = min(ours), min(theirs)
        print(
            f"{name}: a round takes {seconds:.3f} s against {other_seconds:.3f} s "
            f"({other_seconds / seconds:.2f}× as fast), and {size:,.0f} bytes against "
            f"{other_size:,.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
