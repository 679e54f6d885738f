"""One number in the guest's model that stands for the gradient of the host's whole layer.

It is that gradient's 2-norm. So a 2-norm over the guest's parameters is that of the pooled model,
and whatever scales or clears the guest's gradients shows by how much to scale the host's.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from vfl.errors import InputError

_SCALINGS = ("mul", "div", "zero", "unscale")
_PRODUCTS = ("mul", "div", "true_divide", "__mul__", "__rmul__", "__truediv__", "clone")
_STATISTICS = ("abs", "max", "amax", "min", "amin", "mean", "median", "std", "var", "sign")
_NORMS = ("norm", "linalg_norm", "linalg_vector_norm", "_foreach_norm")
_SET_DATA = vars(torch._C.TensorBase)["data"].__set__


def _stand_ins(arguments: Any) -> Iterator["StandIn"]:
    for each in arguments:
        if isinstance(each, StandIn):
            yield each
        elif isinstance(each, list | tuple):
            yield from _stand_ins(each)


def unsupported(what: str) -> InputError:
    return InputError(
        f"{what} is not supported for a remote layer's gradient, which stays at the host. It can "
        "be taken by backward(), scaled, cleared, and clipped by its 2-norm, as clip_grad_norm_ "
        "does by default."
    )


class StandIn(torch.Tensor):
    """Refuses what the norm alone cannot do for the whole gradient."""

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name, named = function.__name__, kwargs or {}
        if name in _NORMS:
            order = args[1] if len(args) > 1 else named.get("ord", named.get("p"))
            if order not in (None, 2, "fro"):
                raise unsupported(f"A norm of order {order}")
        if name in _STATISTICS:
            raise unsupported(f"The operation {name}")
        if function == _SET_DATA and not isinstance(args[1], StandIn):
            raise unsupported("Another value")
        with torch._C.DisableTorchFunctionSubclass():
            before = [(each, each._version) for each in _stand_ins([args, *named.values()])]
            result = function(*args, **named)
            changed = any(each._version != version for each, version in before)
            if changed and ("add" in name or not any(word in name for word in _SCALINGS)):
                raise unsupported(f"The operation {name}")
            if type(result) is torch.Tensor and len(before) == 1:
                is_scaled = name in _PRODUCTS and (isinstance(args[0], cls) or "mul" in name)
                # `.data` and `detach` give the same number under another name.
                if is_scaled or result.is_set_to(before[0][0]):
                    return result.as_subclass(cls)
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)
