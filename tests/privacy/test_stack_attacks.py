"""The attacks that shaped StackBoost, on recorded messages, with and without their defences.

An attacker uses what it was sent and what it holds. A guest is also granted the order of the
candidates, which it would else have to work out from their counts. The tests named `what` hold what
remains to its stated figure.
"""

import json

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score

from tests.marks import long, slow
from tests.privacy.stack_wire import graded, job_of, residuals_of, sets_of_root, show_the_order
from tests.privacy.wire import bare_name
from vfl.data.bins import find_edges
from vfl.stack import guest, judging, offers, steering


def binned(theirs, max_bin=32):
    return np.stack([np.digitize(each, find_edges(each, max_bin)) for each in theirs.T], axis=1)


def normal_table(rows, columns, seed=0):
    """The labels need one of the guest's columns and five of the host's."""
    random = np.random.default_rng(seed)
    own, theirs = random.normal(size=(rows, 2)), random.normal(size=(rows, columns))
    margin = own[:, 0] + theirs[:, 0] + 0.7 * theirs[:, :5].sum(axis=1)
    return own, theirs, (margin + random.logistic(size=rows) > 0).astype(int)


# The host reads the order of the gains


def gradients_from_sizes(sets, sizes, start):
    """Phase retrieval: it takes turns to guess the sums' signs, and to fit the rows to the sums."""
    contrasts = stats.zscore(sets, axis=1)
    inverse, g = np.linalg.pinv(contrasts.T @ contrasts) @ contrasts.T, start
    for _ in range(300):
        g = inverse @ (sizes * np.sign(contrasts @ g))
    return g


@pytest.mark.long
@pytest.mark.parametrize(("rows", "columns"), [(500, 300), (1000, 300)])
def test_a_host_gets_no_labels_from_the_guests_choice(record, monkeypatch, rows, columns):
    show_the_order(monkeypatch)
    own, theirs, y = normal_table(rows, columns)
    job, sets = job_of(own, theirs, y, n_estimators=1, stages=1), sets_of_root(binned(theirs))[1:]
    sets = sets[np.minimum(sets.sum(axis=1), rows - sets.sum(axis=1)) >= 32]

    def attack(stage, ranked):
        """`ranked` has places among the candidates, the best first. The others count as usual."""
        sizes = np.full(len(sets), stats.halfnorm.median())
        sizes[ranked] = stats.halfnorm.isf((np.arange(len(ranked)) + 0.5) / len(sets))
        score = stage.levels[:rows] - stage.levels[:rows].mean()
        return roc_auc_score(y, gradients_from_sizes(sets, sizes, score)), roc_auc_score(y, score)

    [stage] = record(job)
    choice, groups = stage.root.choice, stage.root.table["group"][1:]
    named = [at for group in choice.groups for at in np.flatnonzero(groups == group)]
    defended, by_score = attack(stage, list(dict.fromkeys([choice.tied[0] - 1, *named])))

    choose = steering._choose

    def with_ranks(judge, offer, *others):
        ranked = np.argsort(-judge.gains(offer)[1:]).tolist()
        choice = choose(judge, offer, *others)
        return choice._replace(groups=[*choice.groups, -1, *ranked])

    def without_ranks(sender, receiver, packet):
        """The host would refuse them."""
        if bare_name(packet) != "choice":
            return packet
        tied, groups = json.loads(packet.payload)
        return packet._replace(payload=json.dumps([tied, groups[: groups.index(-1)]]).encode())

    monkeypatch.setattr(steering, "_choose", with_ranks)
    [stage] = record(job, alter=without_ranks)
    undefended, _ = attack(stage, stage.root.choice.groups[-len(sets) :])
    print(f"\nAUC {defended:.2f}, by its score {by_score:.2f}, with the ranks {undefended:.2f}")
    assert defended < by_score + 0.01
    assert undefended > by_score + 0.08


# The guest tunes, and solves the sums


