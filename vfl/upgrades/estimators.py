"""The attributes of a pickled scikit-learn estimator."""

from collections.abc import Collection
from typing import Any

# How release 0.1.0 behaved, whose estimators lack these arguments.
_ARGUMENTS = {
    "coordinator": True,
    "l1": 0.0,
    "partitions": "shown",
    "early_stopping_rounds": None,
    "validation_fraction": 0.1,
}


def upgrade(state: dict[str, Any], arguments: Collection[str]) -> dict[str, Any]:
    """`arguments` are those that its class takes now. Format 1 did not name itself."""
    if "_format" not in state:
        state = {name: value for name, value in _ARGUMENTS.items() if name in arguments} | state
        if "_shares" in state:
            state["_parts"] = state.pop("_shares")
        state["_format"] = 2
    if state["_format"] == 2:
        added = {"accept_changes": False, "scale_pos_weight": 1.0, "stages": None}
        state = {name: added[name] for name in added if name in arguments} | state | {"_format": 3}
    return state
