"""The documented API of python-paillier, on any backend. It shares no code with that package.

`python -m fastahe run` makes every `import phe` resolve to this module. On the backend `paillier`,
keys, ciphertexts and results are exactly python-paillier's. On the others, such as the default
`elgamal`, a number has 50 bits, and the following holds.

- **Precision.** A float is encrypted with 16 fractional bits, so it comes back within 0.00001 of
  its value. For more digits, raise `FASTAHE_FRAC_BITS` for all floats, or pass `precision=` for
  one. A plain factor keeps one leading bit fewer than that. In `x * 0.3 * 0.7` the factors are
  multiplied first and rounded once. In a sum, a term that is far smaller than the typical one keeps
  fewer bits.
- **Tiny floats.** One under 1/256 keeps its leading digits, since decryption adds back what
  rounding took. But a process that computes on received floats and sends the result on has only
  their 16 bits, and in a sum that you send, tiny terms beside larger ones round too. So while the
  floats that a process has encrypted under a key would lose over 1% of their total size, sending a
  tiny one, or a result of it, raises `ValueError`.
- **Range.** A float may be as large as 8 × 10⁹, and its product with another float about 10⁵. A
  larger result, or a random mask as large as `public_key.n`, raises `OverflowError`, at the latest
  when you decrypt it. Each fractional bit less gives products four times the range. Decryption is a
  search, so results near the end of the range take seconds each.
- **Terms that nearly cancel.** Arithmetic is put off until you decrypt a number or export it, by
  `ciphertext()` or a pickle. Decryption corrects for the factors' rounding, but an export has only
  the rounded factors and an estimate of their error. Decrypting it raises `OverflowError` if that
  is over 1/128 of the result and also over 0.004. A result close to zero can thus be off by about
  0.004, and a sum of many thousand small terms by up to 0.06. Each further fractional bit halves
  both.
- **Masks and integers.** A mask hides that terms have cancelled. So if you add one to a difference
  whose error would be over 0.06, the export gives the factors more bits, or raises `OverflowError`
  if the range has too few. The size of an encrypted integer is secret, so the decrypting process
  assumes the largest that it has encrypted itself. If other processes encrypt large integers whose
  terms may cancel, have them encrypt floats.
- **What an export reveals.** It is re-randomised, whatever `be_secure` says. Its scale, the size of
  a float of 16 or more (to a power of 16) and the estimated error (to a power of two) travel in the
  clear. They depend on your plain factors, and can show that one is zero or a power of two. Nothing
  shows whether a float is tiny, since every float has a second ciphertext for what rounding took.
- **Opaque numbers.** You can rebuild keys and numbers from `public_key.n` and `ciphertext()` in
  another process, but not compute on those integers. `p`, `q`, `nsquare` and the like raise
  `AttributeError`, so store a private key with pickle. `exponent` is −4 for a new float, and
  `decrease_exponent_to` costs no bits. `n_length` and `r_value` are ignored.

On every backend, errors about keys and values are `ValueError`s, and one about a value that is too
large is an `OverflowError` too. Under the runner, what stock python-paillier has pickled loads as
Paillier keys and numbers. A textbook's tiny key works, with an `InsecureWarning`. One check inside
pandas is wrapped, so that `mean` works on a column of encrypted numbers. `phe.command_line` does
not exist, and a backend without indexing, element-wise products or 50 bits is refused.
"""

from fastahe.phe import encoding, paillier, util
from fastahe.phe.paillier import (
    EncodedNumber,
    EncryptedNumber,
    PaillierPrivateKey,
    PaillierPrivateKeyring,
    PaillierPublicKey,
    generate_paillier_keypair,
)

# The release whose API this follows.
__version__ = "1.5.0"
__all__ = [
    "EncodedNumber",
    "EncryptedNumber",
    "PaillierPrivateKey",
    "PaillierPrivateKeyring",
    "PaillierPublicKey",
    "encoding",
    "generate_paillier_keypair",
    "paillier",
    "util",
]
