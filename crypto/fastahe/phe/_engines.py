"""What lies under a key of this API: real Paillier, or any backend with a small range."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from fractions import Fraction
from functools import lru_cache
from typing import Any

import gmpy2
import numpy as np

from fastahe import raw_paillier
from fastahe._backends.curve.elgamal import ElGamalCipher
from fastahe._backends.moduli import KEY_BITS
from fastahe._backends.powers import product_of_powers
from fastahe._backends.residue.paillier import Paillier, PaillierCipher
from fastahe._backends.residue.residues import from_integer
from fastahe._core.array import EncryptedArray, claim_fresh
from fastahe._core.cipher import Cells, objects
from fastahe._core.encoding import INT64_MAX
from fastahe._core.keys import PublicKey, SecretKey, load_public_key
from fastahe._core.scheme import Layout, Scheme
from fastahe._core.settings import precision_bits
from fastahe._errors import FormatError, RangeError, TooLargeError
from fastahe.phe._exports import read_export, write_export
from fastahe.phe._forms import SHARP, Atom, Number, Terms
from fastahe.phe._scales import (
    blur_of,
    choose_scale,
    correction_scale,
    is_masked,
    is_usual,
    needs_correction,
    order_of,
    overflow,
    require_sharp,
    round_to,
    sharper_scale,
    term_sizes,
)
from fastahe.phe._tiny import Tally, from_note, is_tiny, known_rest, notes_matter, rest_of, to_note

# Up to this many terms are added one by one, and more in a matrix product.
_FEW_TERMS = 8


class Engine(ABC):
    """A value is a mantissa times 16^exponent, as python-paillier has it."""

    n: int
    # Whether floats keep all their bits, and the integers are Paillier's own.
    exact: bool

    def __init__(self, key: PublicKey) -> None:
        self.key = key

    @abstractmethod
    def encrypt(self, value: Number, frac_bits: int, nonce: int | None, is_chosen: bool) -> Atom:
        """`is_chosen` says that the program has asked for this precision."""

    @abstractmethod
    def evaluate(self, terms: Terms, constant: Number, exponent: int) -> Atom: ...

    @abstractmethod
    def export(self, atom: Atom, exponent: int) -> int:
        """Re-randomises all but a new encryption."""

    @abstractmethod
    def load(self, ciphertext: int, exponent: int) -> Atom: ...

    @abstractmethod
    def decrypt(
        self, secret: SecretKey, terms: Terms, constant: Number, exponent: int
    ) -> Fraction: ...


class Residues(Engine):
    """An atom's scale is always that of its exponent."""

    exact = True

    def __init__(self, key: PublicKey) -> None:
        super().__init__(key)
        backend = key._scheme.backend
        assert isinstance(backend, Paillier)
        self._backend, self._cipher, self.n = (
            backend,
            PaillierCipher(backend, backend.slots),
            int(backend.n),
        )

    def _embed(self, value: Number, frac_bits: int) -> Any:
        return 1 + round_to(value, frac_bits) % self.n * self._backend.n

    def encrypt(self, value: Number, frac_bits: int, nonce: int | None, is_chosen: bool) -> Atom:
        square = self._backend.square
        noise = (
            self._backend.new_noise(1)[0] if nonce is None else gmpy2.powmod(nonce, self.n, square)
        )
        return Atom(self._embed(value, frac_bits) * noise % square, frac_bits)

    def evaluate(self, terms: Terms, constant: Number, exponent: int) -> Atom:
        bits, square = -4 * exponent, self._backend.square
        weights = [round_to(weight, bits - atom.frac_bits) for atom, weight in terms.items()]
        if any(abs(weight) > self.n for weight in weights):
            raise TooLargeError("A chain of products has outgrown the key. Use a larger n_length.")
        total = product_of_powers(self._backend.group, [atom.cell for atom in terms], weights)
        return Atom(total * self._embed(constant, bits) % square, bits)

    def export(self, atom: Atom, exponent: int) -> int:
        return int(self._cipher.rerandomize(objects([atom.cell]))[0])

    def load(self, ciphertext: int, exponent: int) -> Atom:
        return Atom(raw_paillier.from_integers(self.key, [ciphertext])._cells[0], -4 * exponent)

    def decrypt(self, secret: SecretKey, terms: Terms, constant: Number, exponent: int) -> Fraction:
        cells = objects([self.evaluate(terms, constant, exponent).cell])
        mantissa = self._cipher._digits(self._cipher._decrypt_residues(secret._secret, cells))
        return int(mantissa[0, 0]) * Fraction(16) ** exponent


