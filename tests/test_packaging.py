"""The packages as users install them, in new environments outside the checkout."""

import ast
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import fastahe
from fastahe._native import Runtime
from tests.marks import long, slow
from tests.running import ROOT
from vfl.launch import image
from vfl.version import VERSION

SOURCE = (".py", ".html")
QUICKSTART = ROOT / "configs" / "quickstart.yaml"
FASTAHE_VERSION = f"{VERSION}+vfl"
IMPORTS = "import fastahe._native, vfl.version; print(fastahe.__file__)"
# They share wheels, and cargo's folder.
together = pytest.mark.xdist_group("packaging")


def attempt(*command, cwd, **variables):
    outside = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    words = [str(part) for part in command]
    return subprocess.run(words, cwd=cwd, env=outside | variables, capture_output=True, text=True)


def call(*command, cwd, **variables):
    done = attempt(*command, cwd=cwd, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, cwd):
    return call(sys.executable, "-m", "uv", "--quiet", *arguments, cwd=cwd)


def install_wheels(*arguments, cwd):
    uv("venv", "--allow-existing", "--python", sys.executable, "env", cwd=cwd)
    uv("pip", "install", "--python", "env", *arguments, cwd=cwd)


def copy_of_checkout(folder):
    """The tracked files alone. They keep their times, so that cargo reuses its last build."""
    for name in call("git", "ls-files", cwd=ROOT).splitlines():
        if not name.startswith("tests/"):
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / "source" / name)
    return folder / "source"


