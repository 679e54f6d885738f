"""Secure aggregation of whole models."""

import math
from collections.abc import Mapping, Sequence

import torch

from fastahe import EncryptedArray, PublicKey, SecretKey
from vfl.errors import InputError

Encrypted = dict[str, EncryptedArray]
_FRAC_BITS = 20


def encrypt_state_dict(
    key: PublicKey, state: Mapping[str, torch.Tensor], frac_bits: int | None = None
) -> Encrypted:
    """Encrypts each tensor. Floats get `frac_bits`, and integer buffers stay exact.

    The default is 20, and refuses a tensor that would lose over 1% of its size. A scale that
    followed the tensor would show that size to the server. One that you pass is used as it is.
    """
    bits = _FRAC_BITS if frac_bits is None else frac_bits
    if frac_bits is None:
        for name, tensor in state.items():
            _require_fine(name, tensor)
    return {
        name: key.encrypt(tensor, bits if tensor.is_floating_point() else 0)
        for name, tensor in state.items()
    }


def _require_fine(name: str, tensor: torch.Tensor) -> None:
    values = tensor.detach().double()
    loss = ((values * 2**_FRAC_BITS).round() / 2**_FRAC_BITS - values).abs().sum()
    if loss > 0.01 * values.abs().sum():
        enough = 8 - 4 * (math.frexp(values.abs().mean())[1] // 4)
        raise InputError(
            f"{name!r} would lose over 1% when rounded to {_FRAC_BITS} fractional bits. Have every "
            f"client pass frac_bits={enough}, or frac_bits={_FRAC_BITS} if that tensor may round."
        )


def sum_state_dicts(states: Sequence[Encrypted]) -> Encrypted:
    """Adds encrypted state dicts of one architecture, without any secret key."""
    shapes = [{name: array.shape for name, array in state.items()} for state in states]
    if not states or any(each != shapes[0] for each in shapes):
        raise InputError(
            "Only state dicts of one architecture add up. Check their names and shapes."
        )
    return {
        name: sum((state[name] for state in states[1:]), first) for name, first in states[0].items()
    }


def decrypt_state_dict(
    key: SecretKey, state: Encrypted, divide_by: int = 1
) -> dict[str, torch.Tensor]:
    """A state dict for `load_state_dict`, which converts it to the model's types.

    For a mean, `divide_by` is the number of clients. Integers round down.
    """
    arrays = {name: key.decrypt(array) for name, array in state.items()}
    return {
        name: torch.as_tensor(array / divide_by if array.dtype.kind == "f" else array // divide_by)
        for name, array in arrays.items()
    }