def share_of_rows_found(stages, sets):
    """Each bin is the difference of two candidates. It takes the rows that fit its sums best."""
    vectors = np.array([np.ones(sets.shape[1]), *(stage.gradients for stage in stages)])
    sums = np.array([stages[0].root.table["count"], *(stage.root.sums for stage in stages)])
    found = []
    for at in range(2, len(sets)):
        if (rows := sets[at] & ~sets[at - 1]).any() and np.all(sets[at] >= sets[at - 1]):
            fit, _ = optimize.nnls(vectors, sums[:, at] - sums[:, at - 1], maxiter=10**5)
            found.append(rows[np.argsort(-fit)[: rows.sum()]].mean())
    return np.mean(found)


def solve_for_bins(record, rows, jobs):
    own, theirs, y = normal_table(rows, 2)
    sets = sets_of_root(binned(theirs))
    sets = sets[[0, *np.flatnonzero(np.minimum(sets.sum(axis=1), (~sets).sum(axis=1)) >= 32)]]
    stages = [stage for job in jobs(own, theirs, y) for stage in record(job)]
    return share_of_rows_found(stages, sets)


@pytest.mark.parametrize(
    ("rows", "runs", "stages"), [*slow((160, 7, 4)), *long((500, 20, 2), (500, 20, 4))]
)
def test_a_guest_that_tunes_cannot_solve_the_sums(record, monkeypatch, rows, runs, stages):
    def jobs(*data):
        params = {"n_estimators": 2 * stages, "max_depth": 2, "stages": stages}
        return (job_of(*data, learning_rate=0.1 + at / 50, **params) for at in range(runs))

    show_the_order(monkeypatch)
    defended = solve_for_bins(record, rows, jobs)
    monkeypatch.setattr(offers, "sum_noise", lambda spread, rows: 0 * rows)
    undefended = solve_for_bins(record, rows, jobs)
    print(f"\nRows of a bin found: {defended:.0%}, without noise {undefended:.0%}, by chance 3%")
    assert defended < 0.2
    assert undefended > 2 * defended


@pytest.mark.long
@pytest.mark.parametrize(("runs", "stated"), [(20, 0.06), (100, 0.41)])
def test_what_a_guest_solves_with_new_labels_in_each_run(record, monkeypatch, runs, stated):
    def jobs(own, theirs, _):
        labels = np.random.default_rng(0).integers(2, size=(runs, len(own)))
        return (job_of(own, theirs, y, n_estimators=1, max_depth=1) for y in labels)

    show_the_order(monkeypatch)
    found = solve_for_bins(record, 500, jobs)
    print(f"\nRows of a bin found in {runs} runs: {found:.0%}, by chance 3%")
    assert found == pytest.approx(stated, abs=0.12)


# The guest compares two runs that differ by one customer

GRADES = 8


def grades_from(differences, step):
    """The customer adds `step` to each left side that it is in. It takes the likeliest grade.

    A left side has the errors of the one before it, so it fits the bins, by least squares with the
    better of several ratios of a bin's own error to that of a sum.
    """
    lefts = differences[1:].reshape(-1, GRADES - 1)
    told = np.column_stack([lefts, np.full(len(lefts), differences[0])])
    steps = step * np.triu(np.ones((GRADES, GRADES)))
    nested = np.minimum.outer(np.arange(GRADES), np.arange(GRADES)) + 1.0
    errors, fits = told[:, None] - steps, []
    for ratio in 4.0 ** np.arange(-3, 4):
        covariance = np.eye(GRADES) + ratio * nested
        squares = np.einsum("cga,ab,cgb->cg", errors, np.linalg.inv(covariance), errors)
        size = squares.min(axis=1).sum() + 1e-9
        fits.append((GRADES * np.log(size) + np.linalg.slogdet(covariance)[1], squares))
    return min(fits, key=lambda fit: fit[0])[1].argmin(axis=1)


