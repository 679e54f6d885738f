"""All that the two tree protocols declare alike."""

from functools import partial
from typing import Any

from fastahe.plugin import Capability
from vfl.data.rows import Rows
from vfl.model.objectives import Objective
from vfl.role.context import Site
from vfl.role.messages import Message
from vfl.role.protocol import Protocol
from vfl.trees.booster import train_guest_only
from vfl.trees.gradients import require_room
from vfl.trees.guest import Schedule, guest
from vfl.trees.host import host
from vfl.trees.packing import Packing
from vfl.trees.params import TreeParams
from vfl.trees.prediction import PREDICTION


def _check(site: Site, rows: Rows, objective: Objective | None) -> None:
    require_room(site, len(rows))


def tree_protocol(
    name: str, schedule: Schedule, packing: Packing, messages: tuple[Message[Any], ...]
) -> Protocol:
    return Protocol(
        name=name,
        params=TreeParams,
        needs=(Capability.LANES, Capability.INDEXING),
        guest=partial(guest, schedule, packing),
        host=partial(host, packing),
        messages=messages,
        prediction=PREDICTION,
        check=_check,
        guest_only=train_guest_only,
        importance="gain",
    )
