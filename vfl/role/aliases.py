"""What the guest calls a host's columns, in screening and in a table of points.

Columns without a public name are #1, #2, …, and those that share one are `usage #1`, `usage #2`, ….
The host draws their order once, in secret, and keeps it in a file. A later column gets the next
number, and no number is given twice.
"""

from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, PositiveInt, ValidationError

from vfl.data.names import public_names
from vfl.errors import InputError
from vfl.job.schema import PartySpec
from vfl.role.context import Site
from vfl.role.shuffling import secret_order
from vfl.storage import in_turn, make_folder, write_json
from vfl_datasets.table import fold

FORMAT = 1
_NO_NAME = ""
# By public name, all columns that have had it, in the order of their numbers.
_Register = dict[str, list[str]]


class _Versioned(BaseModel):
    format: PositiveInt


class _File(_Versioned):
    columns: _Register


def file_of(host: PartySpec) -> Path:
    assert host.state is not None
    return host.state / "aliases.json"


def aliases_of(site: Site, columns: Collection[str]) -> dict[str, str]:
    """By column, in an order that tells no more than the aliases do."""
    host = site.job.parties[site.name]
    public, path = public_names(host, columns), file_of(host)
    names = {column: public.get(column, _NO_NAME) for column in columns}
    try:
        make_folder(path.parent)
        with in_turn(path.with_suffix(".lock")):
            register = _read(path)
            places = _enter(register, names)
            write_json(path, _File(format=FORMAT, columns=register).model_dump())
    except OSError as error:
        raise InputError(
            f"Cannot keep the aliases of the columns in {path.parent}: {error.strerror}. Set "
            f"`parties.{site.name}.state` to a folder that can be written and that lasts."
        ) from None
    taken = {name for name in names.values() if len(register[name]) == 1}
    aliases = {}
    for column in sorted(names, key=lambda each: (not names[each], names[each], places[each])):
        alias = name = names[column]
        if not name or len(register[name]) > 1:
            alias = f"{name} #{places[column] + 1}".lstrip()
            # A public name may itself look like a numbered one.
            while alias in taken:
                alias += "'"
        aliases[column] = alias
    return aliases


def _read(path: Path) -> _Register:
    if not path.exists():
        return {}
    try:
        data = path.read_bytes()
        if (version := _Versioned.model_validate_json(data).format) > FORMAT:
            raise InputError(f"{path} has format {version}. Upgrade vfl to read it.")
        return _File.model_validate_json(data).columns
    except ValidationError:
        raise InputError(
            f"{path} is damaged. Restore it from a copy, or delete it to draw new aliases."
        ) from None


def _enter(register: _Register, names: dict[str, str]) -> dict[str, int]:
    """Adds the columns that are new, and returns each column's place under its public name."""
    known = {(name, each): at for name, own in register.items() for at, each in enumerate(own)}
    # Another export may spell a column otherwise.
    gone = {(name, fold(each)): at for (name, each), at in known.items() if each not in names}
    columns, places = list(names), {}
    for column in (columns[at] for at in secret_order(len(columns))):
        own = register.setdefault(name := names[column], [])
        if (name, column) in known:
            places[column] = known[name, column]
        else:
            places[column] = at = gone.pop((name, fold(column)), len(own))
            own[at : at + 1] = [column]
    return places
