"""Regression, counts, several classes and `l1`, against scikit-learn and XGBoost."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.preprocessing import StandardScaler

from tests.jobs import PAIR, backend, claims, customers, features, holdout, split_job, with_keys
from tests.marks import long
from tests.running import run
from vfl import InputError
from vfl.run.loading import load_job

full = pytest.mark.full


def amounts(rows=1500, columns=6):
    frame = customers(rows, columns)
    noise = np.random.default_rng(1).normal(size=rows)
    return frame.assign(y=features(frame) @ np.resize([3, 0, -2], columns) + noise + 10)


def grades(rows=1500):
    frame = amounts(rows)
    return frame.assign(y=np.digitize(frame.y + 4 * frame.x1, [7, 10, 13]))


def job_of(frame, protocol, objective, hosts=2, params=None, **keys):
    train, validation = holdout(frame)
    hosts = 1 if protocol == PAIR else hosts
    if "exposure" in frame and isinstance(hosts, int):
        own = [name for name in features(frame) if name != "exposure"]
        hosts = [list(each) for each in np.array_split(own, hosts + 1)[1:]]
    keys = {"backend": "plain", "params": {"objective": objective, **(params or {})}} | keys
    job = split_job(train, protocol, hosts, validation, **keys)
    return with_keys(job, bank={"offset": "exposure"}) if "exposure" in frame else job


def pooled_error(frame, objective):
    """On the validation rows, with scikit-learn's default penalty where that is `l2: 1`."""
    train, validation = holdout(frame)
    x, later = (
        features(each).drop(columns="exposure", errors="ignore") for each in (train, validation)
    )
    scaler = StandardScaler().fit(x)
    x, later = scaler.transform(x), scaler.transform(later)
    if objective == "regression":
        scores = Ridge().fit(x, train.y).predict(later)
        return "rmse", metrics.root_mean_squared_error(validation.y, scores)
    if objective == "multiclass":
        scores = LogisticRegression(max_iter=5000, tol=1e-8).fit(x, train.y).predict_proba(later)
        return "logloss", metrics.log_loss(validation.y, scores)
    years = np.exp(train.exposure)
    model = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(x, train.y / years, years)
    scores = model.predict(later) * np.exp(validation.exposure)
    return "deviance", metrics.mean_poisson_deviance(validation.y, scores)


def two_party(data_dir, name, hosts, label):
    def read(party):
        frame = pd.read_csv(data_dir / "two-party" / f"{name}_hetero_{party}.csv", index_col=0)
        return frame.rename(columns={label: "y"}) if party == "guest" else frame.add_prefix(party)

    theirs = [read(host) for host in hosts]
    columns = [list(each) for each in np.array_split([c for part in theirs for c in part], 2)]
    return read("guest").join(theirs).rename_axis("id").reset_index(), columns


def digits(_):
    x, y = load_digits(return_X_y=True)
    return pd.DataFrame(x).add_prefix("x").assign(id=np.arange(len(y)), y=y), 2


DATA = {
    "amounts": lambda _: (amounts(), 2),
    "grades": lambda _: (grades(), 2),
    "rare claims": lambda _: (claims(6000, rate=0.1, spread=0.6), 2),
    "uneven counts": lambda _: (claims(6000, rate=50, spread=1.5), 2),
    "motor": lambda folder: two_party(folder(), "motor", ["host_1", "host_2"], "motor_speed"),
    "vehicle": lambda folder: two_party(folder(), "vehicle_scale", ["host"], "y"),
    "digits": digits,
}


