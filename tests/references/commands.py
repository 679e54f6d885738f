"""docs/reference/commands.md, from the command's own help."""

import ast
import inspect

import typer.main

from fastahe.curve import TABLE_BITS
from tests.references import source
from tests.references.writing import described, table
from vfl import InputError, RunError
from vfl.commands import app
from vfl.commands.sections import SECTIONS, summary

EXIT_STATUSES = {
    0: "Success, perhaps with warnings. Also `vfl host` and `vfl serve` after a signal to stop.",
    RunError.exit_status: "The run failed, or `vfl ledger` has found a fault.",
    InputError.exit_status: "The command line, the job or the data is wrong, or a party refuses.",
    130: "A command was interrupted. A party that runs alone ends with 1 instead.",
}
VARIABLES = {
    "VFL_API_TOKEN": "The bearer token that `vfl serve` asks of its callers.",
    "VFL_DEBUG": "With `1`, an error shows its traceback.",
    "VFL_DATA_DIR": "A folder with the files of a job's `dataset`, as `uci/ionosphere.csv` and "
    "`mnist/*.gz`. Those that it lacks come from the cache, or else are downloaded.",
    "VFL_PYTHON_IMAGE": "The image that `vfl simulate` runs on, in place of Python's own.",
    "VFL_RUST_IMAGE": "The image that it builds in, in place of Rust's own.",
    "FASTAHE_THREADS": "The number of threads. By default there is one for each CPU that the "
    "process may use. A party's `threads` comes first.",
    "FASTAHE_KERNEL": "`avx512ifma` or `portable`. The default is the fastest that the CPU runs, "
    "and `bfv` always takes that.",
    "FASTAHE_TABLE_BITS": "Fixes the size of ElGamal's table, as in `vfl table build`, from "
    f"{TABLE_BITS[0]} to {TABLE_BITS[-1]}.",
    "FASTAHE_CACHE": "The folder of those tables. By default it is in the user's cache.",
    "FASTAHE_BACKEND": "The backend of `fastahe.phe` and `fastahe.fate`, as the runner's "
    "`--backend` sets it.",
    "FASTAHE_FRAC_BITS": "Their precision, as the runner's `--frac-bits` sets it.",
}


def _help(command, name):
    return described(inspect.cleandoc(command.help or ""), name)


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar + "..." * (parameter.nargs == -1)
    if parameter.is_flag:
        return parameter.opts[0]
    return f"{parameter.opts[0]} {described(parameter.metavar, parameter.opts[0])}"


def _default(parameter):
    if parameter.required:
        return "required"
    value = parameter.default
    return "" if value is None or value is False else f"`{getattr(value, 'value', value)}`"


def _meaning(command, parameter):
    """From the annotation, since some releases of Typer and Click lose an argument's help."""
    declared = inspect.signature(command.callback, eval_str=True).parameters[parameter.name]
    return described(declared.annotation.__metadata__[0].help, f"{command.name} {parameter.opts}")


def _command(name, command):
    shown = [each for each in command.params if not each.hidden]
    usage = [
        _spelling(each) if each.required else f"[{_spelling(each)}]"
        for each in shown
        if each.required or each.param_type_name == "argument"
    ]
    yield f"### `{name}`"
    yield _help(command, name)
    if shown:
        usage += ["[OPTIONS]"] * (len(usage) < len(shown))
        yield f"```text\n{name} {' '.join(usage)}\n```"
        rows = [(f"`{_spelling(each)}`", _default(each), _meaning(command, each)) for each in shown]
        yield table(("Argument or option", "Default", "Meaning"), rows)
    for own_name, each in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {own_name}", each)


def _runner():
    """Its parser exists only while it runs."""
    rows = []
    for node in ast.walk(source.find("fastahe.__main__", "main").node):
        match node:
            case ast.Call(ast.Attribute(attr="add_argument"), [ast.Constant(name)], keywords):
                given = {each.arg: getattr(each.value, "value", None) for each in keywords}
                spelling = f"{name} {given['metavar']}" if name[0] == "-" else given["metavar"]
                rows.append((f"`{spelling}`", described(given.get("help"), name)))
    yield "## `python -m fastahe run`"
    yield (
        "Runs a Python script with [`fastahe.phe`](python.md#fastahephe) in the place of "
        "python-paillier, and [`fastahe.fate`](python.md#fastahefate) in that of FATE's cipher."
    )
    yield table(("Argument or option", "Meaning"), rows)


def page():
    root = typer.main.get_command(app)
    yield "# The command line"
    yield _help(root, "vfl")
    yield "`vfl --version` shows the release. The [job file](job-file.md) has a page of its own."
    rows = [
        (f"[`vfl {name}`](#vfl-{name})", summary(root.commands[name]))
        for names in SECTIONS.values()
        for name in names
    ]
    yield table(("Command", "What it does"), rows)
    for title, names in SECTIONS.items():
        yield f"## {title}"
        for name in names:
            yield from _command(f"vfl {name}", root.commands[name])
    yield from _runner()
    yield "## Exit status"
    yield table(("Status", "Meaning"), [(str(key), text) for key, text in EXIT_STATUSES.items()])
    yield "## Environment variables"
    yield table(("Variable", "Meaning"), [(f"`{key}`", text) for key, text in VARIABLES.items()])