def share_of_grades_found(record, way, rows, victims, loans=1):
    """Of 30 columns of each victim. Chance is 1 in 8."""
    own, theirs, y = graded(rows, 30)
    # Without columns of its own, the guest has about the same gradients in both runs.
    own = 0 * own

    def told(kept=slice(None), labels=y):
        job = job_of(own[kept], theirs[kept], labels[kept], loans, n_estimators=1, max_depth=1)
        [stage] = record(job)
        return stage.root.table["count"], stage.root.sums, stage.gradients[::loans]

    (counts, sums, g), found = told(), []
    for victim in range(victims):
        is_victim = np.arange(rows) == victim
        if way == "a flipped label":
            _, other_sums, other_g = told(labels=y ^ is_victim)
            difference, step = sums - other_sums, g[victim] - other_g[victim]
        elif way == "counts":
            difference, step = counts - told(~is_victim)[0], 1
        else:
            difference, step = sums - told(~is_victim)[1], g[victim]
        found.append(grades_from(difference, step * loans) == theirs[victim])
    return np.mean(found)


@pytest.mark.parametrize(("rows", "victims"), [(500, 2), *long((500, 10), (2000, 10))])
def test_the_counts_of_two_runs_do_not_show_a_customer(record, monkeypatch, rows, victims):
    show_the_order(monkeypatch)
    defended = share_of_grades_found(record, "counts", rows, victims)
    monkeypatch.setattr(offers, "COUNT_NOISE", 0)
    undefended = share_of_grades_found(record, "counts", rows, victims)
    print(f"\nGrades found: {defended:.0%}, without noise {undefended:.0%}, by chance 12%")
    assert defended < 0.3
    assert undefended > 0.98


@pytest.mark.long
@pytest.mark.parametrize(
    ("way", "rows", "loans", "stated"),
    [
        ("counts", 500, 8, 0.15),
        ("sums", 500, 1, 0.18),
        ("sums", 2000, 1, 0.12),
        ("sums", 20_000, 1, 0.14),
        ("a flipped label", 500, 1, 0.25),
        ("a flipped label", 2000, 1, 0.18),
        ("a flipped label", 20_000, 1, 0.15),
    ],
)
def test_what_else_two_runs_show_of_a_customer(record, monkeypatch, way, rows, loans, stated):
    show_the_order(monkeypatch)
    found = share_of_grades_found(record, way, rows, 10, loans)
    print(f"\nGrades found by {way}, of {rows} customers with {loans} rows: {found:.0%}")
    assert found == pytest.approx(stated, abs=0.12)


# The host compares two sets of rows that differ by one

TWINS = 24


def twins_table(seed, rows=3000):
    """The host's columns of two grades come in pairs. Pair k differs in row k alone."""
    random = np.random.default_rng(seed)
    own, theirs = random.normal(size=(rows, 1)), random.integers(2, size=(rows, TWINS))
    margin = own[:, 0] + 0.8 * (theirs - 0.5).sum(axis=1)
    y = (margin + random.logistic(size=rows) > 0).astype(int)
    # So the host's columns say nothing of those rows' labels.
    y[:TWINS] = random.permutation(TWINS) % 2
    theirs[range(TWINS), range(TWINS)] = 0
    twins = theirs.copy()
    twins[range(TWINS), range(TWINS)] = 1
    return own, np.stack([theirs, twins], axis=2).reshape(rows, -1).astype(float), y


def gradients_from_leaves(stage, theirs, rate):
    """Of the shape (pairs, 2): by the left leaves and by the right ones. NaN if a twin had none.

    A host knows its own noise, and takes that off.
    """
    sums = np.full((theirs.shape[1], 2), np.nan)
    for tree in stage.grown:
        column, leaves = tree.nodes[0].choice.tied[0] - 1, tree.leaves
        own_noise = leaves.sums - [stage.gradients[theirs[:, column] == at].sum() for at in (0, 1)]
        sums[column] = residuals_of(stage, tree, rate) - leaves.table["score"] - own_noise
    return (sums[::2] - sums[1::2]) * [1, -1]


