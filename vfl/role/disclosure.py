"""The hosts say which names they disclose, and the guest says whether it wants reasons.

A host that discloses nothing is not asked, so it cannot even tell whether reasons were given.
"""

from collections.abc import Collection
from typing import Annotated

from pydantic import Field

from vfl.data.names import public_names
from vfl.job.schema import PartySpec
from vfl.role.contents import Json
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl_datasets.limits import MAX_COLUMNS

PublicName = Annotated[str, Field(min_length=1)]

NAMES = Message[list[str]](
    "names",
    TO_GUEST,
    Json(Annotated[list[PublicName], Field(max_length=MAX_COLUMNS)]),
    "The public names in its `disclose`, which by default are none.",
    reveals="The names that a host has chosen to disclose, if any.",
)
REASONS = Message[bool](
    "reasons",
    TO_HOST,
    Json(bool),
    "To a host that discloses names, whether reasons are wanted.",
    reveals="Whether the guest gives reasons for its scores.",
    is_optional=True,
)
MESSAGES = (NAMES, REASONS)


def exchange_as_guest(party: Party, wants_reasons: bool) -> dict[str, list[str]]:
    """The names of each host."""
    found = {}
    for host in party.hosts:
        found[host.name] = names = host.receive(NAMES)
        host.require(len(set(names)) == len(names), NAMES)
        if names:
            host.send(REASONS, wants_reasons)
    return found


def exchange_as_host(party: Party, columns: Collection[str]) -> dict[str, int]:
    """For each column that reasons are to name, the position of its name among those sent."""
    names, named = disclosed(party.job.parties[party.name], columns)
    party.guest.send(NAMES, names)
    if not named or not party.guest.receive(REASONS):
        return {}
    return named


def disclosed(host: PartySpec, columns: Collection[str]) -> tuple[list[str], dict[str, int]]:
    """The public names, and for each column that has one, its position among them."""
    public = public_names(host, columns)
    # Sorted, so that they show nothing of the file's order.
    positions = {name: at for at, name in enumerate(sorted(set(public.values())))}
    return list(positions), {column: positions[name] for column, name in public.items()}
