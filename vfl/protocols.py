"""The protocols, by the names that job files use."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from vfl.logistic import alone as logistic_alone
from vfl.logistic import hetero_lr, losses, vflwc
from vfl.logistic import scoring as logistic_scoring
from vfl.party.context import Party
from vfl.party.outcome import Outcome, Split
from vfl.party.rows import Floats, Rows
from vfl.party.target import Target
from vfl.trees import boosting, secureboost, vf2boost
from vfl.trees import host as tree_host
from vfl.trees import scoring as tree_scoring
from vfl.trees.schedule import Schedule
from vfl.trees.schedule import check as check_trees


class Protocol(NamedTuple):
    guest: Callable[[Party, Split, Target], Outcome]
    host: Callable[[Party, Split], Outcome]
    # The validation scores of the same model on the guest's columns alone.
    alone: Callable[[Party, Split, Target], Floats]
    # Raises what these training rows would be refused for, without any peer.
    check: Callable[[Party, Rows], None]
    # Prediction, at the guest and at a host.
    score: Callable[[Party, dict[str, Any], Rows, Target], Floats]
    assist: Callable[[Party, dict[str, Any], Rows], None]


def _trees(schedule: Schedule) -> Protocol:
    guest, host = partial(boosting.guest, schedule), partial(tree_host.host, schedule)
    return Protocol(
        guest, host, boosting.alone, check_trees, tree_scoring.score, tree_scoring.assist
    )


_LINEAR = (logistic_scoring.score, logistic_scoring.assist)
PROTOCOLS = {
    "hetero_lr": Protocol(
        hetero_lr.guest,
        hetero_lr.host,
        partial(logistic_alone.train, losses.Taylor),
        hetero_lr.check,
        *_LINEAR,
    ),
    "vflwc": Protocol(
        vflwc.guest, vflwc.host, partial(logistic_alone.train, losses.Exact), vflwc.check, *_LINEAR
    ),
    "secureboost": _trees(secureboost.SCHEDULE),
    "vf2boost": _trees(vf2boost.SCHEDULE),
}