@pytest.mark.parametrize(
    ("data", "protocol", "objective"),
    [
        ("amounts", "vflwc", "regression"),
        ("amounts", "hetero_lr", "regression"),
        ("rare claims", "vflwc", "poisson"),
        ("grades", "vflwc", "multiclass"),
        ("uneven counts", "vflwc", "poisson"),
        ("motor", "vflwc", "regression"),
        ("motor", "hetero_lr", "regression"),
        ("vehicle", "vflwc", "multiclass"),
        *long(("digits", "vflwc", "multiclass")),
    ],
)
@pytest.mark.full
def test_the_defaults_do_as_well_as_scikit_learn(request, folder, data, protocol, objective):
    frame, hosts = DATA[data](lambda: request.getfixturevalue("data_dir"))
    done = run(job := job_of(frame, protocol, objective, hosts), folder())
    name, expected = pooled_error(frame, objective)
    print(f"\n{data}, {protocol}: {name} {done.validation[name]:.4f} against {expected:.4f}")
    assert done.validation[name] < expected * (1.03 if objective == "multiclass" else 1.01)
    assert "converged" not in done.said("warning")
    assert done.report["partners_gain"]["gain"] > 0
    assert done.report["exposure"]["labels"]["host1"]["finding"].startswith("Without any label")

    predicted = run(job, folder(), model=done.out, reasons=2)
    pd.testing.assert_frame_equal(
        predicted.scores[list(done.scores)], done.scores, check_exact=True
    )
    margins = predicted.table("bank", "contributions").drop(columns="id").sum(axis=1)
    if objective != "multiclass":
        link = np.exp if objective == "poisson" else np.asarray
        assert link(margins.to_numpy()) == pytest.approx(done.scores.score.to_numpy())


def test_the_reasons_of_several_classes_are_those_of_the_likeliest(folder):
    job = with_keys(job_of(grades(), "vflwc", "multiclass", 1), host1={"disclose": True})
    predicted = run(job, folder(), model=(trained := run(job, folder())).out, reasons=1)
    rows = holdout(grades())[1].reset_index(drop=True)
    [(feature, weights)] = [
        (model["features"][0], np.reshape(model["weights"], (4, -1))[:, 0])
        for model in [trained.part("host1")["model"]]
    ]
    standard = (rows[feature["column"]] - feature["mean"]) / feature["deviation"]
    expected = standard * weights[predicted.scores.prediction]
    found = predicted.table("bank", "contributions")[f"host1.{feature['column']}"]
    assert np.abs(found - expected).max() < 0.03


@pytest.mark.full
@pytest.mark.parametrize(
    ("protocol", "optimizer"),
    [("vflwc", "newton"), ("hetero_lr", "newton"), *long(("vflwc", "sgd"), ("hetero_lr", "sgd"))],
)
def test_l1_gives_the_zeros_of_the_lasso(folder, protocol, optimizer):
    frame, random = customers(2000, 30), np.random.default_rng(2)
    x = features(frame)
    x += 0.5 * random.normal(size=(len(x), 1))
    truth = np.where(np.arange(30) % 5 == 0, random.uniform(20, 60, 30), 0)
    frame = frame.assign(**x, y=x @ truth + 40 * random.normal(size=len(x)))
    train, alpha = holdout(frame)[0], 4
    params = {"l1": alpha * len(train), "l2": 0, "optimizer": optimizer}
    params |= {"epochs": 400} if optimizer == "sgd" else {}
    done = run(job_of(frame, protocol, "regression", params=params), folder())
    lasso = Lasso(alpha).fit(StandardScaler().fit_transform(features(train)), train.y).coef_
    model = done.report["coefficients"]
    ours = model["slope"] * np.array(
        [each["weight"] for own in model["columns"].values() for each in own]
    )
    assert (ours == 0).tolist() == (lasso == 0).tolist()
    assert 15 < (lasso == 0).sum() < 30
    assert ours == pytest.approx(lasso, abs=0.3)
    assert "converged" not in done.said("warning")


@pytest.mark.full
@pytest.mark.parametrize("optimizer", ["newton", "adam"])
def test_l1_drops_the_noise_of_a_logistic_regression(folder, optimizer):
    frame = amounts()
    params = {"l1": 60, "optimizer": optimizer, "epochs": 60}
    done = run(job_of(frame.assign(y=frame.y > 10), "vflwc", "binary", params=params), folder())
    own = done.report["coefficients"]["columns"].values()
    assert [each["column"] for part in own for each in part if each["weight"] == 0] == ["x1", "x4"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("protocol", "objective"),
    [("vflwc", "regression"), ("hetero_lr", "regression"), ("vflwc", "poisson")],
)
def test_the_targets_scale_changes_nothing_that_a_host_gets(folder, protocol, objective):
    frame = amounts(500) if objective == "regression" else claims(500)
    runs = {
        factor: run(
            job_of(frame.assign(y=frame.y * factor), protocol, objective, 1, {"epochs": 8}),
            folder(),
        )
        for factor in (1, 1e9, 1e-9)
    }

    def heard(done):
        sent = [packet for sender, to, packet in done.messages if (sender, to) == ("bank", "host1")]
        return [
            each.payload
            for each in sent
            if each.name not in ("question", "store", "proof", "matches", "resume", "key")
            and "residuals" not in each.name
            and "opened" not in each.name
        ]

    for factor in (1e9, 1e-9):
        assert heard(runs[factor]) == heard(runs[1])
        assert runs[factor].part("host1")["model"] == runs[1].part("host1")["model"]
        assert runs[factor].scores.score.to_numpy() == pytest.approx(
            factor * runs[1].scores.score.to_numpy(), rel=1e-9, abs=0
        )


