"""Writes a first job for some data files, with its guesses marked."""

import json
import os
import re
from pathlib import Path

import pyarrow.compute as pc

from vfl.data.columns import MAX_CATEGORIES, is_nearly_distinct
from vfl.data.id_shapes import IdShape, shape_of
from vfl.data.target import Target
from vfl.errors import InputError, listing, suggest
from vfl.events import Log
from vfl.job.databases import is_url
from vfl.objectives import Binary, Multiclass, Regression
from vfl.protocols import ALL, PROTOCOLS
from vfl_datasets import cells
from vfl_datasets.categories import are_mostly_digits, read_categories
from vfl_datasets.errors import DataError
from vfl_datasets.measures import guess_numbers
from vfl_datasets.reading import read_table
from vfl_datasets.table import FileForm, Table, fold

_LABEL_WORDS = ("label", "target", "y", "class", "default", "outcome", "churn", "fraud")


def _escaped(text: str) -> str:
    """YAML refuses control characters, and odd spaces would not be seen."""
    return "".join(
        each if each.isprintable() else f"\\U{ord(each):08x}"
        for each in json.dumps(text, ensure_ascii=False)
    )


def _quoted(text: str) -> str:
    plain = re.fullmatch(r"[\w./][\w./-]*", text, re.ASCII) and text != "null"
    return text if plain else _escaped(text)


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


def _ids_by_file(ids: list[str], parties: list[str], files: list[Path]) -> list[list[str]]:
    """A file goes by its party's name or its own. One that is not named gets the plain ids."""
    plain: list[str] = []
    own: list[list[str]] = [[] for _ in files]
    for text in ids:
        name, equals, column = text.partition("=")
        named = [at for at, each in enumerate(parties) if equals and fold(each) == fold(name)] or [
            at
            for at, file in enumerate(files)
            if equals and name in (str(file), file.name, file.name.split(".")[0])
        ]
        for at in named:
            own[at].append(column)
        if not named:
            plain.append(text)
    return [each or plain for each in own]


def _find_id(table: Table, name: str, parties: list[str]) -> str:
    party, equals, _ = name.partition("=")
    if equals and fold(name) not in map(fold, table.columns):
        raise InputError(f"--id {name} names no party {party!r}. {suggest(party, parties)}")
    return table.find(name, "--id")


def _normalize_line(shapes: list[IdShape]) -> list[str]:
    """For all parties, if the ids of any look like those that people type."""
    columns = [column for shape in shapes for column in shape.columns]
    if any(column.kind == "email" for column in columns):
        return ["# normalize: email  # ignores capitals, and leaves out blank and shared ids"]
    if any(column.starts_with_plus for column in columns):
        return ["# normalize: {phone: GB}  # the country of numbers that lack a country code"]
    if any(column.has_separators for column in columns):
        return ["# normalize: digits  # or {phone: GB} for telephone numbers of that country"]
    return []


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
    numeric = len(classes) > 2 and guess_numbers(table, label, lambda _: None) is not None
    if len(classes) <= 2:
        return Binary.name
    class_numbers = whole and len(classes) <= 20
    return Regression.name if numeric and not class_numbers else Multiclass.name


def _party_names(files: list[Path], role: str) -> list[str]:
    names = [
        re.sub(r"[^A-Za-z0-9_-]+", "_", file.name.split(".")[0]).strip("_-")[:63] for file in files
    ]
    taken = ["coordinator", "partner"] if len(files) == 1 else ["coordinator"]
    if all(names) and len({name.lower() for name in [*names, *taken]}) == len(names) + len(taken):
        return names
    return [role, *(f"host{number}" for number in range(1, len(files)))]


def _label_lines(table: Table, label: str, log: Log) -> list[str]:
    lines = [f"label: {_quoted(label)}"]
    if len(classes := read_categories(table, label, none_is_a_name=True).names) == 2:
        try:
            other, positive = Target.fit(table, label, Binary, None).classes
        except DataError as error:
            log.warn(str(error))
            choices = " or ".join(map(_quoted, classes))
            lines.append(f"# positive_label:  # needed: the one to predict, {choices}")
        else:
            lines.append(f"positive_label: {_quoted(positive)}  # or {_quoted(other)}")
    return [
        *lines,
        "# predict: applicants.csv  # the rows for vfl predict to score",
        "# address: this.machine:7000  # where hosts reach it in vfl party",
    ]


def _key_for(table: Table, name: str, log: Log) -> str | None:
    """`drop` or `categorical`, if the column needs one."""
    try:
        if guess_numbers(table, name, log.warn) is not None:
            return None
        found = read_categories(table, name)
    except DataError as error:
        # A key in the job may settle it, so the job is still written.
        log.warn(str(error))
        return None
    filled = int(found.counts().sum())
    nearly_distinct = is_nearly_distinct(len(found.names), filled)
    if nearly_distinct or len(found.names) > min(MAX_CATEGORIES, len(table) / 2):
        return "drop"
    return "categorical" if are_mostly_digits(found) else None


