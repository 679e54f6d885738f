"""The package as users install it, in a new environment outside the checkout."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

import fastahe
from tests.marks import long, slow
from tests.running import ROOT
from vfl.version import VERSION

SOURCE = (".py", ".html")


def call(*command, cwd):
    done = subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, cwd):
    return call(sys.executable, "-m", "uv", "--quiet", *arguments, cwd=cwd)


def wheel_of(part, folder):
    """From the tracked files alone. They keep their times, so that cargo reuses its last build."""
    for name in call("git", "ls-files", cwd=ROOT).splitlines():
        if not name.startswith("tests/"):
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / "source" / name)
    call(
        sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"./source/{part}", cwd=folder
    )
    shutil.rmtree(folder / "source")
    [wheel] = folder.glob(f"*-{VERSION}-cp310-abi3-*.whl")
    return wheel


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a part of the project in `env`: its wheel, or with pip from a git URL."""

    def by(way, part, *more):
        if way == "wheel":
            monkeypatch.setenv("CARGO_TARGET_DIR", str(ROOT / "native" / "target"))
            uv("venv", "--python", sys.executable, "env", cwd=tmp_path)
            uv("pip", "install", "--python", "env", wheel_of(part, tmp_path), *more, cwd=tmp_path)
        else:
            call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
            url = f"git+file://{ROOT}" + (f"#subdirectory={part}" if part else "")
            call("env/bin/pip", "install", "--quiet", "--no-compile", url, *more, cwd=tmp_path)

    return by


WAYS = [*slow("wheel"), *long("git")]


@pytest.mark.xdist_group("packaging")
@pytest.mark.parametrize("way", WAYS)
def test_an_installed_package_trains(tmp_path, install, way):
    install(way, "")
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


@pytest.mark.xdist_group("packaging")
@pytest.mark.parametrize("way", WAYS)
def test_fastahe_installs_alone_beside_numpy_1(tmp_path, monkeypatch, install, way):
    # numpy 1 has no wheels for later Pythons.
    install(way, "crypto", "numpy<2" if sys.version_info < (3, 13) else "numpy")
    script = "import importlib.metadata as m; print(*(each.name for each in m.distributions()))"
    listed = set(call("env/bin/python", "-c", script, cwd=tmp_path).split()) - {"pip", "setuptools"}
    assert listed == {"fastahe", "filelock", "gmpy2", "numpy", "platformdirs"}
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


def test_one_version_number_serves_python_and_rust():
    for name in ("native/Cargo.toml", "crypto/pyproject.toml"):
        assert re.findall(r'(?m)^version = "(.*)"', (ROOT / name).read_text()) == [VERSION], name
    for crate in (ROOT / "native").glob("*/Cargo.toml"):
        assert "version.workspace = true" in crate.read_text(), crate
    assert re.search(r"(?m)^## (\S+)", (ROOT / "CHANGELOG.md").read_text())[1] == VERSION


def test_only_the_upgrades_know_of_an_older_release():
    older = (
        r"(?i)(first|older|earlier|previous|last) (release|version)|release \d|format \d|revision"
    )
    folders = ("vfl", "crypto/fastahe", "datasets/vfl_datasets")
    paths = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in SOURCE]
    found = {path.parent for path in paths if re.search(older, path.read_text())}
    assert found == {ROOT / "vfl" / "upgrades"}
