"""Writes a first job for some data files, with its guesses marked."""

import json
import os
import re
from pathlib import Path

import pyarrow.compute as pc

from vfl.data.columns import MAX_CATEGORIES
from vfl.errors import InputError, suggest
from vfl.events import Log
from vfl.model.objectives import Binary, Multiclass, Regression
from vfl.protocols import PROTOCOLS
from vfl_datasets import cells
from vfl_datasets.categories import read_categories
from vfl_datasets.reading import read_table
from vfl_datasets.table import FileForm, Table, fold

_LABEL_WORDS = ("label", "target", "y", "class", "default", "outcome", "churn", "fraud")


def _quoted(text: str) -> str:
    plain = re.fullmatch(r"[\w./][\w./-]*", text, re.ASCII) and text != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)


def _listed(names: list[str]) -> str:
    return _quoted(names[0]) if len(names) == 1 else f"[{', '.join(map(_quoted, names))}]"


def _guess_id(table: Table, others: list[Table]) -> str:
    """A column without repeats, best one that all files have or that is called like an id."""

    def merit(name: str) -> tuple[bool, bool]:
        shared = bool(others) and all(fold(name) in map(fold, other.columns) for other in others)
        like_an_id = re.search(r"(^|[\W_])(idx?|key)$", fold(name)) or name.endswith(("ID", "Id"))
        return bool(like_an_id), shared

    for name in sorted(table.columns, key=merit, reverse=True):
        likely = any(merit(name)) or name == next(iter(table.columns))
        if likely and pc.count_distinct(cells.text(table, name)).as_py() == len(table):
            return name
    raise InputError(f"No column of {table.source} looks like an id. Name it with --id.")


def _guess_label(table: Table, ids: list[str]) -> str:
    others = [name for name in table.columns if name not in ids]
    named = [name for word in _LABEL_WORDS for name in others if fold(name) == word]
    binary = named or [name for name in others if len(read_categories(table, name).names) == 2]
    if not named and len(binary) != 1:
        raise InputError(
            f"Cannot tell which column of {table.source} is the label. Name it with --label."
        )
    return binary[0]


def _objective(table: Table, label: str) -> str:
    classes = read_categories(table, label).names
    whole = all(re.fullmatch(r"-?\d+", name) for name in classes)
    numeric = cells.numbers_if_most(table, label, "Mend the cell.") is not None
    if len(classes) <= 2:
        return Binary.name
    class_numbers = whole and len(classes) <= 20
    return Regression.name if numeric and not class_numbers else Multiclass.name


def _party_names(files: list[Path]) -> list[str]:
    names = [
        re.sub(r"[^A-Za-z0-9_-]+", "_", file.name.split(".")[0]).strip("_-")[:63] for file in files
    ]
    if all(names) and len({name.lower() for name in [*names, "coordinator"]}) > len(names):
        return names
    return ["guest", *(f"host{number}" for number in range(1, len(files)))]


def _party_lines(table: Table, path: str, ids: list[str], label: str | None) -> list[str]:
    lines = [
        f"role: {'guest' if label else 'host'}",
        f"data: {_quoted(path)}",
        f"id: {_listed(ids)}  # read as text: 007 is not 7",
    ]
    if label:
        lines += [
            f"label: {_quoted(label)}",
            "# predict: applicants.csv  # the rows for vfl predict to score",
            "# address: this.machine:7000  # where hosts reach it in vfl party",
        ]
    words = [
        name
        for name in table.columns
        if name not in (*ids, label)
        and cells.numbers_if_most(table, name, "Mend the cell.", 1) is None
    ]
    free_text = [
        name
        for name in words
        if len(read_categories(table, name).names) > min(MAX_CATEGORIES, len(table) / 2)
    ]
    if free_text:
        lines.append(f"drop: {_listed(free_text)}  # too many different texts for categories")
    return [*lines, "# categorical: [postcode]  # numbers that are really names"]


def draft(
    files: list[Path], ids: list[str], label: str | None, protocol: str, folder: Path, log: Log
) -> str:
    """Paths in the job are relative to `folder`."""
    if protocol not in PROTOCOLS:
        raise InputError(f"There is no protocol {protocol!r}. {suggest(protocol, PROTOCOLS)}")
    tables = [read_table(file, FileForm(), ids) for file in files]
    for warning in (warning for table in tables for warning in table.warnings):
        log.warn(warning)
    own_ids = [
        [table.find(name, "--id") for name in ids]
        or [_guess_id(table, [each for each in tables if each is not table])]
        for table in tables
    ]
    label = tables[0].find(label, "--label") if label else _guess_label(tables[0], own_ids[0])
    lines = [
        "# The ids, the label and the objective are guesses unless you named them.",
        f"protocol: {protocol}  # one of {', '.join(PROTOCOLS)}",
        "backend: elgamal  # or paillier",
        "validation_fraction: 0.2  # or give the guest a `validation` file",
        "parties:",
    ]
    for number, (name, file, table) in enumerate(
        zip(_party_names(files), files, tables, strict=True)
    ):
        own = _party_lines(
            table, os.path.relpath(file, folder), own_ids[number], None if number else label
        )
        lines += [f"  {name}:", *(f"    {line}" for line in own)]
    if len(files) == 1:
        lines += ["  partner:  # use the name that the other side uses", "    role: host"]
    family = PROTOCOLS[protocol].params
    params = {key: family.model_fields[key].default for key in family.drafted}
    if "objective" in params:
        params["objective"] = _objective(tables[0], label)
    return "\n".join(
        [*lines, "params:", *(f"  {key}: {value}" for key, value in params.items()), ""]
    )