def wheel_of(part, folder, **variables):
    source = copy_of_checkout(folder)
    (source / "docker" / "bank.key").touch()
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", source / part]
    call(*pip, cwd=folder, CARGO_TARGET_DIR=str(ROOT / "native" / "target"), **variables)
    shutil.rmtree(source)
    [wheel] = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """What `pip install .` builds."""
    return wheel_of("", tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def crypto(tmp_path_factory):
    return wheel_of("crypto", tmp_path_factory.mktemp("crypto"))


@pytest.fixture(scope="module")
def pure(tmp_path_factory):
    """The wheel of vfl that scripts/wheels builds."""
    return wheel_of("", tmp_path_factory.mktemp("pure"), VFL_WITHOUT_FASTAHE="1")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    (folder / "vfl-0.0.1-py3-none-any.whl").touch()
    call(ROOT / "scripts" / "wheels", folder, cwd=ROOT)
    return sorted(folder.iterdir())


def another_fastahe(folder, version):
    """A wheel of that name which is not ours."""
    texts = {
        "fastahe/__init__.py": "raise SystemExit('not ours')",
        f"fastahe-{version}.dist-info/METADATA": (
            f"Metadata-Version: 2.1\nName: fastahe\nVersion: {version}\n"
        ),
        f"fastahe-{version}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"fastahe-{version}.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(path := folder / f"fastahe-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in texts.items():
            wheel.writestr(name, text)
    return path


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return set(archive.namelist())


@pytest.fixture
def install(tmp_path, request):
    """Installs a part of the project in `env`: a wheel built from source, or by pip's own build."""

    def by(way, part, *more):
        if way == "wheel":
            wheel = request.getfixturevalue(part or "whole")
            assert "-cp310-abi3-" in wheel.name
            install_wheels(wheel, *more, cwd=tmp_path)
            return
        if way == "git":
            source = f"git+file://{ROOT}" + (f"#subdirectory={part}" if part else "")
        else:
            uv("build", "--sdist", "--out-dir", ".", copy_of_checkout(tmp_path), cwd=tmp_path)
            shutil.rmtree(tmp_path / "source")
            source = f"./vfl-{VERSION}.tar.gz"
        call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
        call("env/bin/pip", "install", "--quiet", "--no-compile", source, *more, cwd=tmp_path)

    return by


def assert_trains_and_has_the_images_sources(folder, **variables):
    shutil.copy(QUICKSTART, folder)
    assert "validation" in call("env/bin/vfl", "train", QUICKSTART.name, cwd=folder, **variables)
    script = "from vfl.launch import image; open('context.tar', 'wb').write(image._context())"
    call("env/bin/python", "-c", script, cwd=folder)
    with (
        tarfile.open(folder / "context.tar") as installed,
        tarfile.open(fileobj=io.BytesIO(image._context())) as checkout,
    ):
        assert installed.getnames() == checkout.getnames()


WAYS = [*slow("wheel"), *long("git")]


@together
@pytest.mark.parametrize("way", [*WAYS, *long("sdist")])
def test_an_installed_package_trains(tmp_path, install, way):
    install(way, "")
    assert_trains_and_has_the_images_sources(tmp_path)


@together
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
assert importlib.metadata.version("fastahe") == {FASTAHE_VERSION!r}
assert not any(map(importlib.util.find_spec, ["vfl", "vfl_datasets"]))
"""
    (tmp_path / "script.py").write_text(script)
    call("env/bin/python", "-m", "fastahe", "run", "script.py", cwd=tmp_path)


@together
@pytest.mark.full
def test_no_build_of_vfl_has_a_file_of_fastahes_wheel(whole, pure, crypto):
    assert "fastahe/_native.abi3.so" in files_in(crypto)
    assert files_in(crypto) & (files_in(whole) | files_in(pure)) == set()
    assert [name for name in files_in(pure) if "fastahe" in name or name.endswith(".pth")] == []


@together
@pytest.mark.full
def test_no_wheel_takes_what_a_user_keeps_beside_the_compose_files(whole, pure):
    for wheel in (whole, pure):
        names = {Path(name).name for name in files_in(wheel) if "/docker/" in name}
        assert names == {"Dockerfile", "requirements.py", "stand-ins"}


@together
@pytest.mark.full
@pytest.mark.parametrize(
    ("removed", "left"), [("fastahe", IMPORTS), ("vfl", "import fastahe")], ids=["fastahe", "vfl"]
)
def test_removing_one_leaves_the_other_whole(tmp_path, whole, crypto, removed, left):
    install_wheels(crypto, cwd=tmp_path)
    install_wheels("--no-deps", whole, cwd=tmp_path)
    uv("pip", "uninstall", "--python", "env", removed, cwd=tmp_path)
    call("env/bin/python", "-c", left, cwd=tmp_path)


@together
@pytest.mark.full
def test_vfl_from_source_keeps_to_its_own_fastahe(tmp_path, whole):
    install_wheels("numpy", "gmpy2", another_fastahe(tmp_path, "0.1"), cwd=tmp_path)
    install_wheels("--no-deps", whole, cwd=tmp_path)
    assert "_vfl_private" in call("env/bin/python", "-c", IMPORTS, cwd=tmp_path)


@together
@pytest.mark.full
def test_the_wheel_of_vfl_takes_no_fastahe_that_pypi_could_hold(tmp_path, pure, crypto):
    for version in (VERSION, f"{VERSION}.post1", "99"):
        another_fastahe(tmp_path, version)
    uv("venv", "--python", sys.executable, "env", cwd=tmp_path)
    with zipfile.ZipFile(pure) as wheel:
        metadata = wheel.read(f"vfl-{VERSION}.dist-info/METADATA").decode()
    [required] = re.findall(r"(?m)^Requires-Dist: (fastahe.*)", metadata)
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", "env", "--no-deps"]
    command += ["--no-index", "--find-links", ".", required]
    assert "no version of fastahe" in attempt(*command, cwd=tmp_path).stderr
    shutil.copy(crypto, tmp_path)
    call(*command, cwd=tmp_path)


@together
@pytest.mark.long
def test_the_released_wheels_are_for_any_linux_and_share_no_file(released):
    machine = os.uname().machine
    native, pure = released
    assert pure.name == f"vfl-{VERSION}-py3-none-any.whl"
    assert native.name.startswith(f"fastahe-{FASTAHE_VERSION}-cp310-abi3-")
    assert f"manylinux_2_17_{machine}" in native.name
    assert files_in(native) & files_in(pure) == set()
    with zipfile.ZipFile(native) as wheel:
        needed = re.findall(rb"GLIBC_2\.(\d+)", wheel.read("fastahe/_native.abi3.so"))
    assert max(map(int, needed)) <= 17


def newest_python(request):
    """On the PATH or in pyenv, as scripts/test-versions finds it."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    path = os.pathsep.join([os.environ["PATH"], *map(str, pyenv.glob("versions/*/bin"))])
    command = [sys.executable, "-m", "uv", "python", "list", "--only-installed", request]
    found = call(*command, cwd="/", PATH=path).split()
    assert found, f"There is no Python for {request}. Install one."
    return Path("/", found[1])


@together
@pytest.mark.long
@pytest.mark.parametrize("python", ["cpython@3.10", "cpython>=3.10"])
def test_the_released_wheels_train_without_a_compiler(tmp_path, released, python):
    call(newest_python(python), "-m", "venv", "env", cwd=tmp_path)
    print(call("env/bin/python", "--version", cwd=tmp_path))
    bare = {"PATH": str(tmp_path / "env" / "bin")}
    native, pure = released
    pip = ["env/bin/pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
    call(*pip, native, f"{pure}[serve]", cwd=tmp_path, **bare)
    call("env/bin/pip", "check", cwd=tmp_path)
    script = "import fastapi, fastahe._native as native; print(*native.Runtime.kernels())"
    assert call("env/bin/python", "-c", script, cwd=tmp_path).split() == Runtime.kernels()
    for kernel in Runtime.kernels():
        assert_trains_and_has_the_images_sources(tmp_path, FASTAHE_KERNEL=kernel, **bare)


@together
@pytest.mark.long
def test_the_released_wheels_train_on_a_system_that_has_no_compiler(released):
    call(ROOT / "docker" / "stand-ins", "python", cwd=ROOT)
    script = f"""
for tool in cc gcc clang cargo rustc; do command -v $tool && exit 1; done
python3 -m venv /env && /env/bin/pip install --quiet --no-compile /dist/*.whl &&
    /env/bin/vfl train /{QUICKSTART.name} --out /tmp/model
"""
    mounts = [f"{released[0].parent}:/dist:ro", f"{QUICKSTART}:/{QUICKSTART.name}:ro"]
    docker = ["docker", "run", "--rm", "--network=host", *(f"--volume={each}" for each in mounts)]
    assert "validation" in call(*docker, "vfl-stand-in:python", "sh", "-c", script, cwd=ROOT)


def test_no_private_name_is_imported_from_another_package():
    """import-linter sees modules, but not the names in them, nor the native one."""
    for path in (path for folder in ("vfl", "datasets") for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", "")
                for alias in node.names:
                    assert not re.search(r"\._[^_]", f".{module}.{alias.name}"), path


def test_one_version_number_serves_python_and_rust():
    for name, version in ("native/Cargo.toml", VERSION), ("crypto/pyproject.toml", FASTAHE_VERSION):
        assert re.findall(r'(?m)^version = "(.*)"', (ROOT / name).read_text()) == [version], name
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
