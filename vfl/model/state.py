"""What a role keeps from round to round, as typed values, and the flat form that is stored."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeAlias, TypeVar, get_args

from pydantic import ConfigDict, GetCoreSchemaHandler, TypeAdapter
from pydantic_core import core_schema

T = TypeVar("T")
S = TypeVar("S", bound="State")
# By the dotted names of the fields: arrays, histories, and values that JSON can hold.
Values: TypeAlias = dict[str, Any]


@dataclass
class State:
    """Subclass it as a dataclass. Its fields are states, or any of the kinds of `Values`.

    Checkpoints hold the fields' names, so a change to those needs a step in `vfl.upgrades`.
    """

    __pydantic_config__: ClassVar = ConfigDict(arbitrary_types_allowed=True, extra="forbid")


class History(list[T]):
    """A list that only grows at its end, such as the trees so far. Only new items are written."""

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        items = core_schema.list_schema(handler.generate_schema(get_args(source)[0]))
        return core_schema.no_info_after_validator_function(cls, items)


def flatten(state: State, prefix: str = "") -> Values:
    values: Values = {}
    for field in fields(state):
        name, value = prefix + field.name, getattr(state, field.name)
        values |= flatten(value, f"{name}.") if isinstance(value, State) else {name: value}
    return values


def restore(kind: type[S], values: Values) -> S:
    nested: dict[str, Any] = {}
    for name, value in values.items():
        *outer, field = name.split(".")
        place = nested
        for each in outer:
            place = place.setdefault(each, {})
        place[field] = value
    return TypeAdapter(kind).validate_python(nested)