def test_a_host_need_not_know_the_value_of_l1():
    def agreed(objective, l1):
        return load_job(job_of(amounts(50), "vflwc", objective, params={"l1": l1})).agreed()

    assert agreed("regression", 1) == agreed("regression", 500) != agreed("regression", 0)
    assert agreed("binary", 1) != agreed("binary", 500)


CASES = {
    "regression": (amounts, "vflwc", "regression"),
    "exact": (amounts, "hetero_lr", "regression"),
    "poisson": (claims, "vflwc", "poisson"),
    "classes": (grades, "vflwc", "multiclass"),
    "trees": (claims, "vf2boost", "poisson"),
}


def small(case, rows=300, count=3, **keys):
    make, protocol, objective = CASES[case]
    params = (
        {"n_estimators": count, "max_depth": 2, "max_bin": 8}
        if case == "trees"
        else {"epochs": count, "l1": 1}
    )
    return job_of(
        make(rows).assign(w=np.arange(rows) % 3 + 1), protocol, objective, 2, params, **keys
    )


@pytest.mark.full
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "other",
    [
        "elgamal",
        "paillier",
        "twisted-elgamal",
        "dask",
    ],
)
def test_scores_are_identical_on_every_backend_and_engine(folder, case, other):
    keys = (
        {"engine": {"name": "dask", "workers": 1}}
        if other == "dask"
        else {"backend": backend(other)}
    )
    if other == "dask" and case not in ("classes", "trees"):
        keys = {"backend": backend("phe")}
    runs = (run(small(case, **each), folder()) for each in ({}, keys))
    assert len({done.scores_file.read_bytes() for done in runs}) == 1


@pytest.mark.full
def test_kept_nonces_serve_several_classes(folder):
    runs = (run(small("classes", 4000, backend=name), folder()) for name in ("plain", "elgamal"))
    assert len({done.scores_file.read_bytes() for done in runs}) == 1


def test_without_a_coordinator_the_regression_is_the_same(folder):
    frame = amounts(400).assign(w=np.arange(400) % 3 + 1)
    runs = (run(job_of(frame, each, "regression", 1), folder()) for each in ("hetero_lr", PAIR))
    assert len({done.scores_file.read_bytes() for done in runs}) == 1


