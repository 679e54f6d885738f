"""Prints the dependencies in the pyproject.toml beside this file, and those of the named extras."""

import re
import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

project = tomllib.loads(Path(__file__).with_name("pyproject.toml").read_text())["project"]


def of_extras(names):
    """An extra may name others, as vfl[dask], which pip would look for on PyPI."""
    for line in (line for name in names for line in project["optional-dependencies"][name]):
        own = re.fullmatch(r"vfl\[(.*)\]", line)
        yield from of_extras(own[1].split(",")) if own else [line]


print(*project["dependencies"], *of_extras(sys.argv[1:]), sep="\n")
