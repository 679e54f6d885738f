import numpy as np
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from tests.jobs import (
    HIDDEN,
    PROTOCOLS,
    STACK,
    TREES,
    customers,
    features,
    holdout,
    mixed_customers,
    public_frame,
    rounds,
    split_job,
    with_keys,
)
from tests.marks import slow
from tests.ranges import points_by_hand, require_counted
from tests.running import ROOT, page_of, run
from vfl import InputError, RunError

SCALE = {"points": 500, "odds": 20, "pdo": 40}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_points_are_the_odds_on_the_jobs_scale(folder, protocol):
    train, validation = holdout(customers())
    job = split_job(train, protocol, 1, validation, params=rounds(protocol, 3), scorecard=SCALE)
    trained = run(job, folder())
    scores = trained.scores
    odds = (1 - scores.score) / scores.score
    assert scores.points.tolist() == pytest.approx((500 + 40 * np.log2(odds / 20)).tolist())
    assert not (trained.out / "bank/scorecard.csv").exists()
    assert run(job, folder(), model=trained.out).scores.points.equals(scores.points)


@pytest.mark.parametrize("protocol", [TREES[0], HIDDEN[1], *slow(TREES[1], HIDDEN[0])])
def test_each_rows_points_are_the_sum_of_its_bands(tmp_path, protocol):
    train, validation = holdout(mixed_customers(800))
    validation = validation.assign(x5=validation.x5.mask(validation.index < 50, "unheard of"))
    params = {"n_estimators": 40, "max_depth": 1, "early_stopping_rounds": 5}
    job = split_job(train, protocol, 2, validation, params=params, scorecard=SCALE, backend="plain")
    done = run(with_keys(job, host1={"disclose": {"x3": "usage"}}), tmp_path)
    by_hand = sum(points_by_hand(done, validation).values())
    assert done.scores.points.tolist() == pytest.approx(by_hand, abs=1e-9)
    assert set(done.table("bank", "scorecard").column) == {"base", "x0", "x1", "usage", "#1", "#2"}


def weighted_job(protocol, train, validation, **params):
    """It has uneven weights, of which some are 0, and trees that see only a sample."""
    params = {"n_estimators": 12, "max_depth": 1, "subsample": 0.7, "scale_pos_weight": 2} | params
    keys = {"params": params, "scorecard": True, "backend": "plain"}
    return split_job(train, protocol, [["x3", "x4", "x5"], ["x2"]], validation, **keys)


def weighted_customers(seed=0):
    frame = mixed_customers(1800, seed)
    return holdout(frame.assign(w=frame.index % 7 / 2))


@pytest.mark.parametrize("protocol", [STACK, HIDDEN[0], *slow(*TREES, HIDDEN[1])])
def test_each_band_has_the_rows_and_the_bad_rate_that_pandas_counts(folder, protocol):
    train, validation = weighted_customers()
    done = run(weighted_job(protocol, train, validation), folder())
    require_counted(done, train)

    page, hosts_page = (page_of(done.views[name], folder()) for name in ("bank", "host1"))
    for band in done.table("bank", "scorecard")[1:].dropna().itertuples():
        assert f"<td>{band.rows:,.0f}</td><td>{band.bad_rate:.1%}</td>" in page
    assert ("host’s bands have no bad rate" in page) == (protocol == STACK)
    for band in done.table("host1", "scorecard").itertuples():
        assert f"{band.range}</td><td>{band.rows:,}</td>" in hosts_page
    assert "bad_rate" not in str(done.views["host1"])


@pytest.mark.parametrize("protocol", [HIDDEN[0], *slow(STACK, TREES[1])])
def test_a_resumed_run_from_an_earlier_model_counts_all_bands_on_its_own_rows(folder, protocol):
    """Those have gaps in columns that had none."""
    earlier = run(weighted_job(protocol, *weighted_customers()), folder()).out
    train, validation = weighted_customers(seed=1)
    train = train.assign(x0=train.x0.mask(train.index % 50 == 1))
    train = train.assign(x3=train.x3.mask(train.index % 50 == 2))
    stages = {"stages": 3} if protocol == STACK else {}
    job, out = weighted_job(protocol, train, validation, **stages), folder()

    def fail(name, event):
        if (name, event.get("round")) == ("bank", 2):
            raise OSError("the test pulls the plug")

    with pytest.raises(RunError, match="pulls the plug"):
        run(job, out, earlier=earlier, accept_changes=True, watch=fail)
    resumed = run(job, out, earlier=earlier, accept_changes=True, resume=True)
    assert "Resuming after" in resumed.said("note")
    require_counted(resumed, train)


def test_a_row_in_a_band_that_the_column_lacks_names_its_host(tmp_path):
    def alter(sender, _, packet):
        is_changed = (sender, packet.name) == ("host1", "bands of rows")
        return packet._replace(payload=b"\xff" * len(packet.payload)) if is_changed else packet

    with pytest.raises(RunError, match="host1 sent 'bands of rows'"):
        run(weighted_job(TREES[0], *weighted_customers()), tmp_path, alter=alter)


@pytest.mark.full
def test_the_config_is_as_good_as_optbinnings_scorecard_on_default_credit(tmp_path, data_dir):
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    train, validation, hosts = public_frame(data_dir, "default_credit")
    config = yaml.safe_load((ROOT / "configs/scorecard.yaml").read_text())
    del config["dataset"]
    config["backend"] = "plain"
    done = run(split_job(train, hosts=hosts, validation=validation, **config), tmp_path)
    theirs = Scorecard(BinningProcess(list(features(train))), LogisticRegression(max_iter=1000))
    theirs.fit(features(train), train.y)
    auc = roc_auc_score(validation.y, theirs.predict_proba(features(validation))[:, 1])
    bands = len(done.report["scorecard"]["bands"])
    print(f"ours {done.validation['auc']:.4f} with {bands} bands, optbinning {auc:.4f}")
    assert done.validation["auc"] >= auc - 0.005
    scores = done.scores.astype({"id": int}).set_index("id").points[validation.id]
    by_hand = sum(points_by_hand(done, validation).values())
    assert scores.tolist() == pytest.approx(by_hand, abs=1e-9)


def test_the_bands_of_percentages_are_written_as_in_the_file(tmp_path):
    frame = customers(400, 2)
    frame["x0"] = np.where(frame.x0 > 0, "9.3%", "4.2%")
    job = split_job(frame, "secureboost", backend="plain", scorecard=True, params={"max_depth": 1})
    card = run(job, tmp_path).table("bank", "scorecard").query("column == 'x0'")
    assert card.band.tolist() == ["(-inf, 9.3%)", "[9.3%, inf)", "missing"]


def test_a_bare_number_is_no_scale(tmp_path):
    with pytest.raises(InputError, match="scorecard: write `true`, or a scale such as"):
        run(split_job(customers(), "vflwc", scorecard=600), tmp_path)


def test_another_objective_has_no_points(folder):
    train, validation = holdout(customers())
    job = split_job(train, "secureboost", 1, validation)
    numeric = job | {"params": job["params"] | {"objective": "regression", "n_estimators": 1}}
    with pytest.raises(InputError, match=r"regression has no odds.*Remove `scorecard`"):
        run(numeric | {"scorecard": True}, folder())
    with pytest.raises(InputError, match=r"regression, has no odds.*Remove `scorecard`"):
        run(job | {"scorecard": True}, folder(), model=run(numeric, folder()).out)
