"""python -m tests.fuzz TARGET FOLDER [libFuzzer's options]"""

import sys
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fastahe", "vfl", "vfl_datasets"]):
    from tests.fuzz.targets import TARGETS

    warnings.simplefilter("ignore")
    name, folder = sys.argv[1], Path(sys.argv[2])
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    seeds, check = TARGETS[name](folder)

for number, seed in enumerate(seeds):
    (corpus / f"seed{number}").write_bytes(seed)
atheris.Setup(
    [name, str(corpus), f"-artifact_prefix={folder}/", "-timeout=60", *sys.argv[3:]], check
)
atheris.Fuzz()
