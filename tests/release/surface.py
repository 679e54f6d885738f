"""Describes the public surface in plain data, by public names alone."""

import importlib
import inspect
from pathlib import Path

import typer.main
from pydantic import BaseModel

import fastahe
import fastahe.phe
from vfl.commands import app
from vfl.run.loading import load_job

MODULES = (
    "fastahe",
    "fastahe.plugin",
    "fastahe.conformance",
    "fastahe.raw_paillier",
    "fastahe.phe",
    "fastahe.phe.encoding",
    "fastahe.phe.paillier",
    "fastahe.phe.util",
    "vfl",
    "vfl.estimators",
    "vfl.nn",
)
# Only functions make these, so their constructors are internal.
MADE_BY_FUNCTIONS = ("Blinding", "Encoded", "EncryptedArray", "PublicKey", "SecretKey")
DUNDERS_OF_EVERY_CLASS = ("__init__", "__new__", "__setattr__", "__delattr__", "__replace__")
# Parts of a report whose keys come from the data or from timing.
COUNTERS = (".importance", ".*.messages", ".*.rounds", ".*.waiting")


def signature(function):
    """As in source code, without annotations."""
    whole = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
    return str(inspect.Signature(bare))


def examples():
    """An instance of each class that sets attributes when it is made."""
    public, secret = fastahe.generate_keys()
    phe_public, phe_secret = fastahe.phe.generate_paillier_keypair()
    encoded = fastahe.phe.EncodedNumber.encode(phe_public, 1)
    instances = [public, secret, public.encrypt([1]), fastahe.encode([1])]
    instances += [phe_public, phe_secret, phe_public.encrypt(1), encoded]
    return {type(each): each for each in instances}


def _ours(thing):
    return str(getattr(thing, "__module__", "")).split(".")[0] in ("fastahe", "vfl")


def _member_names(kind):
    """Its own and the inherited ones, apart from those of other libraries."""
    names = set(getattr(examples().get(kind), "__dict__", ()))
    names |= {name for base in kind.__mro__ if _ours(base) for name in vars(base)}
    # scikit-learn adds these to each subclass.
    names -= {"set_fit_request", "set_score_request"}
    return sorted(
        name
        for name in names
        if not name.startswith("_")
        or (
            name.endswith("__")
            and name not in DUNDERS_OF_EVERY_CLASS
            and inspect.isfunction(getattr(kind, name))
            and _ours(getattr(kind, name))
        )
    )


def _describe_class(kind):
    described = {}
    if issubclass(kind, BaseException):
        described["bases"] = [base.__name__ for base in kind.__mro__[1:-2]]
    elif kind.__name__ not in MADE_BY_FUNCTIONS and not hasattr(kind, "__members__"):
        described["call"] = signature(kind)
    if inspect.isabstract(kind):
        described["abstract"] = sorted(kind.__abstractmethods__)
    attributes, methods = [], {}
    for name in _member_names(kind):
        member = getattr(kind, name, None)
        if inspect.isroutine(member) and _ours(member) and not name.startswith("_"):
            methods[name] = signature(member)
        else:
            # Operators count here, since nobody names their parameters.
            attributes.append(name)
    return described | {"attributes": attributes, "methods": methods}


def describe_module(name):
    module, described = importlib.import_module(name), {}
    for member in module.__all__:
        thing = getattr(module, member)
        if inspect.isclass(thing) and _ours(thing):
            described[member] = _describe_class(thing)
        else:
            described[member] = {"call": signature(thing)} if inspect.isfunction(thing) else {}
    return described


def describe_commands(command=None, name="vfl"):
    """Arguments by their position from 0, and flags by each of their spellings."""
    command, inputs = command or typer.main.get_command(app), {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        if getattr(each, "is_flag", False):
            takes = "nothing"
        else:
            takes = "many" if each.multiple or each.nargs != 1 else "one"
        described = {"takes": takes, "required": each.required, "default": _plain(each.default)}
        keys = [arguments.index(each)] if each in arguments else each.opts + each.secondary_opts
        inputs |= {key: dict(described) for key in keys}
    found = {name: inputs}
    for word, below in getattr(command, "commands", {}).items():
        found |= describe_commands(below, f"{name} {word}")
    return found


def _plain(value):
    return value.name or "." if isinstance(value, Path) else value


def _dotted(value, key):
    if not isinstance(value, BaseModel | dict):
        return {key[1:]: _plain(value)}
    found = {}
    for name, part in dict(value).items():
        found |= _dotted(part, f"{key}.{name}")
    return found


def describe_job(given):
    """The value of every key once the job is loaded. Of a path, only the last part."""
    return _dotted(load_job(given), "")


def report_keys(content, key=""):
    """The dotted keys of its values, with [] for a list's items and * for any party or link."""
    parts = []
    if isinstance(content, list):
        parts = [(f"{key}[]", item) for item in content]
    elif isinstance(content, dict) and not key.endswith(COUNTERS):
        by_name = key.endswith((".parties", ".links", ".bytes.messages"))
        parts = [(f"{key}.{'*' if by_name else name}", part) for name, part in content.items()]
    found = {key[1:]} if key else set()
    return found.union(*(report_keys(part, name) for name, part in parts))
