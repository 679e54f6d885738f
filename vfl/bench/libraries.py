"""The same operations on each library, through its own batch calls."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fastahe

Integers = NDArray[np.int64]


class Library(ABC):
    """An operation that a library lacks raises NotImplementedError."""

    # Peers get non-negative weights, their best case.
    signed_weights = False

    @abstractmethod
    def encrypt(self, values: Integers) -> Any: ...

    @abstractmethod
    def decrypt(self, encrypted: Any) -> Any: ...

    @abstractmethod
    def add(self, a: Any, b: Any) -> Any: ...

    @abstractmethod
    def matmul(self, weights: Integers, encrypted: Any) -> Callable[[], Any]:
        """The call to time, with the weights encoded beforehand."""

    @abstractmethod
    def round_trip(self, encrypted: Any) -> Any: ...

    def histogram(self, pairs: Integers, bins: NDArray[np.int8], n_bins: int) -> Callable[[], Any]:
        raise NotImplementedError


class Ours(Library):
    def __init__(self, backend: str, **options: Any) -> None:
        self._public, self._secret = fastahe.generate_keys(backend, **options)
        self.signed_weights = backend in ("elgamal", "twisted-elgamal")

    def encrypt(self, values: Integers) -> Any:
        return self._public.encrypt(values)

    def decrypt(self, encrypted: Any) -> Any:
        return self._secret.decrypt(encrypted)

    def add(self, a: Any, b: Any) -> Any:
        return a + b

    def matmul(self, weights: Integers, encrypted: Any) -> Callable[[], Any]:
        return partial(encrypted.__rmatmul__, fastahe.encode(weights, bound=4096))

    def round_trip(self, encrypted: Any) -> Any:
        return self._public.from_bytes(encrypted.to_bytes())

    def histogram(self, pairs: Integers, bins: NDArray[np.int8], n_bins: int) -> Callable[[], Any]:
        return partial(
            self._public.encrypt(pairs, bound=2**16, lanes=True).bucket_sum, bins, n_bins
        )


class Rival(Ours):
    """Its histogram is left out: it has no lanes, or decrypts too slowly to check one."""

    histogram = Library.histogram


class Gates(Rival):
    """One term of the matrix product would pass its range, and take hundreds of gates."""

    def matmul(self, weights: Integers, encrypted: Any) -> Callable[[], Any]:
        raise NotImplementedError


class Bfv(Rival):
    def __init__(self) -> None:
        super().__init__("bfv")
        self.signed_weights = True

    def encrypt(self, values: Integers) -> Any:
        return self._public.encrypt(values, bound=int(np.abs(values).max()))


class Heu(Library):
    def __init__(self, scheme: str, *key_bits: int) -> None:
        from heu import numpy, phe

        self._numpy = numpy
        self._kit = numpy.setup(getattr(phe.SchemaType, scheme), *key_bits)
        self._encoder = self._kit.integer_encoder(1)

    def encrypt(self, values: Integers) -> Any:
        return self._kit.encryptor().encrypt(self._kit.array(values, self._encoder))

    def decrypt(self, encrypted: Any) -> Any:
        return self._kit.decryptor().decrypt(encrypted).to_numpy(self._encoder)

    def add(self, a: Any, b: Any) -> Any:
        return self._kit.evaluator().add(a, b)

    def matmul(self, weights: Integers, encrypted: Any) -> Callable[[], Any]:
        return partial(
            self._kit.evaluator().matmul, self._kit.array(weights, self._encoder), encrypted
        )

    def round_trip(self, encrypted: Any) -> Any:
        return self._numpy.CiphertextArray.load_from(encrypted.serialize())

    def histogram(self, pairs: Integers, bins: NDArray[np.int8], n_bins: int) -> Callable[[], Any]:
        everyone, summing = (
            np.ones(len(pairs), np.int8),
            self._kit.evaluator().feature_wise_bucket_sum,
        )
        return partial(summing, self.encrypt(pairs), everyone, bins, n_bins, False)


class Fate(Library):
    def __init__(self) -> None:
        from fate_utils.paillier import keygen

        self._secret, self._public, self._coder = keygen(3072)

    def encrypt(self, values: Integers) -> Any:
        return self._public.encrypt_encoded(self._coder.encode_i64_vec(values.ravel()), True)

    def decrypt(self, encrypted: Any) -> Any:
        return self._coder.decode_i64_vec(self._secret.decrypt_to_encoded(encrypted))

    def add(self, a: Any, b: Any) -> Any:
        return a.add(self._public, b)

    def matmul(self, weights: Integers, encrypted: Any) -> Callable[[], Any]:
        encoded = self._coder.encode_i64_vec(weights.ravel())
        return partial(
            encrypted.rmatmul, self._public, encoded, [weights.shape[1], 1], list(weights.shape)
        )

    def round_trip(self, encrypted: Any) -> Any:
        # Its only serialisation. These bytes never leave the call.
        return pickle.loads(pickle.dumps(encrypted))


class Entry(NamedTuple):
    # What must be installed. A library without one is ours, and so no peer.
    module: str | None
    make: Callable[[], Library]
    # Rows for the cheap operations, and values to decrypt: enough for its best speed.
    rows: int
    decryptions: int
    # The values to decrypt stay under it.
    largest: int = 2**31


# The module of the plugin in examples/openfhe.
OPENFHE = "fastahe_openfhe"

LIBRARIES = {
    "elgamal": Entry(None, partial(Ours, "elgamal", table_bits=24), 30_000, 10_000),
    "twisted-elgamal": Entry(None, partial(Ours, "twisted-elgamal", table_bits=24), 30_000, 10_000),
    "ou 3072": Entry(None, partial(Ours, "ou"), 256, 64),
    "paillier 3072": Entry(None, partial(Ours, "paillier"), 256, 16),
    "opt-paillier 3072": Entry(None, partial(Ours, "opt-paillier"), 256, 64),
    "bgn 3072": Entry(None, partial(Rival, "bgn"), 128, 16),
    "bfv": Entry(None, Bfv, 65_536, 65_536),
    "joye-libert 3072": Entry(None, partial(Rival, "joye-libert"), 128, 64),
    "dgk 3072": Entry(None, partial(Rival, "dgk"), 128, 16),
    "bcp 3072": Entry(None, partial(Rival, "bcp"), 16, 4),
    "cl 1828": Entry(None, partial(Rival, "cl"), 8, 2),
    "phe 3072": Entry("phe", partial(Ours, "phe"), 32, 16),
    "fate-utils 3072": Entry("fate_utils", Fate, 32, 16),
    "sf-heu ZPaillier 3072": Entry("heu", partial(Heu, "ZPaillier", 3072), 256, 16),
    "sf-heu OU 3072": Entry("heu", partial(Heu, "OU", 3072), 2048, 256),
    "sf-heu OU 2048": Entry("heu", partial(Heu, "OU", 2048), 4096, 512),
    "sf-heu ElGamal": Entry("heu", partial(Heu, "ElGamal"), 8192, 32),
    "coincurve": Entry("coincurve", partial(Ours, "elgamal-bsgs"), 512, 8),
    "bgv": Entry(OPENFHE, partial(Ours, "bgv"), 64, 64, 2**27),
    "ckks": Entry(OPENFHE, partial(Rival, "ckks"), 64, 64),
    "tfhe": Entry(OPENFHE, partial(Gates, "tfhe"), 2, 2, 2**7),
    "fhew": Entry(OPENFHE, partial(Gates, "fhew"), 2, 2, 2**7),
}