def auc_of(labels, gradients):
    labels, gradients = np.broadcast_arrays(labels, gradients)
    is_known = ~np.isnan(gradients)
    return roc_auc_score(labels[is_known], -gradients[is_known])


def subtract_leaves(record, tables, runs):
    """The AUC by one pair of leaves, by both, and by the mean of all runs."""
    params = {"n_estimators": 120, "max_depth": 1, "learning_rate": 0.2, "reg_lambda": 0}
    labels, found = [], []
    for own, theirs, y in map(twins_table, range(tables)):
        jobs = (job_of(own, theirs, y, seed=n, colsample_bytree=0.2, **params) for n in range(runs))
        found.append([gradients_from_leaves(record(job)[0], theirs, 0.2) for job in jobs])
        labels.append(y[:TWINS])
    labels, found = np.array(labels), np.array(found)
    means = np.ma.masked_invalid(found).mean(axis=(1, 3)).filled(np.nan)
    return (
        auc_of(labels[:, None, :, None], found),
        auc_of(labels[:, None], found.mean(axis=3)),
        auc_of(labels, means),
    )


@pytest.mark.long
def test_what_leaves_that_differ_by_a_row_show_of_its_label(record, monkeypatch):
    show_the_order(monkeypatch)
    one, both, all_runs = subtract_leaves(record, 2, 20)
    print(f"\nAUC by one pair of leaves {one:.2f}, by both {both:.2f}, by 20 runs {all_runs:.2f}")
    assert one == pytest.approx(0.56, abs=0.05)


@pytest.mark.long
def test_without_the_guests_noise_they_show_it_whole(record, monkeypatch):
    show_the_order(monkeypatch)
    monkeypatch.setattr(judging, "LEAF_NOISE", 0)
    assert subtract_leaves(record, 1, 1)[0] > 0.99


@pytest.mark.long
def test_what_the_choice_between_two_candidates_shows_of_the_row_between_them(record, monkeypatch):
    """The twin that has the row on the side where it fits has the higher gain."""
    show_the_order(monkeypatch)
    labels, guesses = [], []
    for own, theirs, y in map(twins_table, range(12)):
        [stage] = record(job_of(own, theirs, y, n_estimators=30, max_depth=1, learning_rate=1))
        for tree in stage.grown[:TWINS]:
            pair, twin = divmod(tree.nodes[0].choice.tied[0] - 1, 2)
            labels.append(y[pair])
            guesses.append(tree.values[twin] > tree.values[1 - twin])
    right = np.mean(np.equal(labels, guesses))
    print(f"\nLabels guessed from the choice: {right:.0%} of {len(labels)}, by chance 50%")
    assert right == pytest.approx(0.53, abs=0.1)


# The host reads the curvature


def test_a_leaf_that_recurs_does_not_count_the_positives(record, monkeypatch):
    """Its values differ by its score over its count plus reg_lambda / c, and c is p · (1 − p)."""
    own, theirs, _ = graded(1000, 1, grades=2)

    def estimate(positives):
        y = np.zeros(1000, int)
        y[np.flatnonzero(theirs)[:positives]] = 1
        [stage] = record(job_of(0 * own, theirs, y, n_estimators=2, max_depth=1, reg_lambda=20))
        first, second = stage.grown
        scores = second.leaves.table["score"] - first.leaves.table["score"]
        ridge = 0.3 * scores / (first.values - second.values) - first.leaves.table["count"]
        return 1000 * (0.5 - np.sqrt(0.25 - 20 / ridge.mean()))

    assert estimate(75) == pytest.approx(estimate(95), abs=2)
    monkeypatch.setattr(guest, "rough", float)
    assert [estimate(75), estimate(95)] == pytest.approx([75, 95], abs=1)
