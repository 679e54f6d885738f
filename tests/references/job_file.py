"""docs/reference/job-file.md, from the schema and the docstring under each key."""

import inspect
import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from tests.references import source
from tests.references.writing import code, described, number, series, size, table
from vfl.data.columns import MAX_CATEGORIES
from vfl.job import schema, units, yaml_text
from vfl.job.params import Params
from vfl.job.section import Section
from vfl.linear.features import MAX_FEATURES
from vfl.objectives import OBJECTIVES, Multiclass
from vfl.protocols import PROTOCOLS
from vfl.role.opening import MAX_OPENINGS
from vfl.terms import limits as terms
from vfl.transport.frames import MAX_FRAME_BYTES, MAX_MESSAGE_BYTES
from vfl.trees.params import Goss
from vfl_datasets import limits
from vfl_datasets.cells import MISSING

INTRODUCTION = """\
# The job file

A job says who takes part, with which data, and what to train. `vfl init` drafts one from your
files. This one trains boosted trees between a bank, which has the labels, and a telco:

```yaml
protocol: stackboost
parties:
  bank: {role: guest, data: bank.csv, id: customer, label: default}
  telco: {role: host, data: telco.csv, id: customer}
params: {n_estimators: 30, max_depth: 4}
```

To change a key for one run, give `--set` to any command that takes a job:

```sh
vfl train job.yaml --set params.max_depth=6 --set backend=paillier
```

The file is YAML, in UTF-8, or in UTF-16 or UTF-32 with a byte order mark. Paths are relative to
it. Values stay as written, so `label: no` and `id: 007` name the columns `no` and `007`. A key
without a value counts as not given, and an unknown key is refused.

A *table* is the path of a file, [a query](#a-query), or from Python a pandas data frame. For the
tasks behind the keys, see [data](../data.md), [choosing a model](../models.md),
[being a host](../hosting.md) and [deploying](../deployment.md). The backends and their options are
in the [Python reference](python.md#backends)."""


def _titles_of_params():
    users = {}
    for name, protocol in PROTOCOLS.items():
        for kind in reversed(protocol.params.__mro__):
            if issubclass(kind, Params) and kind is not Params and _own_keys(kind):
                users.setdefault(kind, []).append(name)
    return {kind: f"`params` of {series(code(names), 'and')}" for kind, names in users.items()}


def _own_keys(kind):
    return [key for key in inspect.get_annotations(kind) if key in kind.model_fields]


TITLES = {
    schema.Job: "Top level",
    schema.PartySpec: "A party",
    schema.Query: "A query",
    schema.Phone: "`normalize`",
    schema.ValidateFrom: "`validate_from`",
    schema.Tls: "`tls`",
    Params: "`params`",
    **_titles_of_params(),
    Goss: "`params.goss`",
    schema.Backend: "`backend`",
    schema.Scorecard: "`scorecard`",
    schema.EngineSpec: "`engine`",
    schema.Network: "`network`",
    schema.DatasetSpec: "`dataset`",
}
_NOUNS = {str: "text", int: "whole number", float: "number", Path: "path"}
# Types that a validator reads, and so are more than their annotation says.
_ALIASES = [
    (schema.Source, "table"),
    (schema.Address, "host:port"),
    (schema.Names, "one name or a list"),
    (units.Seconds, "seconds"),
    (units.Delay, "seconds"),
    (units.BitsPerSecond, "bits a second"),
    (units.Bytes, "bytes"),
]
_BOUNDS = {"ge": "from", "gt": "from over", "le": "to", "lt": "to under", "max_length": "of up to"}
_CHOICES = {"protocol": PROTOCOLS, "objective": OBJECTIVES}
_DEFAULTS = {
    "missing": ", ".join(code(each.upper() for each in MISSING if each)) + ", in any case",
    "min_overlap": number(terms.MIN_OVERLAP),
    "max_ids": f"{terms.IDS_FOR_A_ROW} times the host's rows, and at least {terms.LEAST_IDS:,}",
    "max_exposure": number(terms.MAX_EXPOSURE),
    "max_screenings": number(terms.MAX_SCREENINGS),
    "max_lookups": f"The customers that matched in training, and at least {terms.LEAST_LOOKUPS:,}",
}


