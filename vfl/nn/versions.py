"""The weights that a host's layer has had, which the guest's state dicts name by a fingerprint."""

import copy
import hashlib

import torch

FINGERPRINT_BYTES = 16
KEPT_VERSIONS = 256


class Versions:
    def __init__(self, layer: torch.nn.Module) -> None:
        self._layer = layer
        self._kept: dict[bytes, dict[str, torch.Tensor]] = {}

    def fingerprint(self) -> bytes:
        digest = hashlib.blake2b(digest_size=FINGERPRINT_BYTES)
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
