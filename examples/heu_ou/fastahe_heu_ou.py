"""An example plugin: SecretFlow HEU's Okamoto–Uchiyama as the backend `heu-ou`.

The keys and the randomness are HEU's own. A cell is one of its ciphertext objects, and a pair of
lanes shares a plaintext.
"""

import re

import gmpy2
import numpy as np
from heu import numpy as hnp
from heu import phe

from fastahe import FormatError
from fastahe.plugin import Backend, Cipher

# Far above any max_bits, so that an overflow of one lane shows.
_RADIX = 3**160


def _objects(items):
    return np.fromiter(items, object)


class HeuCipher(Cipher):
    def __init__(self, kit, n, width):
        self._kit, self._n, self.width = kit, n, width
        self._evaluator = kit.evaluator()
        # HEU's form varies in length, so it goes after two bytes that tell it.
        self.cell_bytes = (n.bit_length() + 7) // 8 + 16
        self._zero = self._evaluator.phe.mul(kit.encryptor().phe.encrypt_raw(1), kit.plaintext(0))
        self._one_by_one = kit.encryptor().encrypt(kit.array([[0]]))

    def _plain(self, values):
        packed = values.astype(object) @ [_RADIX**lane for lane in range(self.width)]
        return [self._kit.plaintext(value) for value in packed]

    def _to_heu(self, cells):
        rows, columns = cells.shape
        array = self._one_by_one[[0] * rows, :][:, [0] * columns]
        for index, cell in np.ndenumerate(cells):
            array[index] = cell
        return array

    @staticmethod
    def _from_heu(array):
        indices = np.ndindex(array.rows, array.cols)
        return _objects(array[index] for index in indices).reshape(array.rows, array.cols)

    def embed(self, values):
        return _objects(self._evaluator.phe.add(self._zero, each) for each in self._plain(values))

    def encrypt(self, values):
        return _objects(map(self._kit.encryptor().phe.encrypt, self._plain(values)))

    def rerandomize(self, cells):
        return self.add(cells, self.encrypt(np.zeros((len(cells), self.width), np.int64)))

    def add(self, a, b):
        return _objects(map(self._evaluator.phe.add, a, b))

    def multiply(self, cells, factors):
        return _objects(
            map(self._evaluator.phe.mul, cells, map(self._kit.plaintext, factors.tolist()))
        )

    def matmul(self, weights, cells):
        if not weights.size or not cells.size:
            return super().matmul(weights, cells)
        return self._from_heu(
            self._evaluator.matmul(self._kit.array(weights.astype(np.int64)), self._to_heu(cells))
        )

    def bucket_sum(self, cells, bins, n_bins):
        if n_bins > 127 or not bins.size or not cells.size:
            return super().bucket_sum(cells, bins, n_bins)
        everyone, order = np.ones(len(cells), np.int8), np.ascontiguousarray(bins, np.int8)
        sums = self._evaluator.feature_wise_bucket_sum(
            self._to_heu(cells), everyone, order, n_bins, False
        )
        return self._from_heu(sums).reshape(bins.shape[1], n_bins, -1)

    def dump(self, cells):
        forms = (cell.serialize() for cell in cells)
        return b"".join(
            (len(form).to_bytes(2, "big") + form).ljust(self.cell_bytes, b"\0") for form in forms
        )

    def load(self, data):
        pieces = (
            bytes(data[at : at + self.cell_bytes]) for at in range(0, len(data), self.cell_bytes)
        )
        try:
            cells = _objects(
                phe.Ciphertext.load_from(piece[2 : 2 + int.from_bytes(piece[:2], "big")])
                for piece in pieces
            )
        except (RuntimeError, phe.PheRuntimeError, IndexError):
            raise FormatError(
                "HEU cannot read a ciphertext. Ask the sender for new bytes."
            ) from None
        # HEU does not validate what it reads.
        product = gmpy2.mpz(1)
        for value in (gmpy2.mpz(str(cell)) for cell in cells):
            product = product * value % self._n if 0 < value < self._n else 0
        if gmpy2.gcd(product, self._n) != 1:
            raise FormatError("A ciphertext is no unit modulo n. Ask the sender for new bytes.")
        return cells

    def decrypt(self, secret, cells, search):
        values = _objects(map(secret.decryptor().decrypt_raw, cells))
        if self.width == 1:
            return values.reshape(-1, 1)
        high = (values + _RADIX // 2) // _RADIX
        return np.stack([values - high * _RADIX, high], axis=1)


class HeuOu(Backend):
    name = wire_name = "heu-ou"
    opens = False

    def __init__(self, max_bits, public):
        self.max_bits, self._public = max_bits, public
        kit, n = hnp.setup(public), int(re.search("n=([0-9A-F]+)", str(public))[1], 16)
        self.key_bits = n.bit_length()
        self._singles, self._pairs = HeuCipher(kit, n, 1), HeuCipher(kit, n, 2)

    @classmethod
    def generate(cls, max_bits, *, key_bits=2048):
        secret = phe.setup(phe.SchemaType.OU, key_bits)
        return cls(max_bits, secret.public_key()), secret

    @classmethod
    def load(cls, max_bits, data):
        try:
            return cls(max_bits, phe.PublicKey.load_from(data))
        except (RuntimeError, phe.PheRuntimeError):
            raise FormatError("HEU cannot read the key. Generate a new pair.") from None

    def dump(self):
        return self._public.serialize()

    def load_secret(self, data):
        return phe.setup(self._public, phe.SecretKey.load_from(data))

    def dump_secret(self, secret):
        return secret.secret_key().serialize()

    def singles(self):
        return self._singles

    def pairs(self):
        return self._pairs
