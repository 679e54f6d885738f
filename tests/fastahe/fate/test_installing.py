"""How the swap reaches each process, with a package of empty classes in FATE's place."""

import os
import subprocess
import sys

import pytest

from fastahe.fate._patch import _REGRESSIONS, _SECRET_SHARED

LAYER = """
from fate.arch.context._cipher import PHECipherBuilder
class {name}:
    def __init__(self, kind):
        self.cipher = PHECipherBuilder().setup(dict(kind=kind))
"""
REGRESSION = """
import fate.arch
from fastahe.fate._context import MODEL
class {name}:
    def fit(self):
        return MODEL.get().name
"""
MODULES = {
    "fate/arch/__init__.py": "",
    "fate/arch/context/_cipher.py": """
class PHECipherBuilder:
    kind = "mock"
    def setup(self, options=None):
        return "stock"
""",
    "fate/arch/computing/serdes/_restricted_serdes.py": """
class Whitelist:
    deserialize_whitelist = {"theirs": {"Own"}}
""",
    "fate/arch/federation/api/_serdes.py": """
class TableRemotePersistentUnpickler:
    __ALLOW_CLASSES = {}
""",
    **{
        f"fate/arch/protocol/mpc/nn/sshe/{module}.py": "".join(
            LAYER.format(name=name) for name in names
        )
        for module, names in _SECRET_SHARED.items()
    },
    "fate/ml/glm/__init__.py": "".join(REGRESSION.format(name=name) for name in _REGRESSIONS),
    "sitecustomize.py": "import os; os.environ['OWN'] = 'ran'",
}
SPAWNING = """
import multiprocessing, os

def report():
    from fate.arch.computing.serdes._restricted_serdes import Whitelist
    from fate.arch.context._cipher import PHECipherBuilder
    print(PHECipherBuilder.setup.is_fastahe, PHECipherBuilder().setup(), os.environ["OWN"])
    print(*sorted(set().union(*Whitelist.deserialize_whitelist.values())), flush=True)

if __name__ == "__main__":
    {first}
    report()
    del os.environ["OWN"]
    child = multiprocessing.get_context("spawn").Process(target=report)
    child.start()
    child.join()
"""
RUNNER, INSTALL = ["-m", "fastahe", "run"], "import fastahe.fate; fastahe.fate.install()"


@pytest.fixture
def python(tmp_path):
    def run(arguments, script, version="2.2.0"):
        for name, text in (MODULES | {"fate/__init__.py": f"__version__ = {version!r}"}).items():
            (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "site" / name).write_text(text)
        (tmp_path / "script.py").write_text(script)
        paths = filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")])
        return subprocess.run(
            [sys.executable, *arguments, tmp_path / "script.py"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize(("arguments", "first"), [(RUNNER, ""), ([], INSTALL)])
def test_spawned_processes_are_swapped_and_no_secret_key_is_allowed_in(python, arguments, first):
    done = python(arguments, SPAWNING.format(first=first))
    assert done.stdout == "True stock ran\nCoder Evaluator Own PublicKey Vector\n" * 2, done.stderr


@pytest.mark.parametrize("version", ["2.1.1", "2.20.0", "3.0"])
@pytest.mark.parametrize(("arguments", "script"), [(RUNNER, "import fate.arch"), ([], INSTALL)])
def test_another_version_is_refused(python, arguments, script, version):
    said = python(arguments, script, version).stderr
    assert f"FATE 2.2 only, and the FATE here is {version}" in said


def test_a_secret_shared_model_is_refused(python):
    script = """
from fate.arch.protocol.mpc.nn.sshe.lr_layer import SSHELogisticRegressionLayer as Layer
print(Layer("mock").cipher)
Layer("paillier")
"""
    done = python(RUNNER, script)
    assert (done.stdout, "secret-shared (SSHE)" in done.stderr) == ("stock\n", True)


@pytest.mark.parametrize(
    ("arguments", "first"), [(RUNNER, ""), ([], INSTALL), ([], f"import fate.ml.glm; {INSTALL}")]
)
def test_the_cipher_knows_of_a_regression_only_while_it_fits(python, arguments, first):
    script = f"""
import multiprocessing

def report():
    from fate.ml.glm import MODEL, CoordinatedLRModuleHost
    print(CoordinatedLRModuleHost().fit(), MODEL.get().name, flush=True)

if __name__ == "__main__":
    {first}
    report()
    multiprocessing.get_context("spawn").Process(target=report).start()
"""
    done = python(arguments, script)
    assert done.stdout == "REGRESSION_HOST OTHER\n" * 2, done.stderr