class Opaque(Engine):
    """n and ciphertexts are our own bytes as integers.

    A ciphertext carries its true scale, so the exponent only records what the program has asked
    for, and lowering it costs no bits.
    """

    exact = False

    def __init__(self, key: PublicKey) -> None:
        super().__init__(key)
        self.n = int.from_bytes(key.to_bytes(), "big")
        self._scheme, self._cipher = key._scheme, key._scheme.cipher(Layout())
        self._zeros: list[Cells] = []
        # Of those encrypted here. The key's holder often made the inputs of what it decrypts.
        self._largest_integer = 0
        self._tally = Tally()
        self._owner, self._batch = os.getpid(), 4

    def _hide(self, cell: Cells) -> Cells:
        """Adds an encryption of zero. They are drawn in batches, and each is used once."""
        if self._owner != os.getpid():
            self._zeros, self._owner = [], os.getpid()
        while True:
            try:
                return self._cipher.add(cell, self._zeros.pop())
            except IndexError:
                self._batch = min(4 * self._batch, 1024)
                self._zeros = list(
                    self._cipher.rerandomize(self._cipher.zeros(self._batch))[:, None]
                )

    def _embed(self, value: Number, frac_bits: int) -> Cells:
        largest = math.ldexp(self._scheme.limit, -frac_bits)
        if not -largest <= value <= largest:
            raise overflow()
        return self._cipher.embed(np.array([[round_to(value, frac_bits)]]))

    def encrypt(self, value: Number, frac_bits: int, nonce: int | None, is_chosen: bool) -> Atom:
        """A given nonce is ignored, since it could only weaken the ciphertext."""
        cell = self._hide(self._embed(value, frac_bits))
        atom = Atom(cell, frac_bits, order_of(value) if frac_bits else 0, vague=not frac_bits)
        if atom.vague:
            self._largest_integer = max(self._largest_integer, math.ceil(math.fabs(value)))
        if not is_chosen and is_tiny(value, frac_bits):
            atom.rest = rest_of(value, frac_bits)
        if not atom.vague:
            self._tally.add(value, atom.rest or 0)
        atom.fresh.append(os.getpid())
        return atom

    def evaluate(self, terms: Terms, constant: Number, exponent: int) -> Atom:
        """The rests go into the ciphertext alone, and never into what travels in the clear."""
        if rest := known_rest(terms):
            self._tally.require_fine()
        if not constant and len(terms) == 1 and 1 in terms.values():
            return next(iter(terms))
        atom = self._blurred_sum(terms, constant)
        is_known = all(each.rest is not None for each, weight in terms.items() if weight)
        # Any other sum's note would show its tiny terms apart from the others, or from a mask.
        if is_known and is_tiny(constant, precision_bits()):
            rest += rest_of(constant, atom.frac_bits)
            atom.rest = rest_of(rest, atom.frac_bits)
        if rest:
            atom.cell = self._cipher.add(atom.cell, self._embed(rest, atom.frac_bits))
        return atom

    def _blurred_sum(self, terms: Terms, constant: Number) -> Atom:
        """With an estimate of what the rounding of its weights has cost."""
        precision, (atom, lost) = precision_bits(), self._sum(terms, constant)
        # Weights of one size lose one share, and so does their sum, however it cancels.
        even = not constant and len(terms) > 1 and len(set(map(math.fabs, terms.values()))) == 1
        alike = even and len({each.frac_bits for each in terms}) == 1
        atom.blur = blur_of(terms, {} if alike else lost)
        if is_usual(lost, precision):
            atom.blur = atom.blur._replace(known=blur_of(terms, {}).known)
        if len({weight > 0 for weight in terms.values()}) > 1 and lost:
            return self._sharpened(atom, terms, constant)
        return atom

    def _sharpened(self, atom: Atom, terms: Terms, constant: Number) -> Atom:
        """Under a mask nobody can see that terms have cancelled, so the error must be small."""
        precision = precision_bits()
        if not is_masked(constant, atom.blur, precision):
            return atom
        bits = sharper_scale(terms, constant, atom, precision, self._scheme.limit)
        atom, lost = self._sum(terms, constant, bits)
        atom.blur = blur_of(terms, lost)
        require_sharp(0, atom.blur, 0, precision, "Large terms under a mask were rounded")
        return atom

    def _sum(self, terms: Terms, constant: Number, bits: int | None = None) -> tuple[Atom, Terms]:
        """With the part of each weight that rounding has lost."""
        if not all(-INT64_MAX <= weight <= INT64_MAX for weight in terms.values()):
            raise overflow()
        terms = {atom: weight for atom, weight in terms.items() if weight}
        if bits is None:
            bits = choose_scale(terms, constant, precision_bits(), self._scheme.limit)
        weights = [round_to(weight, bits - atom.frac_bits) for atom, weight in terms.items()]
        if any(abs(weight) > INT64_MAX for weight in weights) or abs(bits) > 1000:
            raise overflow()
        lost: Terms = {
            atom: rest
            for (atom, weight), kept in zip(terms.items(), weights, strict=True)
            if (rest := weight - math.ldexp(kept, atom.frac_bits - bits))
        }
        cells = [atom.cell for atom in terms]
        if len(cells) > _FEW_TERMS or any(weight != 1 for weight in weights):
            cells = [self._cipher.matmul(np.array([weights]), np.concatenate(cells)[:, None])[0]]
        if constant or not cells:
            cells.append(self._embed(constant, bits))
        while len(cells) > 1:
            cells.append(self._cipher.add(cells.pop(), cells.pop()))
        order = order_of(max([math.fabs(constant), *term_sizes(terms)])) if bits else 0
        return Atom(
            cells[0], bits, order, vague=not bits or any(each.vague for each in terms)
        ), lost

    def export(self, atom: Atom, exponent: int) -> int:
        cell = atom.cell if claim_fresh(atom.fresh) else self._hide(atom.cell)
        if atom.frac_bits:
            own = self._embed(to_note(atom.rest or 0, atom.frac_bits), 0)
            cell = np.concatenate([cell, self._hide(own if atom.note is None else atom.note)])
        return write_export(self.key, cell, atom, exponent)

    def load(self, ciphertext: int, exponent: int) -> Atom:
        return read_export(self.key, ciphertext, exponent)

    def decrypt(self, secret: SecretKey, terms: Terms, constant: Number, exponent: int) -> Fraction:
        aside = constant if constant and is_tiny(constant, precision_bits()) else 0
        value = self._decrypt_sum(secret, terms, constant - aside)
        rest = known_rest(terms) + aside
        if notes_matter(terms, value, constant):
            noted = [atom for atom in terms if atom.note is not None]
            notes = self._integers(secret, np.concatenate([atom.note for atom in noted]))
            rest += math.fsum(
                terms[atom] * from_note(note, atom.frac_bits)
                for atom, note in zip(noted, notes, strict=True)
            )
        return value + Fraction(rest) if rest else value

    def _decrypt_sum(self, secret: SecretKey, terms: Terms, constant: Number) -> Fraction:
        whole = None if constant else _whole_weights(terms)
        if whole and (found := self._value_on_curve(secret, *whole)) is not None:
            return found
        precision, factor = precision_bits(), next(iter(terms.values()))
        if not constant and factor and -1 < factor < 1 and len(set(terms.values())) == 1:
            # A mean needs no rounded weight, since the plain sum can be scaled.
            ones: Terms = dict.fromkeys(terms, 1)
            value = Fraction(factor) * self._value(secret, self._sum(ones, 0)[0])
        else:
            # Beside small terms a mask would only lengthen the search, so it is added afterwards.
            small = not any(each.order or each.vague for each in terms)
            aside = constant if small and -(2**precision) < constant < 2**precision else 0
            atom, lost = self._sum(terms, constant - aside)
            # The constant, or a term without a weight, may be a mask that the program takes off.
            bare = 1 in terms.values() or -1 in terms.values()
            value, share = self._value(secret, atom) + Fraction(aside), 0 if bare else 2.0**-12
            while needs_correction(
                lost, min(math.fabs(value), math.fabs(value - constant)), share, precision
            ):
                atom, lost = self._sum(lost, 0, correction_scale(lost))
                value, share = value + self._value(secret, atom), min(share, 2.0**-16)
        cause = "Terms that were rounded for an export have nearly cancelled"
        require_sharp(value, blur_of(terms, {}), self._largest_integer, precision, cause)
        return value

    def _value(self, secret: SecretKey, atom: Atom) -> Fraction:
        if (found := self._value_on_curve(secret, [(atom.cell, 1)], atom.frac_bits)) is not None:
            return found
        return self._integers(secret, atom.cell)[0] / Fraction(2) ** atom.frac_bits

    def _integers(self, secret: SecretKey, cells: Cells) -> list[int]:
        try:
            array = EncryptedArray(self._scheme, cells, Layout(), cells.shape, 0, None)
            return [int(each) for each in secret.decrypt(array)]
        except RangeError:
            raise overflow() from None

    def _value_on_curve(
        self, secret: SecretKey, terms: list[tuple[Cells, int]], bits: int
    ) -> Fraction | None:
        """Sums and decrypts without an array, which costs more than both. None off the curve."""
        scheme = secret._scheme
        cipher = scheme.backend.singles()
        if type(cipher) is not ElGamalCipher or type(self._cipher) is not ElGamalCipher:
            return None
        scheme.require(self._scheme.fingerprint)
        try:
            integer = cipher.decrypt_sum(secret._secret, terms, scheme.limit)
        except RangeError:
            raise overflow() from None
        return Fraction(integer, 1 << bits) if bits > 0 else Fraction(integer << -bits)


