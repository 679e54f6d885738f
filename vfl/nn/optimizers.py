"""What the host's optimiser must know of the guest's, to step as one on the pooled model would."""

from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import torch
from torch.optim import Optimizer

from vfl.errors import InputError
from vfl.nn.messages import Step


def group_of(optimizer: Optimizer, anchor: torch.Tensor) -> dict[str, Any] | None:
    groups = optimizer.param_groups
    return next((group for group in groups if any(p is anchor for p in group["params"])), None)


def _first_rate(optimizer: Optimizer, group: dict[str, Any]) -> float:
    """The one that the optimiser was made with. A schedule may have moved it before any step."""
    # These mark OneCycleLR and CyclicLR, which overwrite `initial_lr` too.
    if "max_lr" in group or "base_momentum" in group:
        return float(optimizer.defaults["lr"])
    return float(group.get("initial_lr", group.get("lr")) or 0)


def _refuse_state() -> NoReturn:
    raise InputError(
        "An optimiser's state cannot be loaded once the host has stepped, since the host's "
        "optimiser would keep its own. Make a new optimiser, which starts the host's afresh."
    )


class Optimizers:
    """Those that have stepped the host."""

    def __init__(self) -> None:
        self._first_rates: WeakKeyDictionary[Optimizer, float] = WeakKeyDictionary()
        self._guards: list[torch.utils.hooks.RemovableHandle] = []

    def next_step(self, optimizer: Optimizer, anchor: torch.Tensor) -> Step:
        group = group_of(optimizer, anchor) or {}
        rate, is_fresh = float(group.get("lr") or 0), False
        if optimizer not in self._first_rates:
            is_fresh, state = bool(self._guards), optimizer.state.get(anchor, {})
            if is_fresh and state.get("step", len(state)):
                _refuse_state()
            self._first_rates[optimizer] = _first_rate(optimizer, group)
            guard = optimizer.register_load_state_dict_pre_hook(lambda *_: _refuse_state())
            self._guards.append(guard)
        first = self._first_rates[optimizer]
        return Step(rate / first if first else 1.0, is_fresh)

    def release(self) -> None:
        for guard in self._guards:
            guard.remove()
