"""StackBoost as a protocol."""

from fastahe.plugin import Capability
from vfl.data.rows import Split
from vfl.exposure.stack import COLUMNS, LABELS
from vfl.objectives import Objective
from vfl.role.context import Site
from vfl.role.protocol import InBrief, Protocol
from vfl.stack import card, messages
from vfl.stack.guest import guest
from vfl.stack.host import host
from vfl.stack.params import StackParams
from vfl.stack.prediction import PREDICTION
from vfl.stack.stacking import train_guest_only
from vfl.stack.terms import require_room
from vfl.trees.booster import require_learnable


def _check(site: Site, split: Split, objective: Objective | None) -> None:
    require_room(site, len(split.train))
    if objective is not None:
        require_learnable(site, split.train, objective)


PROTOCOL = Protocol(
    name="stackboost",
    params=StackParams,
    needs=(Capability.LANES, Capability.INDEXING),
    guest=guest,
    host=host,
    messages=(*messages.ALL, *card.MESSAGES),
    in_brief=InBrief(
        to_the_guest=(
            "for each of them a rounded score in each stage. One that rests on a single column "
            "shows that column",
            "for unnamed groups of at least 32 customers, noisy counts and sums",
        ),
        to_a_host=(
            "how its own columns go with the labels, for groups of at least 32 customers. Each "
            "label stays encrypted",
            "the number of classes, and the rate of a rare label to within a factor of two",
        ),
    ),
    prediction=PREDICTION,
    label_risk=LABELS,
    column_risk=COLUMNS,
    check=_check,
    guest_only=train_guest_only,
    importance="gain",
)
