"""Keys and the coder, with the methods of FATE's `paillier` kind."""

from __future__ import annotations

import os
from fractions import Fraction
from functools import partialmethod
from typing import Any

import numpy as np
import torch

from fastahe._core import keys, registry
from fastahe._errors import RangeError, UsageError
from fastahe.fate._scales import MAX_BITS, Values, overflow, unit_for, unit_for_sums
from fastahe.fate._vector import Plaintext, Unencrypted, Vector, load_key


def as_values(tensor: Any) -> Values:
    """A flat copy, of float64 or int64."""
    wide = torch.float64 if tensor.is_floating_point() else torch.int64
    values: Values = tensor.detach().cpu().to(wide).numpy().flatten()
    return values


class PublicKey:
    def __init__(self, key: keys.PublicKey) -> None:
        self.key = key

    def encrypt_encoded(self, vec: Plaintext, obfuscate: bool = True) -> Vector:
        """Randomises, whatever `obfuscate` says."""
        return Vector(len(vec.values), Unencrypted(self.key, vec))

    encrypt_encoded_scalar = encrypt_encoded

    def __getstate__(self) -> bytes:
        return self.key.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self.key = load_key(state)


class SecretKey:
    def __init__(self, key: keys.SecretKey) -> None:
        self._key = key

    def decrypt_to_encoded(self, vec: Vector) -> Plaintext:
        if (content := vec.content()) is None:
            return Plaintext(np.zeros(len(vec), np.int64), Fraction(1))
        try:
            integers, unit = self._key.decrypt(content.integers), content.unit
        except RangeError:
            raise overflow() from None
        if unit == 1:
            return Plaintext(integers, unit)
        return Plaintext(integers * float(unit.numerator) / float(unit.denominator), unit)


def generate() -> tuple[PublicKey, SecretKey]:
    backend = os.environ.get("FASTAHE_BACKEND") or "elgamal"
    registry.require_general(backend, MAX_BITS, "FATE")
    if not registry.find(backend).has_lanes:
        raise UsageError(f"FATE needs lanes, which the backend {backend!r} lacks. Use 'elgamal'.")
    if not registry.find(backend).encrypts:
        raise UsageError(f"The backend {backend!r} does not encrypt. Use FATE's own kind 'mock'.")
    public, secret = keys.generate_keys(backend, max_bits=MAX_BITS)
    return PublicKey(public), SecretKey(secret)


def _as_pairs(tensor: Any, count: int) -> Values:
    values = as_values(tensor)
    if count != 2 or len(values) % 2:
        raise UsageError("fastahe packs numbers in pairs only. Encrypt them unpacked.")
    return values.reshape(-1, 2)


def _unpacked(packed: Plaintext, count: int, dtype: Any) -> Any:
    """Zeros that never met a ciphertext have no lanes."""
    values = packed.values if packed.values.ndim == 2 else packed.values.repeat(2)
    return torch.tensor(values.ravel()[:count], dtype=dtype)


class Coder:
    """FATE packs (g, h) into one wide plaintext. Here they are two lanes."""

    def pack_floats(
        self, float_tensor: Any, offset_bit: int, pack_num: int, precision: int
    ) -> Plaintext:
        """FATE has made `offset_bit` wide enough for the sum of all rows at its `precision`."""
        pairs = _as_pairs(float_tensor, pack_num).astype(np.float64, copy=False)
        return Plaintext(pairs, unit_for_sums(offset_bit - precision))

    def unpack_floats(
        self, packed: Plaintext, offset_bit: int, pack_num: int, precision: int, total_num: int
    ) -> Any:
        return _unpacked(packed, total_num, torch.get_default_dtype())

    def pack_vec(self, vec: Any, num_shift_bit: int, num_elem_each_pack: int) -> Plaintext:
        return Plaintext(_as_pairs(vec, num_elem_each_pack), Fraction(1))

    def unpack_vec(
        self, vec: Plaintext, num_shift_bit: int, num_elem_each_pack: int, total_num: int
    ) -> Any:
        return _unpacked(vec, total_num, torch.int64)

    def encode_vec(self, vec: Any, dtype: Any = None) -> Plaintext:
        values = as_values(vec if dtype is None else vec.to(dtype))
        return Plaintext(values, unit_for(values))

    def decode_vec(self, vec: Plaintext, dtype: Any) -> Any:
        exact = dtype.is_floating_point or vec.values.dtype.kind != "f"
        return torch.tensor(vec.values if exact else np.floor(vec.values)).to(dtype).flatten()

    def encode_tensor(self, tensor: Any, dtype: Any = None) -> Plaintext:
        return self.encode_vec(tensor)

    def decode_tensor(
        self, tensor: Plaintext, dtype: Any, shape: Any = None, device: Any = None
    ) -> Any:
        flat = self.decode_vec(tensor, dtype)
        shaped = flat if shape is None else flat.reshape(shape)
        return shaped if device is None else shaped.to(device.to_torch_device())

    def encode(self, val: Any, dtype: Any = None) -> Plaintext:
        return self.encode_vec(val if torch.is_tensor(val) else torch.tensor(val, dtype=dtype))

    def _decode(self, val: Plaintext, dtype: Any) -> Any:
        return self.decode_vec(val, dtype).item()

    encode_f64 = partialmethod(encode, dtype=torch.float64)
    encode_f32 = partialmethod(encode, dtype=torch.float32)
    encode_i64 = partialmethod(encode, dtype=torch.int64)
    encode_i32 = partialmethod(encode, dtype=torch.int32)
    decode_f64 = partialmethod(_decode, dtype=torch.float64)
    decode_f32 = partialmethod(_decode, dtype=torch.float32)
    decode_i64 = partialmethod(_decode, dtype=torch.int64)
    decode_i32 = partialmethod(_decode, dtype=torch.int32)
    encode_f64_vec = partialmethod(encode_vec, dtype=torch.float64)
    encode_f32_vec = partialmethod(encode_vec, dtype=torch.float32)
    encode_i64_vec = partialmethod(encode_vec, dtype=torch.int64)
    encode_i32_vec = partialmethod(encode_vec, dtype=torch.int32)
    decode_f64_vec = partialmethod(decode_vec, dtype=torch.float64)
    decode_f32_vec = partialmethod(decode_vec, dtype=torch.float32)
    decode_i64_vec = partialmethod(decode_vec, dtype=torch.int64)
    decode_i32_vec = partialmethod(decode_vec, dtype=torch.int32)
