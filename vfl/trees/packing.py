"""How a protocol cuts and packs its ciphertexts, which the guest and the hosts must agree on."""

from collections.abc import Callable
from typing import NamedTuple

from vfl.data import shards
from vfl.role.round_keys import RoundKey
from vfl.trees.sampling import Sample

# In a message, and so in a task that exports or decrypts them.
_CANDIDATES_AT_ONCE = 512


class Packing(NamedTuple):
    # The most rows of a message, for the gradients of so many rows.
    chunk_rows: Callable[[int], int]
    # Whether the candidates' sums are compacted.
    compact: bool

    def chunks(self, sample: Sample, key: RoundKey) -> list[list[slice]]:
        """For each shard, the parts of the sample whose gradients are summed as they come.

        With kept nonces a shard travels in pieces anyway, and its sums cost less in one pass.
        """
        most = None if key.is_renewed else self.chunk_rows(len(sample))
        return [shards.cut_run(run, most) for run in sample.runs]


def candidate_pieces(count: int) -> list[slice]:
    return shards.cut(count, _CANDIDATES_AT_ONCE)
