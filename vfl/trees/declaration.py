"""All that the two tree protocols declare alike."""

from dataclasses import replace
from functools import partial
from typing import Any

from fastahe.plugin import Capability
from vfl.data.rows import Split
from vfl.exposure import trees as exposure
from vfl.job.schema import Job
from vfl.objectives import Objective
from vfl.role.context import Site
from vfl.role.messages import Message
from vfl.role.protocol import Protocol, Variant
from vfl.trees import card, earlier, prediction, tops
from vfl.trees.booster import train_guest_only
from vfl.trees.gradients import require_room
from vfl.trees.guest import Schedule, guest
from vfl.trees.host import host
from vfl.trees.messages import WITH_HIDDEN_PARTITIONS
from vfl.trees.packing import Packing
from vfl.trees.params import TreeParams


def _check(site: Site, split: Split, objective: Objective | None) -> None:
    require_room(site, len(split.train))


def tree_protocol(
    name: str, schedule: Schedule, packing: Packing, messages: tuple[Message[Any], ...]
) -> Protocol:
    return Protocol(
        name=name,
        params=TreeParams,
        needs=(Capability.LANES, Capability.INDEXING),
        guest=partial(guest, schedule, packing),
        host=partial(host, packing),
        messages=(*messages, *earlier.MESSAGES, *card.MESSAGES),
        prediction=prediction.SHOWN,
        label_risk=exposure.LABELS_SHOWN,
        column_risk=exposure.COLUMNS_SHOWN,
        check=_check,
        guest_only=train_guest_only,
        importance="gain",
    )


def _hides_partitions(job: Job) -> bool:
    return isinstance(job.params, TreeParams) and job.params.hides_partitions


def with_hidden_partitions(protocol: Protocol) -> Protocol:
    return replace(
        protocol,
        variant=Variant(
            tops.HIDDEN,
            _hides_partitions,
            setting=("params.partitions", "hidden"),
            benefit="with shown ones, hosts can infer the labels",
        ),
        messages=(*WITH_HIDDEN_PARTITIONS, *earlier.MESSAGES, *card.MESSAGES),
        prediction=prediction.HIDDEN,
        label_risk=exposure.LABELS_HIDDEN,
        column_risk=exposure.COLUMNS_HIDDEN,
    )
