"""Secure aggregation of whole models."""

from collections.abc import Mapping, Sequence

import torch

from fastahe import EncryptedArray, PublicKey, SecretKey
from vfl.errors import InputError

Encrypted = dict[str, EncryptedArray]


def encrypt_state_dict(
    key: PublicKey, state: Mapping[str, torch.Tensor], frac_bits: int = 20
) -> Encrypted:
    """Floats get `frac_bits`, and integer buffers stay exact."""
    return {
        name: key.encrypt(tensor, frac_bits if tensor.is_floating_point() else 0)
        for name, tensor in state.items()
    }


def sum_state_dicts(states: Sequence[Encrypted]) -> Encrypted:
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
    """Ready for `load_state_dict`, which converts to the model's types. Integers round down."""
    arrays = {name: key.decrypt(array) for name, array in state.items()}
    return {
        name: torch.as_tensor(array / divide_by if array.dtype.kind == "f" else array // divide_by)
        for name, array in arrays.items()
    }
