"""The package as users install it, in a new environment outside the checkout."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

import fastahe
from tests.running import ROOT
from vfl.version import VERSION


def call(*command, cwd):
    done = subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def built_crates(monkeypatch):
    """Reuses the checkout's build of other people's crates. A clone's own are built anew."""
    target = ROOT / "native" / "target"
    if (target / "release").exists() and not (target / "packaging").exists():
        shutil.copytree(target / "release", target / "packaging" / "release")
    monkeypatch.setenv("CARGO_TARGET_DIR", str(target / "packaging"))


@pytest.mark.full
@pytest.mark.xdist_group("packaging")
@pytest.mark.usefixtures("built_crates")
@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_an_installed_package_trains(tmp_path, way):
    source = f"git+file://{ROOT}"
    if way == "wheel":
        call("git", "clone", "--quiet", ROOT, "clone", cwd=tmp_path)
        call(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./clone", cwd=tmp_path)
        shutil.rmtree(tmp_path / "clone")
        [source] = tmp_path.glob("vfl-*-cp310-abi3-*.whl")
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    call("env/bin/pip", "install", "--quiet", "--no-compile", source, cwd=tmp_path)
    shutil.copy(ROOT / "configs" / "quickstart.yaml", tmp_path)
    assert "validation" in call("env/bin/vfl", "train", "quickstart.yaml", cwd=tmp_path)

    script = """
import io, tarfile
from vfl.launch import image
print(*tarfile.open(fileobj=io.BytesIO(image._context())).getnames())
"""
    installed, checkout = (
        call(python, "-c", script, cwd=tmp_path) for python in ("env/bin/python", sys.executable)
    )
    assert installed == checkout


@pytest.mark.full
@pytest.mark.xdist_group("packaging")
@pytest.mark.usefixtures("built_crates")
@pytest.mark.parametrize("way", ["folder", pytest.param("git", marks=pytest.mark.long)])
def test_fastahe_installs_alone_beside_numpy_1(tmp_path, monkeypatch, way):
    call("git", "clone", "--quiet", ROOT, "clone", cwd=tmp_path)
    source = "./clone/crypto" if way == "folder" else f"git+file://{ROOT}#subdirectory=crypto"
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    # numpy 1 has no wheels for later Pythons.
    numpy = "numpy<2" if sys.version_info < (3, 13) else "numpy"
    call("env/bin/pip", "install", "--quiet", "--no-compile", source, numpy, cwd=tmp_path)
    shutil.rmtree(tmp_path / "clone")
    listed = call("env/bin/pip", "freeze", cwd=tmp_path)
    needed = ["fastahe", "filelock", "gmpy2", "numpy", "platformdirs"]
    assert re.findall(r"(?m)^\w+", listed) == needed
    monkeypatch.setenv("FASTAHE_CACHE", str(tmp_path / "tables"))
    script = f"""
import importlib.metadata, importlib.util, fastahe, phe
pk, sk = phe.generate_paillier_keypair()
assert sk.decrypt(pk.encrypt(2.5) * 2) == 5
assert fastahe.__all__ == {fastahe.__all__}
assert importlib.metadata.version("fastahe") == {VERSION!r}
assert not any(map(importlib.util.find_spec, ["vfl", "vfl_datasets"]))
"""
    (tmp_path / "script.py").write_text(script)
    call("env/bin/python", "-m", "fastahe", "run", "script.py", cwd=tmp_path)


def test_no_private_name_is_imported_from_another_package():
    """import-linter sees modules, but not the names in them, nor the native one."""
    for path in (path for folder in ("vfl", "datasets") for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", "")
                for alias in node.names:
                    assert not re.search(r"\._[^_]", f".{module}.{alias.name}"), path
