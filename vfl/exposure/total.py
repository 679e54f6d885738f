"""What a guest could estimate from all that it was told in several runs.

It can learn what some numbers mean only from customers who were told the same ones. So the attack
is on groups of such customers, from those who were told most.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from vfl.arrays import Bits, Floats, Positions
from vfl.data.rows import Rows
from vfl.exposure.columns import recoverable, targets_of
from vfl.exposure.evidence import COLUMN_ROWS, MIN_ROWS_TO_ATTACK, Figures, median_of

# Of fewer customers, the guest would have to know most in order to learn about the rest.
FEWEST_CUSTOMERS = 40
_MOST_GROUPS, _ROWS_TO_COMPARE = 4, 2000
# A fit to 100 rows drowns in many more numbers, and the guest knows which of its runs were idle.
_MANY_NUMBERS, _BEST_NUMBERS = 48, 24
_MOST_TARGETS = 256
# A number with no more of its variance left over is a linear mix of the columns.
_NOT_LINEAR = 0.05


def higher_of(first: Figures | None, second: Figures | None) -> Figures | None:
    """By their median columns. None is a figure that could not be measured."""
    known = [each for each in (first, second) if each and median_of(each) is not None]
    return max(known, key=lambda each: median_of(each) or 0, default=None)


def of_most_told(rows: Rows, told: Floats, weights: Floats) -> Figures | None:
    """`told` has a row for each customer, with NaN for a number that it was not told.

    Each stands for `weights` customers who count. Those of weight 0 only help to measure.
    """
    worst, attacked = None, set()
    for numbers in chain(_of_the_most_told(told, weights), _most_promising(rows, told, weights)):
        for group, shared, known in _groups(rows, told[:, numbers]):
            if (key := (len(group), *np.flatnonzero(numbers)[shared])) not in attacked:
                attacked.add(key)
                worst = higher_of(worst, _attack(rows.take(group), known))
    return worst


def _of_the_most_told(told: Floats, weights: Floats) -> Iterator[Bits]:
    """Which numbers each of a few customers has. Enough others have as many."""
    has = ~np.isnan(told)
    order = np.argsort(-has.sum(axis=1), kind="stable")
    for _ in range(_MOST_GROUPS):
        if (at := np.cumsum(weights[order]).searchsorted(FEWEST_CUSTOMERS)) == len(order):
            return
        yield has[order[at]]
        order = order[has[order][:, ~has[order[at]]].any(axis=1)]


def _most_promising(rows: Rows, told: Floats, weights: Floats) -> list[Bits]:
    """Of all groups that were told the same, those in which a plain regression finds most.

    A guest could else hide one behind others that it has had told many idle scores.
    """
    has = ~np.isnan(told)
    packed = np.ascontiguousarray(np.packbits(has, axis=1))
    _, firsts, owners = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    groups = [has[at] for at in firsts[np.bincount(owners, weights) >= FEWEST_CUSTOMERS]]
    if len(groups) <= _MOST_GROUPS:
        return groups
    targets = _targets(rows)

    def explained(numbers: Bits) -> float:
        members = np.flatnonzero(has[:, numbers].all(axis=1))[:_ROWS_TO_COMPARE]
        known, own = _standardised(told[members][:, numbers]), _standardised(targets[members])
        fitted, _, rank, _ = np.linalg.lstsq(known, own, rcond=None)
        if not own.size or len(members) < rank + 10:
            return 0
        missed = np.sum((own - known @ fitted) ** 2, axis=0) / (len(members) - rank - 1)
        return float(1 - np.median(missed))

    return sorted(groups, key=explained)[-_MOST_GROUPS:]


def _groups(rows: Rows, told: Floats) -> Iterator[tuple[Positions, Bits, Floats]]:
    """As many of these numbers as enough customers share, and then as many as a few do.

    Each group has its rows, which numbers they share, and those.
    """
    if (~np.isnan(told)).all(axis=1).sum() < MIN_ROWS_TO_ATTACK:
        told = _completed(rows, told)
    has = ~np.isnan(told)
    members = np.ones(len(told), bool)
    shared: Bits = np.zeros(told.shape[1], bool)
    for least in (MIN_ROWS_TO_ATTACK, FEWEST_CUSTOMERS):
        before = shared
        while (counts := has[members].sum(axis=0) * ~shared).max(initial=0) >= least:
            members = members & has[:, counts.argmax()]
            shared = np.asarray(has[members].all(axis=0))
        if shared is not before:
            group = np.flatnonzero(members)[:COLUMN_ROWS]
            yield group, shared, told[group][:, shared]


def _standardised(columns: Floats) -> Floats:
    """Without those that are constant."""
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    return np.asarray((varying - varying.mean(axis=0)) / varying.std(axis=0))


def _targets(rows: Rows) -> Floats:
    every = chain.from_iterable(each for _, each in targets_of(rows))
    found = np.array(list(islice(every, _MOST_TARGETS)), np.float64)
    return _standardised(found.reshape(-1, len(rows)).T)


def _completed(rows: Rows, told: Floats) -> Floats:
    """The guest can learn each linear mix from other known rows, and then put them together.

    So such a number is worked out for the customers who lack it, with errors like those it has.
    """
    columns = np.column_stack([_targets(rows), np.ones(len(rows))])
    completed, random = told.copy(), np.random.default_rng(0)
    masks, owners = np.unique(~np.isnan(told), axis=1, return_inverse=True)
    for number, has in enumerate(masks.T):
        if has.all() or has.sum() < 2 * columns.shape[1]:
            continue
        places = np.flatnonzero(owners.ravel() == number)
        fitted = columns @ np.linalg.lstsq(columns[has], told[has][:, places], rcond=None)[0]
        errors = told[has][:, places] - fitted[has]
        is_linear: Bits = errors.var(axis=0) <= _NOT_LINEAR * told[has][:, places].var(axis=0)
        guessed = fitted[~has] + errors[random.integers(len(errors), size=(~has).sum())]
        completed[np.ix_(~has, places[is_linear])] = guessed[:, is_linear]
    return completed


def _most_telling(told: Floats, targets: Floats) -> list[int]:
    """One after another, the number that explains most of what the others have left."""
    gram, moments, chosen = told.T @ told, told.T @ targets, []
    for _ in range(_BEST_NUMBERS):
        left = np.diag(gram)
        gains = np.sum(moments**2, axis=1) / np.where(left > 1e-10 * len(told), left, np.inf)
        if not gains[best := int(gains.argmax())] > 0:
            break
        chosen.append(best)
        shares = gram[:, best] / gram[best, best]
        moments, gram = (
            moments - np.outer(shares, moments[best]),
            gram - np.outer(shares, gram[best]),
        )
    return chosen


def _attack(rows: Rows, told: Floats) -> Figures | None:
    told = _standardised(told)
    figures = recoverable(rows, told, FEWEST_CUSTOMERS)
    if told.shape[1] <= _MANY_NUMBERS:
        return figures
    best = told[:, _most_telling(told, _targets(rows))]
    return higher_of(figures, recoverable(rows, best, FEWEST_CUSTOMERS))
