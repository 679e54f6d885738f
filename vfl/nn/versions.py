"""The weights that a host's layer has had, which the guest's state dicts name by a fingerprint."""

import copy
import hashlib
import secrets
from contextlib import suppress

import platformdirs
import torch

from vfl import storage

FINGERPRINT_BYTES = 16
KEPT_VERSIONS = 256


def _lasting_key() -> bytes:
    """Without a key, the guest could test guesses of the weights, such as those of a seed."""
    path, key = platformdirs.user_state_path("vfl") / "nn.key", secrets.token_bytes(32)
    with suppress(OSError):
        return path.read_bytes()
    # Only a later run needs the file, and that says so if it lacks it.
    with suppress(OSError), storage.atomic(path) as file:
        file.write(key)
    return key


class Versions:
    def __init__(self, layer: torch.nn.Module) -> None:
        self._layer, self._key = layer, _lasting_key()
        self._kept: dict[bytes, dict[str, torch.Tensor]] = {}

    def fingerprint(self) -> bytes:
        digest = hashlib.blake2b(digest_size=FINGERPRINT_BYTES, key=self._key)
        for tensor in self._layer.state_dict().values():
            digest.update(tensor.cpu().double().numpy().tobytes())
        return digest.digest()

    def keep(self) -> None:
        fingerprint = self.fingerprint()
        self._kept.pop(fingerprint, None)
        self._kept[fingerprint] = copy.deepcopy(self._layer.state_dict())
        if len(self._kept) > KEPT_VERSIONS:
            del self._kept[next(iter(self._kept))]

    def restore(self, fingerprint: bytes) -> None:
        """An unknown one changes nothing, which the guest sees from the layer's fingerprint."""
        if fingerprint in self._kept:
            self._layer.load_state_dict(self._kept[fingerprint])