def _whole_weights(terms: Terms) -> tuple[list[tuple[Cells, int]], int] | None:
    """Cells and weights at their finest scale, if they are few and nothing in them is rounded."""
    if len(terms) > _FEW_TERMS:
        return None
    bits, weighted = max([0] + [atom.frac_bits for atom in terms]), []
    for atom, weight in terms.items():
        if type(weight) is not int or atom.blur is not SHARP:
            return None
        scaled = weight << bits - atom.frac_bits
        if not 0 < abs(scaled) <= INT64_MAX:
            return None
        weighted.append((atom.cell, scaled))
    return weighted, bits


@lru_cache(maxsize=16)
def engine_for(n: int) -> Engine:
    """Rebuilding a key from its n keeps its tables."""
    data = from_integer(max(n, 0))
    if n.bit_length() >= KEY_BITS.start:
        is_opaque = data.startswith(b"FAHE")
        return Opaque(load_public_key(data)) if is_opaque else Residues(raw_paillier.public_key(n))
    # A textbook's key. It gets a warning here, while the rest of fastahe refuses it.
    if n < 15 or n % 2 == 0 or gmpy2.is_power(n) or gmpy2.is_prime(n):
        raise FormatError("n is no product of two different odd primes. Generate a new pair.")
    return Residues(PublicKey(Scheme(Paillier(48, n), {})))
