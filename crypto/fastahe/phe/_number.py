"""One encrypted number, whose arithmetic is put off until it is decrypted or exported."""

from __future__ import annotations

import operator
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from fastahe._core.settings import precision_bits
from fastahe._errors import KeyMismatchError
from fastahe.phe import _pandas
from fastahe.phe._forms import Form, Node, Number, Terms, flatten
from fastahe.phe.encoding import EncodedNumber, as_scalar, require_lower, require_room

if TYPE_CHECKING:
    from fastahe.phe._keys import PaillierPublicKey


def exactly(value: Number) -> Number:
    return Fraction(value) if isinstance(value, float) else value


def operand(key: PaillierPublicKey, value: Any) -> tuple[Number, int] | None:
    """A plain number and its exponent, or None if it is no number."""
    if not isinstance(value, EncodedNumber):
        scalar = value if type(value) is int else as_scalar(value)
        if scalar is None:
            return None
        if isinstance(scalar, int):
            require_room(key, scalar)
            return scalar, 0
        if not key._engine.exact:
            return scalar, -precision_bits() // 4
        value = EncodedNumber.encode(key, scalar)
    require_same(key, value.public_key)
    half = key.n // 2
    return ((value.encoding + half) % key.n - half) * Fraction(16) ** value.exponent, value.exponent


def require_same(key: PaillierPublicKey, other: PaillierPublicKey) -> None:
    if key is not other and key != other:
        raise KeyMismatchError("The numbers belong to different keys. Use one key pair for them.")


class EncryptedNumber:
    """Adds to encrypted and plain numbers, and multiplies and divides by plain ones."""

    __slots__ = ("_constant", "_exponent", "_exported", "_form", "_given", "public_key")

    def __init__(self, public_key: PaillierPublicKey, ciphertext: int, exponent: int = 0) -> None:
        if not hasattr(public_key, "_engine"):
            raise TypeError("public_key must be a PaillierPublicKey.")
        self.public_key, self._exponent = public_key, operator.index(exponent)
        self._form: Form = public_key._engine.load(operator.index(ciphertext), self._exponent)
        _pandas.admit(EncryptedNumber)
        self._constant: Number = 0
        self._exported: int | None = None
        # A Paillier ciphertext whose randomness the program has chosen or already knows.
        self._given = operator.index(ciphertext) if public_key._engine.exact else None

    @classmethod
    def _of(
        cls, key: PaillierPublicKey, form: Form, constant: Number, exponent: int
    ) -> EncryptedNumber:
        _pandas.admit(EncryptedNumber)
        number = cls.__new__(cls)
        number.public_key, number._form, number._constant = key, form, constant
        number._exponent, number._exported, number._given = exponent, None, None
        return number

    @property
    def exponent(self) -> int:
        return self._exponent

    @exponent.setter
    def exponent(self, exponent: int) -> None:
        """The mantissa stays, so the value changes."""
        factor = Fraction(16) ** (operator.index(exponent) - self._exponent)
        self._form, self._constant = Node(factor, self._form), self._constant * factor
        self._exponent = operator.index(exponent)

    @property
    def __ciphertext(self) -> int:
        """Programs read phe's private attribute to show a number."""
        return self.ciphertext(be_secure=False)

    def __add__(self, other: Any) -> EncryptedNumber:
        key = self.public_key
        if isinstance(other, EncryptedNumber):
            require_same(key, other.public_key)
            form, exponent = Node(1, self._form, other._form), min(self._exponent, other._exponent)
            return self._of(key, form, self._constant + other._constant, exponent)
        if (plain := operand(key, other)) is None:
            return NotImplemented
        return self._of(
            key, self._form, self._constant + exactly(plain[0]), min(self._exponent, plain[1])
        )

    __radd__ = __add__

    def __mul__(self, other: Any) -> EncryptedNumber:
        if isinstance(other, EncryptedNumber):
            raise NotImplementedError("Two encrypted numbers cannot be multiplied.")
        if (plain := operand(self.public_key, other)) is None:
            return NotImplemented
        constant = self._constant and self._constant * exactly(plain[0])
        return self._of(
            self.public_key, Node(plain[0], self._form), constant, self._exponent + plain[1]
        )

    __rmul__ = __mul__

    def __neg__(self) -> EncryptedNumber:
        return self * -1

    def __sub__(self, other: Any) -> EncryptedNumber:
        opposite = self.__rsub__(other)
        return NotImplemented if opposite is NotImplemented else -opposite

    def __rsub__(self, other: Any) -> EncryptedNumber:
        return (-self).__add__(other)

    def __truediv__(self, scalar: Any) -> EncryptedNumber:
        divisor = as_scalar(scalar)
        return NotImplemented if divisor is None else self * (1 / divisor)

    def decrease_exponent_to(self, new_exp: int) -> EncryptedNumber:
        require_lower(self._exponent, new_exp)
        return self._of(self.public_key, self._form, self._constant, operator.index(new_exp))

    def _sum(self) -> tuple[Terms, Number, int]:
        return flatten(self._form), self._constant, self._exponent

    def obfuscate(self) -> None:
        """Makes the next `ciphertext` a new one."""
        self._exported = self._given = None

    def ciphertext(self, be_secure: bool = True) -> int:
        """A result is re-randomised whatever `be_secure` says, since weights are private."""
        if not be_secure and self._exported is None and self._given is not None:
            return self._given
        if self._exported is None:
            engine = self.public_key._engine
            self._exported = engine.export(engine.evaluate(*self._sum()), self._exponent)
        return self._exported

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.public_key, self.ciphertext(), self._exponent)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Reads what stock python-paillier has pickled."""
        ciphertext = state["_EncryptedNumber__ciphertext"]
        EncryptedNumber.__init__(self, state["public_key"], ciphertext, state["exponent"])

    def __copy__(self) -> EncryptedNumber:
        return self.decrease_exponent_to(self._exponent)

    def __deepcopy__(self, memo: object) -> EncryptedNumber:
        return self.__copy__()