def _values(kind):
    """In words, what a key of this type takes."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        rules = [rule for each in arguments[1:] for rule in getattr(each, "metadata", ())]
        bounds = [
            f"{word} {number(getattr(rule, name))}"
            for name, word in _BOUNDS.items()
            for rule in rules
            if hasattr(rule, name)
        ]
        named = (
            noun for alias, noun in _ALIASES if arguments[: len(get_args(alias))] == get_args(alias)
        )
        return " ".join([next(named, None) or _values(arguments[0]), *bounds])
    if origin in (Union, UnionType):
        return ", or ".join(_values(each) for each in arguments if each is not NoneType)
    if origin is Literal:
        return series(code(arguments))
    if origin is list:
        return "list"
    if origin is dict:
        return f"{{name: {_values(arguments[1])}}}"
    if kind is bool:
        return "`true` or `false`"
    if issubclass(kind, Section):
        return f"[keys](#{re.sub('[`.,]', '', TITLES[kind]).lower().replace(' ', '-')})"
    return _NOUNS[kind]


def _default(field):
    value = field.default
    if field.is_required():
        return "required"
    if isinstance(value, Section):
        value = getattr(value, "name", None)
    if value in (None, "", [], {}, Path()):
        return ""
    if isinstance(value, list):
        value = ", ".join(value)
    return f"`{value:g}`" if isinstance(value, float) else f"`{str(value).lower()}`"


def _section(kind):
    declared = source.find(kind.__module__, kind.__name__)
    yield described(declared.docstring, kind.__name__)
    types, groups, title = inspect.get_annotations(kind, eval_str=True), {}, ""
    for key in _own_keys(kind):
        member = declared.members[key]
        title = member.comment or title
        groups.setdefault(title, []).append(
            (
                f"`{key}`",
                series(code(_CHOICES[key])) if key in _CHOICES else _values(types[key]),
                _DEFAULTS.get(key) or _default(kind.model_fields[key]),
                described(member.docstring, f"The key {kind.__name__}.{key}"),
            )
        )
    for title, rows in groups.items():
        yield title and f"### {title}"
        yield table(("Key", "Value", "Default", "Meaning"), rows)


def _limits():
    def for_its_size(limit):
        return f"{limit[0]:,}, or {limit[1]} for each of its bytes if that is more"

    free, ratio = size(limits.ANY_RATIO_UP_TO), limits.MAX_RATIO
    return {
        "A job file": f"{size(yaml_text.MAX_BYTES)} and {yaml_text.MAX_DEPTH} levels. With its "
        f"aliases spelt out, {yaml_text.MAX_VALUES:,} values and {size(yaml_text.MAX_LETTERS)}",
        "Columns of a file": f"{limits.MAX_COLUMNS:,}",
        "A party's features in a linear model, after one-hot encoding": f"{MAX_FEATURES:,}",
        "Categories of a column": f"{MAX_CATEGORIES:,}",
        "Classes": f"{Multiclass.most_classes}",
        "A line of a text file": size(limits.MAX_LINE),
        "A column's name, and a cell of a column that is used": f"{limits.MAX_CELL:,} characters. "
        f"A cell may have {limits.MAX_MARKS} combining marks in a row",
        "The text of a column, such as the ids": "2 GiB",
        "A gzip or xlsx file unpacked, and an xlsx file's shared texts in all their cells": (
            f"{size(limits.MAX_UNPACKED)}, and past {free} no more than {ratio} times the "
            "file's size"
        ),
        "The text of a Parquet table, without the largest columns if the job drops them": (
            f"{free}, or {ratio} times the table's size if that is more"
        ),
        "Rows of a gzip or Parquet table": for_its_size(limits.MAX_ROWS),
        "Cells of a gzip or Parquet table": for_its_size(limits.MAX_CELLS),
        "Cells of an xlsx file": for_its_size(limits.MAX_WORKBOOK_CELLS),
        f"Sheets of an xlsx file with under one cell in {limits.MAX_SPREAD} filled, from A1 to "
        "their last filled cells": f"{limits.ANY_SPREAD_UP_TO:,} cells together",
        "A message": f"{size(MAX_MESSAGE_BYTES)}, in frames of at most {size(MAX_FRAME_BYTES)}",
        "Blind openings in a step": "The party's columns times the classes, and at most "
        f"{MAX_OPENINGS:,}",
    }


def page():
    yield INTRODUCTION
    for kind, title in TITLES.items():
        yield f"## {title}"
        yield from _section(kind)
    yield "## Limits"
    yield (
        "A job that goes past one of these is refused, with a message that names the limit. The "
        "number of rows is bounded by [`backend.max_bits`](#backend)."
    )
    yield table(("What", "Limit"), _limits().items())