def _party_lines(
    name: str, table: Table, path: str, ids: list[str], label: str | None, log: Log
) -> list[str]:
    table.not_numbers = set(ids)
    lines = [
        f"role: {'guest' if label else 'host'}",
        f"data: {_quoted(path)}",
        f"id: {_listed(ids)}  # read as text: 007 is not 7",
        *(_label_lines(table, label, log) if label else ()),
        f"# tls: {{ca: certs/ca.pem, cert: certs/{name}.crt, key: certs/{name}.key}}"
        "  # for vfl party; see vfl certs",
    ]
    features = [column for column in table.columns if column not in (*ids, label)]
    keys = {column: _key_for(table, column, log) for column in features}
    if free_text := [column for column in features if keys[column] == "drop"]:
        lines.append(f"drop: {_listed(free_text)}  # too many different texts for categories")
    if not label:
        lines.append("# disclose: true  # lets the guest call these columns by name, as in reasons")
        lines.append("# max_exposure: 0.7  # one of its terms, which vfl check --name lists")
    if codes := [column for column in features if keys[column] == "categorical"]:
        log.warn(
            f"{table.source} has texts with numbers in them: "
            f"{listing(list(map(repr, codes)), 5)}. The job lists them under `categorical`. If "
            "they are amounts, write them as numbers."
        )
        return [*lines, f"categorical: {_listed(codes)}  # taken for codes, which have no order"]
    return [*lines, "# categorical: [postcode]  # numbers that are really names"]


def _absent_parties(role: str) -> list[str]:
    """Those that a side with one file knows only by name."""
    lines = ["  partner:  # use the name that the other side uses"]
    if role == "guest":
        return [*lines, "    role: host"]
    return [
        *lines,
        "    role: guest",
        "    # address: their.machine:7000  # where vfl party reaches it",
    ]


def _agreed_lines(protocol: str, objective: str | None, hosts: int) -> tuple[list[str], list[str]]:
    """What all sides must have alike: the lines above the parties, and those below them."""
    family = PROTOCOLS[protocol].params
    defaults = family.model_validate({"objective": objective})
    params = {key: getattr(defaults, key) for key in family.drafted}
    above = [f"protocol: {protocol}  # one of {', '.join(PROTOCOLS)}"]
    below = ["params:", *(f"  {key}: {value}" for key, value in params.items())]
    for variant in (each.variant for each in ALL if each.name == protocol):
        if variant is not None and hosts <= variant.most_hosts:
            key, value = variant.setting
            line = f"{key.removeprefix('params.')}: {value}  # {variant.benefit}"
            if key.startswith("params."):
                below.append(f"  {line}")
            else:
                above.append(line)
    return [*above, "backend: elgamal  # or paillier"], below


def draft(
    files: list[Path],
    ids: list[str],
    label: str | None,
    protocol: str,
    folder: Path,
    log: Log,
    role: str = "guest",
) -> str:
    """Paths in the job are relative to `folder`. `role` is that of the first file's party."""
    if protocol not in PROTOCOLS:
        raise InputError(f"There is no protocol {protocol!r}. {suggest(protocol, PROTOCOLS)}")
    if role not in ("guest", "host"):
        raise InputError(f"--role takes guest or host, not {role!r}.")
    if role == "host" and (label or len(files) > 1):
        raise InputError("A host has one file and no label. Give only that file, and no --label.")
    if any(map(is_url, files)):
        raise InputError(
            "vfl init reads files, and no database. Give it some of the rows as CSV or Parquet, "
            "and then write the job's `data` as {database: URL, query: SQL}."
        )
    names = _party_names(files, role)
    asked = _ids_by_file(ids, names, files)
    tables = [read_table(file, FileForm(), own) for file, own in zip(files, asked, strict=True)]
    for warning in (warning for table in tables for warning in table.warnings):
        log.warn(warning)
    own_ids = [
        [_find_id(table, name, names) for name in own]
        or [_guess_id(table, [each for each in tables if each is not table])]
        for table, own in zip(tables, asked, strict=True)
    ]
    firsts = [cells.text(table, own[0]) for table, own in zip(tables, own_ids, strict=True)]
    hint = _normalize_line([shape_of(each) for each in firsts])
    if role == "guest":
        label = tables[0].find(label, "--label") if label else _guess_label(tables[0], own_ids[0])
    parties = []
    for number, (name, file, table) in enumerate(zip(names, files, tables, strict=True)):
        path = os.path.relpath(file, folder)
        own = _party_lines(name, table, path, own_ids[number], None if number else label, log)
        parties += [f"  {name}:", *(f"    {line}" for line in [*own, *hint])]
    if role == "host" and PROTOCOLS[protocol].shows_columns:
        parties.append(
            f"    # accept_column_leakage: true  # {protocol} needs it, as it shows your columns"
        )
    if len(files) == 1:
        parties += _absent_parties(role)
    above, below = _agreed_lines(
        protocol, _objective(tables[0], label) if label else None, hosts=max(1, len(files) - 1)
    )
    if role == "guest":
        title = "# The ids, the label and the objective are guesses unless you named them."
        above.append("validation_fraction: 0.2  # or give the guest a `validation` file")
    else:
        title = "# Make the protocol, the backend, the parties' names and the params the guest's."
    return "\n".join([title, *above, "parties:", *parties, *below, ""])
