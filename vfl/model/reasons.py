"""Contributions to a row's margin: whose they are, and which of them are its reasons.

A table of contributions has a row for each scored row. Its first column is the base, and the
others are the players'.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats

_PARTNERS = "partners"


def name_together(guest: str, hosts: Sequence[str]) -> str:
    """For hosts whose scores the guest knows only as a sum."""
    return "+".join(hosts) if len(hosts) == 1 or guest == _PARTNERS else _PARTNERS


class Players:
    """The guest's columns, each name that a host discloses, and the rest of each host."""

    def __init__(
        self, guest: str, own: Sequence[str], names: Mapping[str, Sequence[str]], masked: bool
    ) -> None:
        """`names` has every host. If their scores are `masked`, they have one remainder."""
        self.names = names
        remainders = [name_together(guest, list(names))] if masked else list(names)
        theirs = [(host, f"{host}.{name}") for host in names for name in names[host]]
        theirs += [(name, name) for name in remainders]
        # Where two titles would be the same, the later gets its party's name in front.
        titles = dict.fromkeys(["id", "base"])
        for party, title in [*theirs, *((guest, column) for column in own)]:
            while title in titles:
                title = f"{party}.{title}"
            titles[title] = None
        _, base, *others = titles
        self.titles = [base, *others[len(theirs) :], *others[: len(theirs)]]

        # Positions in a table of contributions. A host's last one is that of its remainder.
        self.of_column = {column: at for at, column in enumerate(own, 1)}
        self.of_host: dict[str, list[int]] = {}
        start, first_remainder = 1 + len(own), len(self.titles) - len(remainders)
        for number, host in enumerate(names):
            named = range(start, start + len(names[host]))
            self.of_host[host] = [*named, first_remainder + (0 if masked else number)]
            start = named.stop

    def reasons(self, contributions: Floats, count: int) -> NDArray[Any]:
        """For each row, the titles of those that raise its margin most, and then empty texts."""
        of_players = contributions[:, 1:]
        best = np.argsort(-of_players, axis=1, kind="stable")[:, :count]
        raises = np.take_along_axis(of_players, best, axis=1) > 0
        found = np.full((len(contributions), count), "", object)
        found[:, : best.shape[1]] = np.where(raises, np.array(self.titles[1:], object)[best], "")
        return found
