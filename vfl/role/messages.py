"""The declaration of a message. Nothing crosses between parties without one.

To add a message, declare it beside the roles that use it, and list it in its protocol's `messages`.
The reports and docs/reference/messages.md then tell what it reveals. Run scripts/references to
bring that page up to date.
"""

from dataclasses import dataclass
from typing import Annotated, Generic, NamedTuple, TypeVar

from pydantic import Field

from vfl.job.schema import Role
from vfl.role.contents import Content

T = TypeVar("T")
Natural = Annotated[int, Field(ge=0, lt=2**63)]


class Route(NamedTuple):
    senders: tuple[Role, ...]
    receivers: tuple[Role, ...]

    def back(self) -> "Route":
        return Route(self.receivers, self.senders)


TO_HOST = Route(("guest",), ("host",))
TO_GUEST = Route(("host",), ("guest",))
TO_COORDINATOR = Route(("guest",), ("coordinator",))


@dataclass(frozen=True)
class Message(Generic[T]):
    # As report.json shows it under `bytes.messages`.
    name: str
    route: Route
    content: Content[T]
    # What it holds, as a sentence.
    holds: str
    # What its receiver learns, in words for a privacy officer, or None if nothing.
    reveals: str | None
    # Some messages are only sent where there are several hosts.
    least_hosts: int = 1
    # Others depend on a key, a flag or the data, as `holds` says.
    is_optional: bool = False
