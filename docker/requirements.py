"""Prints the dependencies in the pyproject.toml beside this file, and those of the named extras."""

import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

project = tomllib.loads(Path(__file__).with_name("pyproject.toml").read_text())["project"]
extras = (line for name in sys.argv[1:] for line in project["optional-dependencies"][name])
print(*project["dependencies"], *extras, sep="\n")
