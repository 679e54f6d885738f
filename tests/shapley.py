"""Shapley values by brute force."""

import itertools
import math


def shapley_values(value_of, players):
    """By the definition: what each player adds, averaged over all orders of the players."""
    groups = (itertools.combinations(players, size) for size in range(len(players) + 1))
    worths = {frozenset(group): value_of(group) for group in itertools.chain(*groups)}
    values = dict.fromkeys(players, 0)
    for order in itertools.permutations(players):
        for at, player in enumerate(order):
            added = worths[frozenset(order[: at + 1])] - worths[frozenset(order[:at])]
            values[player] += added / math.factorial(len(players))
    return values