@pytest.mark.full
@pytest.mark.parametrize("case", ["poisson", "classes", "trees"])
def test_a_resumed_run_ends_as_a_whole_one(folder, case):
    whole = run(job := small(case, count=8), folder())
    expected = whole.scores_file.read_bytes(), whole.report["exposure"]
    for path in whole.out.glob("*/checkpoints/[78].npz"):
        path.unlink()
    resumed = run(job, whole.out, resume=True)
    assert "Resuming after round 6" in resumed.said("note")
    assert (resumed.scores_file.read_bytes(), resumed.report["exposure"]) == expected


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["secureboost", "vf2boost/hidden partitions"])
@pytest.mark.parametrize("rate", [0.1, *long(20)])
def test_poisson_trees_do_as_well_as_xgboost(folder, protocol, rate):
    train, validation = holdout(frame := claims(6000, rate=rate))
    done = run(job_of(frame, protocol, "count:poisson"), folder())
    base = np.log(train.y.sum() / np.exp(train.exposure).sum())
    x, later = (features(each).drop(columns="exposure") for each in (train, validation))
    keys = {"n_estimators": 30, "max_depth": 4, "learning_rate": 0.3, "max_bin": 32}
    model = xgboost.XGBRegressor(objective="count:poisson", **keys)
    model.fit(x, train.y, base_margin=base + train.exposure)
    scores = model.predict(later, base_margin=base + validation.exposure)
    expected = metrics.mean_poisson_deviance(validation.y, scores)
    ours = metrics.mean_poisson_deviance(validation.y, done.scores.score)
    print(f"\n{protocol} at a rate of {rate}: {ours:.4f} against {expected:.4f}")
    assert done.validation["deviance"] == pytest.approx(ours)
    assert ours < 1.02 * expected
    assert done.scores.score.min() > 0


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["vflwc", "hetero_lr", "secureboost"])
def test_an_offset_in_a_regression_is_as_if_taken_off_the_target(folder, protocol):
    frame = amounts(400)
    offsets = np.random.default_rng(3).integers(0, 100, 400)
    plain = run(job_of(frame, protocol, "regression"), folder()).scores.score
    shifted = frame.assign(y=frame.y + offsets, exposure=offsets)
    scores = run(job_of(shifted, protocol, "regression"), folder()).scores.score
    assert (scores - offsets[::5]).to_numpy() == pytest.approx(plain.to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("binary:logistic", "binary"),
        ("multi:softprob", "multiclass"),
        ("multi:softmax", "multiclass"),
        ("reg:squarederror", "regression"),
        ("count:poisson", "poisson"),
    ],
)
def test_xgboosts_spellings(spelling, name):
    for protocol in ("vflwc", "secureboost"):
        jobs = (load_job(job_of(amounts(50), protocol, each)) for each in (spelling, name))
        assert len({json.dumps(job.agreed()) for job in jobs}) == 1


def spoilt(column, value, rows=slice(7, 8)):
    frame = claims(300).astype({column: float})
    frame.iloc[rows, frame.columns.get_loc(column)] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "protocol", "objective", "words"),
    [
        (spoilt("y", -1), "vflwc", "poisson", "row 6, column 'y': a count cannot be negative"),
        (spoilt("y", 0, slice(None)), "vf2boost", "poisson", "all count 0"),
        (spoilt("y", 1e-9, slice(None)), "vf2boost", "poisson", "no tree could learn"),
        (spoilt("exposure", np.nan), "vflwc", "poisson", "row 6, .* the offset is missing"),
        (spoilt("exposure", 365), "vflwc", "poisson", "Give the log of the exposure"),
        (claims(300), "hetero_lr", "poisson", "no exponential function. Use `protocol: vflwc`"),
        (grades(300), "hetero_lr", "multiclass", "no exponential function"),
        (claims(300), "hetero_lr", "binary", "an `offset` would not survive"),
        (claims(300), "vflwc", "multiclass", "changes nothing"),
        (grades(25), "vflwc", "multiclass", "Under 8 rows a column"),
    ],
    ids=range(10),
)
def test_bad_input(folder, frame, protocol, objective, words):
    with pytest.raises(InputError, match=words):
        run(job_of(frame, protocol, objective, 1), folder())


@pytest.mark.full
def test_scoring_needs_the_offset_whatever_the_job_says(folder):
    job = small("poisson")
    trained, rows = run(job, folder()), job["parties"]["bank"]["predict"]
    unnamed = with_keys(job, bank={"offset": None})
    assert run(unnamed, folder(), model=trained.out).scores.equals(trained.scores)
    with pytest.raises(InputError, match="has no column 'exposure'"):
        run(
            with_keys(unnamed, bank={"predict": rows.drop(columns="exposure")}),
            folder(),
            model=trained.out,
        )


@pytest.mark.parametrize("weight", [0, 1e-9])
def test_a_far_target_without_weight_does_no_harm(folder, weight):
    frame = amounts(400).assign(w=1.0)
    frame.loc[1, ["y", "w"]] = 1e5, weight
    assert run(job_of(frame, "vflwc", "regression", 1), folder()).validation["rmse"] < 1.2


def test_a_hosts_penalty_has_too_few_digits_to_give_the_counts_away(folder):
    done = run(job_of(claims(300), "vflwc", "poisson", 1, {"l1": np.pi, "epochs": 1}), folder())
    [told] = [float(packet.payload) for _, _, packet in done.messages if packet.name == "l1"]
    assert (np.frexp(told)[0] * 256).is_integer()
    assert told == pytest.approx(np.pi / holdout(claims(300))[0].y.sum(), rel=0.004)
