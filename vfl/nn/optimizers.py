"""What the host's optimiser must know of the guest's, to step as one on the pooled model would."""

from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import torch
from torch.optim import Optimizer

from vfl.errors import InputError
from vfl.nn.messages import Step

# The guest's rate at which the host steps at its own. In a group, it is saved with the optimiser.
_BASE = "host_base_lr"


def group_of(optimizer: Optimizer, anchor: torch.Tensor) -> dict[str, Any] | None:
    groups = optimizer.param_groups
    return next((group for group in groups if any(p is anchor for p in group["params"])), None)


def _first_rate(optimizer: Optimizer, group: dict[str, Any]) -> float:
    """The one that the group was made with. A schedule may have moved it before any step."""
    # These mark OneCycleLR and CyclicLR, which overwrite `initial_lr` too.
    if "max_lr" in group or "base_momentum" in group:
        return float(optimizer.defaults["lr"])
    return float(group.get("initial_lr", group.get("lr")) or optimizer.defaults.get("lr") or 0)


def _refuse_state() -> NoReturn:
    raise InputError(
        "An optimiser's state cannot be loaded once the host has stepped, since the host's "
        "optimiser would keep its own. Make a new optimiser, which starts the host's afresh."
    )


class Optimizers:
    """Those that have stepped the host."""

    def __init__(self) -> None:
        # A rate that was lowered before the first step looks like the group's own.
        self._is_guessed: WeakKeyDictionary[Optimizer, bool] = WeakKeyDictionary()
        # A new optimiser with a lower rate lowers the host's. Rates of two kinds do not compare.
        self._bases: dict[type[Optimizer], float] = {}
        self._guards: list[torch.utils.hooks.RemovableHandle] = []

    def next_step(self, optimizer: Optimizer, anchor: torch.Tensor) -> Step:
        group = group_of(optimizer, anchor) or {}
        rate, is_fresh = float(group.get("lr") or 0), False
        if optimizer not in self._is_guessed:
            is_fresh, state = bool(self._guards), optimizer.state.get(anchor, {})
            if is_fresh and state.get("step", len(state)):
                _refuse_state()
            is_given = _BASE in group
            first = group.get(_BASE, _first_rate(optimizer, group))
            group.setdefault(_BASE, self._bases.setdefault(type(optimizer), first))
            self._is_guessed[optimizer] = not is_given and first != optimizer.defaults.get("lr")
            guard = optimizer.register_load_state_dict_pre_hook(lambda *_: _refuse_state())
            self._guards.append(guard)
        elif self._is_guessed[optimizer] and rate > 1.01 * group[_BASE]:
            raise InputError(
                "The learning rate has risen above its first value, and it is unclear how far the "
                f"host's should follow. Before the first step, set {_BASE!r} in the optimiser's "
                "group to the rate at which the host is to step at its own."
            )
        return Step(rate / group[_BASE] if group[_BASE] else 1.0, is_fresh)

    def release(self) -> None:
        for guard in self._guards:
            guard.remove()
