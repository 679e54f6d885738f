"""Programs written against release 0.1.0 keep working. Additions pass, and all else fails."""

import importlib
import inspect
import subprocess
import sys

import pytest

import fastahe
import fastahe.phe
from tests.jobs import customers, features
from tests.release import surface
from tests.release.recording import recorded
from tests.running import ROOT
from vfl import estimators

PYTHON, COMMANDS, JOBS = recorded("python"), recorded("commands"), recorded("jobs")
NEEDS_TORCH = [pytest.mark.full, pytest.mark.xdist_group("torch")]


def parameters(signature):
    """A recorded signature has only literals as defaults."""
    return list(inspect.signature(eval(f"lambda {signature[1:-1]}: None", {})).parameters.values())


def broken_calls(old, function):
    """The ways in which a call that fitted the signature `old` can now fail or change."""
    before, now = parameters(old), inspect.signature(function).parameters
    broken = []
    for position, was in enumerate(before):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            found = next((each for each in now.values() if each.kind is was.kind), None)
        else:
            found = now.get(was.name)
        if found is None:
            broken.append(f"{was.name} is gone")
        elif found.kind not in (was.kind, was.POSITIONAL_OR_KEYWORD):
            broken.append(f"{was.name} is of another kind")
        elif was.kind <= was.VAR_POSITIONAL and list(now).index(found.name) != position:
            broken.append(f"{was.name} has moved")
        elif was.default is not was.empty and repr(found.default) != repr(was.default):
            broken.append(f"{was.name} has another default")
    for each in now.values():
        gathers = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if each.default is each.empty and not gathers and each.name not in {p.name for p in before}:
            broken.append(f"{each.name} is new and required")
    return broken


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda a=0, b=1, d=3, *, e=4, c=2, **more: None, True),
        (lambda a, *, c=2: None, False),
        (lambda z, b=1, *, c=2: None, False),
        (lambda a, d=3, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda a, b=1, *, c=3: None, False),
        (lambda a, b, *, c=2: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_only_additions_leave_a_call_unbroken(function, fits):
    assert (not broken_calls("(a, b=1, *, c=2)", function)) == fits


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=NEEDS_TORCH if name == "vfl.nn" else ()) for name in PYTHON]
)
def test_names_and_signatures(name):
    if name == "vfl.nn":
        pytest.importorskip("torch")
    module, examples = importlib.import_module(name), surface.examples()
    assert set(PYTHON[name]) <= set(module.__all__)
    for member, was in PYTHON[name].items():
        thing = getattr(module, member)
        if "call" in was:
            assert not broken_calls(was["call"], thing), member
        if not inspect.isclass(thing):
            assert set(was) <= {"call"}, f"{member} was a class"
            continue
        assert set(was.get("bases", ())) <= {base.__name__ for base in thing.__mro__}, member
        # A plugin written for the release implements no more than these.
        assert set(getattr(thing, "__abstractmethods__", ())) <= set(was.get("abstract", ())), (
            member
        )
        # What every object has proves nothing: `==` and pickling would fall back in silence.
        present = set(getattr(examples.get(thing), "__dict__", ()))
        present |= {each for base in thing.__mro__[:-1] for each in vars(base)}
        assert set(was.get("attributes", ())) <= present, member
        for method, signature in was.get("methods", {}).items():
            assert not broken_calls(signature, getattr(thing, method)), f"{member}.{method}"


@pytest.mark.parametrize("name", PYTHON["vfl.estimators"])
def test_fitted_attributes(name):
    frame, estimator = customers(150), getattr(estimators, name)()
    estimator.set_params(**{"epochs" if "Logistic" in name else "n_estimators": 1})
    fitted = estimator.fit(features(frame), frame.y)
    for attribute in ("report_", "n_iter_", "n_features_in_", "feature_names_in_"):
        assert hasattr(fitted, attribute)
    assert hasattr(fitted, "classes_") == ("Regressor" not in name)


@pytest.mark.parametrize("command", COMMANDS)
def test_arguments_and_flags(command):
    now = surface.describe_commands()[command]
    for key, was in COMMANDS[command].items():
        assert now[key]["takes"] == was["takes"], key
        if not was["required"]:
            assert now[key] == was, key
    assert [key for key in now if now[key]["required"] and key not in COMMANDS[command]] == []


def test_the_flags_of_python_m_fastahe(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import os, sys; print(os.environ['FASTAHE_BACKEND'], *sys.argv[1:])")
    flags = ["--backend", "paillier", "--frac-bits", "20"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "fastahe", "run", *flags, script, "--own"], text=True
    )
    assert printed.split() == ["paillier", "--own"]


@pytest.mark.parametrize("name", JOBS)
def test_job_keys_with_their_defaults_and_words(name):
    now, was = surface.describe_job(JOBS[name]["given"]), JOBS[name]["loaded"]
    assert {key: now.get(key, "no such key") for key in was} == was


def test_backend_names():
    names = {"elgamal", "elgamal-bsgs", "ou", "paillier", "phe", "plain", "twisted-elgamal"}
    names |= {"bcp", "bfv", "cl", "dgk", "joye-libert"}
    assert names <= set(fastahe.backends())


@pytest.mark.parametrize("name", ["BACKEND", "FRAC_BITS", "KERNEL", "TABLE_BITS", "THREADS"])
def test_a_variable_of_fastahe_is_read(monkeypatch, name):
    def round_trip():
        public, secret = fastahe.phe.generate_paillier_keypair()
        secret.decrypt(public.encrypt(1.5))

    monkeypatch.setenv(f"FASTAHE_{name}", "nonsense")
    with pytest.raises(fastahe.UsageError, match=f"FASTAHE_{name}|no backend 'nonsense'"):
        round_trip()


@pytest.mark.parametrize(
    ("folder", "text"),
    [
        ("crypto", '"FASTAHE_CACHE"'),
        ("datasets", '"VFL_DATA_DIR"'),
        ("vfl", '"VFL_DEBUG"'),
        # With VFL_ in front.
        ("vfl", 'PYTHON_IMAGE"'),
        ("vfl", 'RUST_IMAGE"'),
        ("docker", "${VFL_MEMORY"),
        ("docker", "${VFL_USER"),
    ],
)
def test_the_sources_still_name_a_variable(folder, text):
    """To see these at work takes Docker, a download or a new process."""
    paths = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".yaml")]
    assert any(text in path.read_text("utf-8") for path in paths)
