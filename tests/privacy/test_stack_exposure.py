"""What the scores of StackBoost give away, by attacks that owe nothing to the report's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.neighbors import KNeighborsRegressor

from tests.accuracy import TABLES, pooled_scores, splits_of
from tests.jobs import adult_frame, public_frame, split_job, with_keys
from tests.marks import long
from tests.privacy.stack_wire import job_of, levels_in
from tests.privacy.wire import bare_name, payloads
from tests.running import run

_OVERFITS = pytest.mark.xfail(reason="XGBoost overfits these columns with the same parameters")


def recorded_levels(name, data_dir, folder, splits):
    """For each split, the run, the host's columns, both sets of rows, and those rows' levels."""
    frame, host = TABLES[name].read(data_dir)
    # Rows travel in the order of their ids, as text.
    frame = frame.assign(id=[f"c{at:06}" for at in range(len(frame))])
    for train, held in splits_of(frame, splits):
        result = run(split_job(train, "stackboost", [host], held, backend="plain"), folder())
        told = payloads(result, "host1", "bank", "levels")
        levels = np.stack([levels_in(each)[: len(frame)] for each in told], axis=1)
        yield result, host, (train, held), np.split(levels, [len(train)])


def targets_of(column):
    if not pd.api.types.is_numeric_dtype(column):
        return [column == each for each in column.value_counts().index[:5]]
    return [column.fillna(column.mean()), column.fillna(column.mean()).rank()]


def best_r2(levels, column):
    """With 100 known rows, by the best of some models, on the values, ranks or a category."""
    models = [
        RidgeCV(np.logspace(-2, 4, 7)),
        *(KNeighborsRegressor(count) for count in (3, 8, 20)),
        RandomForestRegressor(40, min_samples_leaf=3, random_state=0),
    ]
    order = np.random.default_rng(0).permutation(len(levels))
    known, others = order[:100], order[100:3100]
    return max(
        r2_score(y[others], model.fit(levels[known], y[known]).predict(levels[others]))
        for y in (each.to_numpy(float) for each in targets_of(column))
        for model in models
    )


@pytest.mark.long
@pytest.mark.parametrize(("name", "most"), [("default_credit", 0.3), ("adult", 0.6)])
def test_the_hosts_median_column_stays_hidden(data_dir, folder, name, most):
    for result, host, (train, _), (levels, _) in recorded_levels(name, data_dir, folder, 3):
        reported = list(result.report["exposure"]["columns"]["host1"]["r2"].values())
        found = [best_r2(levels, train[column]) for column in host]
        for source, r2 in (("the report", reported), ("scikit-learn", found)):
            print(f"\n{name} by {source}: median R² {np.median(r2):.2f}, worst {max(r2):.2f}")
        assert 0 < np.median(found) < most
        assert np.median(reported) < most


@pytest.mark.full
@pytest.mark.parametrize(("name", "most"), [("default_credit", 0.3), *long(("adult", 0.6))])
def test_stackboost_on_public_data(tmp_path, data_dir, name, most):
    """On the split that the other protocols have in the security page's table."""
    train, held, hosts = adult_frame(data_dir) if name == "adult" else public_frame(data_dir, name)
    done = run(split_job(train, "stackboost", hosts, held, backend="plain"), tmp_path)
    exposure, auc = done.report["exposure"], done.validation["auc"]
    r2 = list(exposure["columns"]["host1"]["r2"].values())
    print(
        f"\n{name}: AUC {auc:.4f}, labels {exposure['labels']['host1']['auc']:.3f},",
        f"median R² {np.median(r2):.2f}, highest {max(r2):.2f}",
    )
    assert 0 < np.median(r2) < most
    assert auc > roc_auc_score(held.y, pooled_scores("binary", train, held)) - 0.005


