"""The types of a message's content, each with its bytes.

`decode` raises ValueError for bytes of another type or shape than the receiver expects.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, TypeAdapter

from vfl.arrays import Bits
from vfl.transport import frames
from vfl.transport.frames import Type

T = TypeVar("T")
Shape = tuple[int, ...]
_CONFIG = ConfigDict(allow_inf_nan=False)


class Content(ABC, Generic[T]):
    wire_type: ClassVar[Type]
    # "clear", "encrypted" or "blinded".
    form: ClassVar[str] = "clear"

    @abstractmethod
    def encode(self, value: T) -> bytes: ...

    @abstractmethod
    def decode(self, payload: bytes, shape: Shape) -> T:
        """An empty `shape` allows any length."""


class Json(Content[T]):
    """Anything that pydantic can validate. Numbers must be finite."""

    wire_type = Type.JSON

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        # Not issubclass, which Python 3.10 refuses for list[int], although it calls that a type.
        is_model = isinstance(self._annotation, type(BaseModel))
        return TypeAdapter(self._annotation, config=None if is_model else _CONFIG)

    def encode(self, value: T) -> bytes:
        return frames.to_json(self._adapter.dump_python(value))

    def decode(self, payload: bytes, shape: Shape) -> T:
        return self._adapter.validate_json(payload, strict=True)


class Numbers(Content[NDArray[Any]]):
    """An array, which travels without its shape."""

    wire_type = Type.NUMBERS

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype).newbyteorder("<")

    def encode(self, value: NDArray[Any]) -> bytes:
        return value.astype(self._dtype, copy=False).tobytes()

    def decode(self, payload: bytes, shape: Shape) -> NDArray[Any]:
        return np.frombuffer(payload, self._dtype).reshape(shape or -1)


class Blinded(Numbers):
    """Points, tags or masked words, which look random to their receiver."""

    wire_type, form = Type.POINTS, "blinded"


class Sealed(Numbers):
    """Entries, each of which opens with its own id's secret."""

    wire_type, form = Type.CIPHERTEXT, "encrypted"

    def __init__(self) -> None:
        super().__init__(np.uint8)


class PackedBits(Content[Bits]):
    wire_type = Type.NUMBERS

    def encode(self, value: Bits) -> bytes:
        return np.packbits(value).tobytes()

    def decode(self, payload: bytes, shape: Shape) -> Bits:
        count = math.prod(shape)
        packed = np.frombuffer(payload, np.uint8).reshape(math.ceil(count / 8))
        return np.unpackbits(packed, count=count).view(bool).reshape(shape)


class _Opaque(Content[bytes]):
    """Bytes of fastahe, which `vfl.role.keys`, `encrypted` and `opening` make and validate."""

    def encode(self, value: bytes) -> bytes:
        return value

    def decode(self, payload: bytes, shape: Shape) -> bytes:
        return payload


class Key(_Opaque):
    wire_type = Type.KEY


class Ciphertexts(_Opaque):
    wire_type, form = Type.CIPHERTEXT, "encrypted"


class Opening(_Opaque):
    wire_type, form = Type.OPENING, "blinded"
