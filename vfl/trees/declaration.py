"""All that the two tree protocols declare alike."""

from functools import partial

from fastahe.plugin import Capability
from vfl.data.rows import Split
from vfl.objectives import Objective
from vfl.role.context import Site
from vfl.role.protocol import InBrief, Protocol
from vfl.trees import card, earlier
from vfl.trees.booster import require_learnable, train_guest_only
from vfl.trees.guest import Schedule, guest
from vfl.trees.host import host
from vfl.trees.params import TreeParams
from vfl.trees.partitions import Partitions
from vfl.trees.splits import require_room


def _check(site: Site, split: Split, objective: Objective | None) -> None:
    require_room(site, len(split.train))
    if objective is not None:
        require_learnable(site, split.train, objective)


def tree_protocol(name: str, schedule: Schedule, partitions: Partitions) -> Protocol:
    return Protocol(
        name=name,
        variant=partitions.variant,
        params=TreeParams,
        needs=(Capability.LANES, Capability.INDEXING),
        guest=partial(guest, schedule, partitions),
        host=partial(host, schedule.packing, partitions),
        messages=(*partitions.messages, *earlier.MESSAGES, *card.MESSAGES),
        in_brief=InBrief(
            to_the_guest=(
                "for each of them its side of the splits, which shows much of the columns",
                "exact sums for unnamed groups of customers, which can show single ones",
            ),
            to_a_host=(
                "which of its columns and thresholds tell the labels apart",
                "which customers share a node, which shows their labels approximately"
                if partitions.shows_labels
                else "no other party's nodes. Each label stays encrypted",
            ),
        ),
        prediction=partitions.prediction,
        label_risk=partitions.label_risk,
        column_risk=partitions.column_risk,
        shows_labels=partitions.shows_labels,
        shows_columns=True,
        check=_check,
        guest_only=partial(train_guest_only, partitions),
        importance="gain",
        why_no_export="its hosts have no score to pass on. The guest's trees need each row's side "
        "of a host's splits, which shows that host's columns",
    )