@pytest.mark.long
def test_what_a_guest_gets_by_training_on_a_column_of_public_data(data_dir, folder):
    """It knows the column for 100 customers. 100 more, without weight, meet `min_overlap`."""
    train, held, [host] = public_frame(data_dir, "default_credit")
    train, held = (rows[["id", *host]].assign(own=0.0) for rows in (train[:200], held[:2000]))
    is_known, found = np.arange(200) < 100, []
    for column in host:
        known = train.assign(y=train[column].where(is_known, 0), w=1 * is_known)
        asked = held.assign(y=0.0, w=1)
        params = {"objective": "regression"}
        job = split_job(known, "stackboost", [host], asked, backend="plain", params=params)
        scores = pd.read_csv(run(job, folder()).scores_file, index_col="id").score
        found.append(r2_score(held[column], scores[held.id]))
    print(f"\nR² of the column trained on: {np.round(sorted(found), 2)}")
    assert np.median(found) == pytest.approx(0.9, abs=0.05)


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        *("default_credit", "adult", "credit_data", "phoneme"),
        *(pytest.param(name, marks=_OVERFITS) for name in ("lending_club", "interactions")),
    ],
)
def test_a_hosts_score_ranks_new_rows_no_better_than_its_columns_do(data_dir, folder, name):
    figures = []
    for result, host, sets, (_, levels) in recorded_levels(name, data_dir, folder, 5):
        train, held = (rows[[*host, "y"]] for rows in sets)
        steps = [score["step"] for score in result.part("host1")["model"]["scores"]]
        scores = levels * steps
        aucs = [roc_auc_score(held.y, each) for each in (*scores.T, scores.sum(axis=1))]
        alone = roc_auc_score(held.y, pooled_scores("binary", train, held))
        figures.append([max(*aucs, 1 - min(aucs)), alone])
    ours, alone = np.mean(figures, axis=0)
    print(f"\n{name}: AUC {ours:.3f} by the scores, {alone:.3f} by XGBoost on the host's columns")
    assert ours < alone + 0.01


def job_with_noise(kind, seed, rows, columns, **params):
    random = np.random.default_rng(seed)
    own, theirs = random.normal(size=(rows, 3)), random.normal(size=(rows, columns))
    margin = own[:, 0] + random.logistic(size=rows)
    y, objective = {
        "rare labels": (margin > np.quantile(margin, 0.98), "binary"),
        "skewed amounts": (np.exp(0.8 * margin), "regression"),
        "several classes": (np.digitize(margin, [-2, -0.5, 0.5, 2]), "multiclass"),
    }.get(kind, (margin > 0, "binary"))
    job = job_of(own, theirs, 1 * y, 5 if kind == "loans" else 1, objective=objective, **params)
    if kind != "uneven weights":
        return job
    bank = job["parties"]["bank"]
    weights = np.where(random.random(rows) < 0.05, 100, 1)
    files = {"data": bank["data"].assign(w=weights), "validation": bank["validation"].assign(w=1)}
    return with_keys(job, bank=files | {"weight": "w"})


def has_a_tree(job, out):
    return "leaf values" in (bare_name(message) for *_, message in run(job, out).messages)


@pytest.mark.parametrize("kind", ["usual", "loans"])
def test_a_host_of_noise_gets_no_tree(folder, kind):
    jobs = (job_with_noise(kind, seed, 300, 20, n_estimators=4, max_depth=2) for seed in range(10))
    assert sum(has_a_tree(job, folder()) for job in jobs) <= 1


@pytest.mark.long
@pytest.mark.parametrize(
    "kind", ["usual", "rare labels", "skewed amounts", "uneven weights", "loans", "several classes"]
)
def test_noise_gets_a_tree_in_at_most_one_run_of_ten(folder, kind):
    jobs = (job_with_noise(kind, seed, 2000, 20) for seed in range(30))
    opened = sum(has_a_tree(job, folder()) for job in jobs)
    print(f"\n{kind}: a tree in {opened} runs of 30")
    assert opened <= 3
