"""False alarms and power of the checks for changed data: python -m tests.drift_simulation."""

import numpy as np

from vfl.drift.changes import FALSE_ALARMS, judge_column, judge_scores
from vfl.drift.faults import Sample, fault_of
from vfl.drift.profiles import CategoryProfile, NumberProfile, profile_scores, tally
from vfl_datasets.categories import Categories

WIDE = 300


def categories(codes, prefix="c"):
    distinct, positions = np.unique(codes, return_inverse=True)
    return Categories(
        np.where(codes < 0, -1, positions).astype(np.int32), [f"{prefix}{at}" for at in distinct]
    )


def with_gaps(random, values, share):
    return np.where(random.random(len(values)) < share, np.nan, values)


KINDS = {
    "normal": lambda random, n: random.normal(50, 10, n),
    "heavy tail": lambda random, n: random.lognormal(10, 1.5, n).round(),
    "counts": lambda random, n: random.poisson(2, n) * 1.0,
    "rare flag": lambda random, n: (random.random(n) < 0.02) * 1.0,
    "mostly zero": lambda random, n: random.exponential(size=n) * (random.random(n) < 0.1),
    "some gaps": lambda random, n: with_gaps(random, random.random(n), 0.1),
    "mostly gaps": lambda random, n: with_gaps(random, random.random(n), 0.9),
    "four tiers": lambda random, n: categories(random.integers(-1, 4, n)),
    "300 codes": lambda random, n: categories(random.integers(0, 300, n)),
    "long tail": lambda random, n: categories(random.zipf(1.5, n) % 1000),
}
NORMAL, TIERS = KINDS["normal"], KINDS["four tiers"]
# The kind of column in training, and what it becomes.
CHANGES = {
    "Numbers times 100": (NORMAL, lambda random, n: NORMAL(random, n) * 100),
    "Numbers divided by 100": (NORMAL, lambda random, n: NORMAL(random, n) / 100),
    "Skewed amounts times 100": (
        KINDS["heavy tail"],
        lambda random, n: KINDS["heavy tail"](random, n) * 100,
    ),
    "All categories unknown": (TIERS, lambda random, n: categories(random.integers(0, 4, n), "d")),
    "Capitals": (TIERS, lambda random, n: categories(random.integers(0, 4, n), "C")),
    "All blank": (NORMAL, lambda random, n: np.full(n, np.nan)),
    "10% newly blank": (NORMAL, lambda random, n: with_gaps(random, NORMAL(random, n), 0.1)),
    "Mean up by 1 deviation": (NORMAL, lambda random, n: NORMAL(random, n) + 10),
    "Mean up by 0.5": (NORMAL, lambda random, n: NORMAL(random, n) + 5),
    "Mean up by 0.1": (NORMAL, lambda random, n: NORMAL(random, n) + 1),
}


def profile(column):
    if isinstance(column, Categories):
        return CategoryProfile.fit(*tally(column))
    return NumberProfile.fit(column)


def is_changed(known, column, width):
    return judge_column(known, column, FALSE_ALARMS / (width + 1)).change is not None


def is_refused(known, column, width):
    return fault_of(known, column, Sample(len(column), FALSE_ALARMS / (width + 1))) is not None


def false_refusals(trained, sizes, columns, seed=0):
    random, kinds = np.random.default_rng(seed), list(KINDS.values())
    draws = [kinds[number % len(kinds)] for number in range(columns)]
    pairs = ((profile(draw(random, trained)), draw) for draw in draws)
    return sum(is_refused(known, draw(random, size), 1) for known, draw in pairs for size in sizes)


def false_alarms(trained, sizes, columns, seed=0):
    """For each number of scored rows, the alarms if each column is alone, and if it is in a wide
    file.
    """
    random, kinds = np.random.default_rng(seed), list(KINDS.values())
    found = {size: [0, 0] for size in sizes}
    for number in range(columns):
        draw = kinds[number % len(kinds)]
        known = profile(draw(random, trained))
        for size in sizes:
            if is_changed(known, column := draw(random, size), 1):
                found[size][0] += 1
                found[size][1] += is_changed(known, column, WIDE)
    return found


def false_alarms_of_scores(trained, size, runs, seed=0):
    """The model is overfitted, and the scored file mixes new rows with those that trained it."""
    random, alarms = np.random.default_rng(seed), 0
    for _ in range(runs):
        known = profile_scores(random.beta(0.3, 0.3, trained), random.beta(2, 2, trained // 4))
        is_new = random.random(size) < random.choice([0, 0.2, 0.5, 1])
        scores = np.where(is_new, random.beta(2, 2, size), random.beta(0.3, 0.3, size))
        alarms += judge_scores(known, scores, FALSE_ALARMS / 2).change is not None
    return alarms


def power(change, trained, size, width, runs, seed=0, finds=is_changed):
    random, (before, after) = np.random.default_rng(seed), CHANGES[change]
    return np.mean(
        [finds(profile(before(random, trained)), after(random, size), width) for _ in range(runs)]
    )


def rows_needed(change, width, finds=is_changed):
    sizes = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000)
    enough = (size for size in sizes if power(change, 1000, size, width, 100, 0, finds) >= 0.9)
    return next(enough, None)


if __name__ == "__main__":
    for trained in (30, 1000, 20_000):
        print(trained, "training rows")
        print("  3,000 columns:", false_alarms(trained, (1, 3, 10, 100, 1000), 3000))
        print("  refused of 1,000:", false_refusals(trained, (5, 10, 20, 100, 1000), 1000))
        print("  600 columns:", false_alarms(trained, (100_000,), 600))
        print(
            "  scores, 600 runs:",
            sum(false_alarms_of_scores(trained, size, 200) for size in (3, 100, 10_000)),
        )
    for change in CHANGES:
        warned = [rows_needed(change, width) for width in (10, WIDE)]
        print(change, warned, rows_needed(change, 10, is_refused), flush=True)
