"""Hidden partitions: the rule, and what the hosts are sent under it."""

import errno
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from tests import attacks
from tests.jobs import (
    HIDDEN,
    TREES,
    adult_frame,
    customers,
    features,
    holdout,
    public_frame,
    split_job,
)
from tests.marks import slow
from tests.privacy.wire import predict_and_open
from tests.running import ROOT, run
from vfl import InputError, RunError
from vfl.estimators import VerticalBoostingClassifier, VerticalBoostingRegressor
from vfl.protocols import protocol_of
from vfl.run.loading import load_job
from vfl.transport.frames import Type
from vfl.trees import prediction
from vfl_datasets import named

OWNERS = {"bank": ["x0", "x1"], "host1": ["x2", "x3"], "host2": ["x4", "x5"]}
QUICK = {"backend": "plain"}


def coarse_customers(rows, objective="binary"):
    """With so few values in a column, each is a threshold."""
    frame = customers(rows, 6)
    target = frame.x2 * (frame.x3 + 1) + frame.x4 * frame.x5 + frame.x0 + frame.y
    if objective != "binary":
        frame["y"] = target if objective == "regression" else np.digitize(target, [0, 1.5])
    names = list(features(frame))
    frame[names] = (frame[names] * 3).round().clip(-7, 7)
    return frame


def reference_tree(x, g, h, depth, rivals):
    """The rule itself. `rivals` are the parties that may split this node."""
    g, h = g[x.index], h[x.index]
    best, owner_of_best = (1e-6, None, None), None
    for owner in rivals if len(x) >= 64 else ["bank"]:
        for column in OWNERS[owner] if depth else ():
            for threshold in np.unique(x[column])[1:]:
                left = x[column] < threshold
                parts = [(g[side].sum(), h[side].sum()) for side in (left, ~left)]
                gain = sum(a * a / (b + 1) for a, b in parts) - g.sum() ** 2 / (h.sum() + 1)
                if gain > best[0] * (1 + 1e-12) and min(b for _, b in parts) >= 1:
                    best, owner_of_best = (gain, column, left), owner
    gain, column, left = best
    if column is None:
        return {"leaf": -0.3 * g.sum() / (h.sum() + 1), "rows": x.index}
    below = list(dict.fromkeys(["bank", owner_of_best]))
    children = [reference_tree(x[side], g, h, depth - 1, below) for side in (left, ~left)]
    return {"owner": owner_of_best, "column": column, "gain": gain, "children": children}


def reference_gradients(objective, margins, y):
    """Rounded as the protocols round them."""
    if objective == "regression":
        g = margins - y[:, None]
        unit = np.abs(g).max() / 65536
        return np.rint(g / unit) * unit, np.ones_like(g)
    if objective == "binary":
        p = 1 / (1 + np.exp(-margins))
        g, h = p - y[:, None], p * (1 - p)
    else:
        p = np.exp(margins) / np.exp(margins).sum(axis=1, keepdims=True)
        g, h = p - np.eye(3)[y], 2 * p * (1 - p)
    return np.rint(g * 65536) / 65536, np.rint(h * 65536) / 65536


@pytest.mark.parametrize(
    ("protocol", "objective"),
    [(HIDDEN[0], "binary"), (HIDDEN[1], "regression"), (HIDDEN[1], "multiclass")],
)
def test_the_trees_are_those_of_the_rule(tmp_path, protocol, objective):
    frame, count = coarse_customers(500, objective), 2 if objective == "multiclass" else 4
    params = {"objective": objective, "n_estimators": count, "guest_only_trees": 0}
    done = run(
        split_job(frame, protocol, 2, validation_fraction=0, params=params, **QUICK), tmp_path
    )
    model, owners = done.part("bank")["model"], Counter()
    margins = np.tile(model["base_margins"], (500, 1))

    def compare(ours, expected, output):
        if "leaf" in expected:
            assert ours["leaf"] == pytest.approx(expected["leaf"], abs=1e-9)
            margins[expected["rows"], output] += expected["leaf"]
            return
        owners[owner := ours.get("party", "bank")] += 1
        rule = ours.get("rule") or done.part(owner)["model"]["splits"][ours["split"]]
        assert (owner, rule["column"]) == (expected["owner"], expected["column"])
        assert ours["gain"] == pytest.approx(expected["gain"])
        for side, child in zip(("left", "right"), expected["children"], strict=True):
            compare(ours[side], child, output)

    trees = iter(model["trees"])
    for _ in range(count):
        g, h = reference_gradients(objective, margins, frame.y.to_numpy())
        for output in range(margins.shape[1]):
            pair = pd.Series(g[:, output]), pd.Series(h[:, output])
            compare(next(trees), reference_tree(frame, *pair, 4, list(OWNERS)), output)
    assert min(owners["bank"], owners["host1"]) > 2


@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 0.6, "colsample_bytree": 0.6},
        {"goss": True},
        {"max_depth": 7, "min_child_weight": 0},
        {"n_estimators": 40, "early_stopping_rounds": 2, "learning_rate": 1},
        {"objective": "multiclass", "n_estimators": 2},
    ],
    ids=str,
)
@pytest.mark.full
def test_both_protocols_agree_and_prediction_repeats_validation(folder, monkeypatch, params):
    monkeypatch.setattr(prediction, "_SIDES_AT_ONCE", 2000)
    frame = coarse_customers(800, params.get("objective", "binary"))
    frame["x3"] = pd.cut(frame.x3, 4, labels=list("abcd")).astype(object).mask(frame.x1 > 3)
    train, validation = holdout(frame)
    jobs = [
        split_job(train, each, 2, validation, params={"n_estimators": 5} | params, **QUICK)
        for each in HIDDEN
    ]
    first, second = (run(job, folder()) for job in jobs)
    # The model says how it predicts, whatever the job says now.
    predicted = run(split_job(train, "secureboost", 2, validation), folder(), model=second.out)
    assert len({each.scores_file.read_bytes() for each in (first, second, predicted)}) == 1
    assert first.part("host1")["model"]["splits"]
    assert first.validation["auc"] > 0.7
    assert "host splits that it reaches" in " ".join(predicted.report["learns"]["bank"])


@pytest.mark.parametrize("protocol", HIDDEN)
@pytest.mark.parametrize("params", [{}, {"goss": True}], ids=str)
def test_nothing_in_the_clear_to_a_host_grows_with_the_rows(folder, protocol, params):
    def largest(rows):
        job = split_job(
            customers(rows, 6), protocol, 2, params={"n_estimators": 4} | params, **QUICK
        )
        done, sizes = run(job, folder()), Counter()
        for _, receiver, packet in done.messages:
            name = packet.name.rpartition("/")[2]
            if name == "sample":
                assert attacks.bits(packet.payload, done.report["rows"]["train"]).all()
            elif receiver != "bank" and packet.type is not Type.CIPHERTEXT:
                sizes[name] = max(sizes[name], len(packet.payload))
        return {name for name, size in sizes.items() if size > 300}

    # One bit for each training row would be 400 bytes.
    assert largest(4000) == {"store", "proof", "matches"}


@pytest.mark.parametrize("protocol", HIDDEN)
def test_a_host_hears_only_of_nodes_below_its_own_splits(tmp_path, protocol):
    """Some children are too light to split, so a host that has started on one must drop it."""
    params = {"n_estimators": 10, "min_child_weight": 35}
    job = split_job(coarse_customers(1500), protocol, 2, params=params, **QUICK)
    done = run(job, tmp_path)
    for host in ("host1", "host2"):
        own, tickets = set(), [0]
        for _, payload in attacks.packets(done, "bank", host, "order"):
            order = json.loads(payload)
            if order["kind"] == "end":
                own, tickets = set(), [0]
            elif order["kind"] == "drop":
                assert order["ticket"] in tickets
            else:
                assert order["path"] == 1 or order["path"] // 2 in own
                own |= {order["path"]} if order["kind"] == "divide" else set()
                tickets.append(order["ticket"])
                assert tickets == list(range(len(tickets)))
        assert all(node.sum() >= 64 for node, _ in attacks.nodes_split_by(done, host))
    assert len(done.part("host1")["model"]["splits"]) > 3


def test_a_batch_shows_only_the_splits_that_a_row_reaches(folder):
    train, validation = holdout(coarse_customers(1500))
    job = split_job(train, HIDDEN[0], 1, validation, params={"n_estimators": 4}, **QUICK)
    trained = run(job, folder())
    model = trained.part("host1")["model"]
    _, opened = predict_and_open(job, folder(), model=trained.out)
    told = np.unpackbits(opened["host1"], axis=1).T
    reached = {}
    for (tree, path), rule, bits in zip(model["places"], model["splits"], told, strict=False):
        here = reached.get((tree, path), True)
        left = validation[rule["column"]].to_numpy() < rule["threshold"]
        reached |= {(tree, 2 * path): here & left, (tree, 2 * path + 1): here & ~left}
        assert bits.tolist() == (here & left).tolist()
    assert max(path for _, path in model["places"]) > 3


def test_the_sums_of_a_small_node_do_not_follow_from_its_parents_and_its_siblings(tmp_path):
    """The host's best split sets 20 rows aside, and `plain` shows the sums as they are."""
    frame = customers(600, 4)
    frame["x2"] = np.arange(600) < 20
    frame["y"] = frame.x2 * 50 + frame.x3
    params = {"objective": "regression", "n_estimators": 1, "guest_only_trees": 0, "max_depth": 2}
    done = run(split_job(frame, HIDDEN[0], validation_fraction=0, params=params, **QUICK), tmp_path)

    def rows_on_the_left(payload):
        cells = np.frombuffer(payload[50:-4], ">i8").reshape(-1, 2, 4)
        return cells[:, 1, 3] // 65536

    root, child = (
        rows_on_the_left(each) for _, each in attacks.packets(done, "host1", "bank", "candidates")
    )
    assert (root.max(), child.max()) >= (580, 560)
    assert np.mean(np.abs(root - child) <= 20) < 0.5


def test_too_few_rows_for_any_host_leave_the_guests_own_model(tmp_path):
    done = run(split_job(customers(70), HIDDEN[1], params={"n_estimators": 3}), tmp_path)
    assert done.validation == done.report["metrics"]["guest_only"]
    assert attacks.packets(done, "bank", "host1", "gradients") == []


@pytest.mark.full
def test_a_host_of_pure_noise_learns_the_labels_only_from_shown_partitions(folder):
    frame, noise = customers(3000, 2), np.random.default_rng(5).normal(size=(3000, 3))
    frame["y"] = 3 * frame.x0 - frame.x1 + np.random.default_rng(6).logistic(size=3000) > 2
    frame[["n0", "n1", "n2"]] = noise
    found = []
    for protocol in ("secureboost", HIDDEN[0]):
        job = split_job(frame, protocol, [["n0", "n1", "n2"]], validation_fraction=0, **QUICK)
        done = run(job, folder())
        found.append(attacks.rank_labels(attacks.sets_known_to(done, "host1"), frame.y))
        assert done.report["exposure"]["labels"]["host1"]["auc"] >= found[-1] - 0.02
    print("shown and hidden:", found)
    assert found[0] > 0.8
    assert max(found[1], done.report["exposure"]["labels"]["host1"]["auc"]) < 0.6


@pytest.mark.parametrize("protocol", [*slow("secureboost"), HIDDEN[1]])
def test_a_resumed_run_has_the_same_model_and_the_same_exposure(folder, protocol):
    job = split_job(coarse_customers(600), protocol, 2, params={"n_estimators": 6}, **QUICK)
    unbroken, out = run(job, folder()), folder()

    def fail(name, event):
        if (name, event.get("round")) == ("host1", 4):
            raise OSError(errno.EIO, "the test pulls the plug")

    with pytest.raises(RunError):
        run(job, out, watch=fail)
    other = "shown" if protocol in HIDDEN else "hidden"
    with pytest.raises(InputError, match=r"`params\.partitions` ha(s|ve) changed"):
        run(job | {"params": job["params"] | {"partitions": other}}, out, resume=True)
    resumed = run(job, out, resume=True)
    assert "Resuming after round" in resumed.said("note")
    assert resumed.scores_file.read_bytes() == unbroken.scores_file.read_bytes()
    assert resumed.part("host1")["model"] == unbroken.part("host1")["model"]
    assert resumed.report["exposure"] == unbroken.report["exposure"]


def test_partitions_are_hidden_by_default_and_shown_in_the_papers_configs():
    for protocol in TREES:
        job = load_job({"protocol": protocol, "dataset": "synthetic"})
        assert protocol_of(job).variant_name == "hidden partitions"
        papers = (ROOT / "configs").glob(f"{protocol}_*.yaml")
        assert [load_job(path).params.partitions for path in papers] == ["shown"] * 3
    assert VerticalBoostingRegressor().partitions == "hidden"


def test_an_estimator_hides_partitions():
    frame = customers(400)
    model = VerticalBoostingClassifier(protocol="secureboost", n_estimators=4)
    assert model.fit(features(frame), frame.y).score(features(frame), frame.y) > 0.75
    assert model.report_["variant"] == "hidden partitions"


def shown_and_hidden(folder, train, validation, hosts, **params):
    """On plain integers, which give the scores of every backend in a fraction of the time."""
    return [
        run(split_job(train, each, hosts, validation, params=params, **QUICK), folder())
        for each in ("secureboost", HIDDEN[0])
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "hosts", "least"),
    [
        ("default_credit", 1, 0.75),
        ("default_credit", 2, 0.75),
        ("adult", 1, 0.86),
        ("adult", 2, 0.86),
    ],
)
def test_public_data_lose_little_auc_and_show_their_exposure(folder, data_dir, name, hosts, least):
    if name == "adult":
        train, validation, columns = adult_frame(data_dir, hosts)
    else:
        train, validation, [theirs] = public_frame(data_dir, name)
        columns = [list(each) for each in np.array_split(theirs, hosts)]
    shown, hidden = shown_and_hidden(folder, train, validation, columns)
    ordered = train.sort_values("id", key=lambda ids: ids.astype(str))
    numbers = ordered[columns[0]].select_dtypes("number")
    for done in (shown, hidden):
        exposure = done.report["exposure"]
        reached = attacks.rank_labels(attacks.sets_known_to(done, "host1"), ordered.y)
        sides = [left * 2.0 - node for node, left in attacks.nodes_split_by(done, "host1")]
        recovered = attacks.recover_columns(sides, numbers)
        ours = exposure["columns"]["host1"]["r2"]
        print(
            f"\n{name}, {hosts} hosts, {done.report['variant']}: AUC {done.validation['auc']:.4f},",
            f"labels {exposure['labels']['host1']['auc']:.3f} (the test's attack {reached:.3f}),",
            f"median R² {np.median(list(ours.values())):.2f}, highest {max(ours.values()):.2f}",
        )
        assert exposure["labels"]["host1"]["auc"] >= reached - 0.02
        assert all(ours[column] >= r2 - 0.02 for column, r2 in recovered.items()), (ours, recovered)
    assert hidden.validation["auc"] >= shown.validation["auc"] - 0.005
    assert shown.report["exposure"]["labels"]["host1"]["auc"] >= least


@pytest.mark.long
def test_hiding_costs_most_where_the_host_matters_only_below_the_guests_splits(folder):
    frame = customers(10_000, 14)
    main_effects = frame.loc[:, "x0":"x11"].sum(axis=1)
    margin = 0.7 * main_effects + 1.5 * np.sign(frame.x0) * frame.x12
    frame["y"] = margin + np.random.default_rng(1).logistic(size=10_000) > 0
    shown, hidden = shown_and_hidden(folder, *holdout(frame), [["x12", "x13"]])
    alone = shown.report["metrics"]["guest_only"]["auc"]
    print(
        f"\nshown {shown.validation['auc']:.4f}, hidden {hidden.validation['auc']:.4f}, alone "
        f"{alone:.4f}"
    )
    assert max(alone, hidden.validation["auc"]) < shown.validation["auc"] - 0.005


@pytest.mark.long
@pytest.mark.usefixtures("data_dir")
def test_mnist_loses_little_accuracy(folder):
    images, labels = named.mnist()
    frame = pd.DataFrame(images).add_prefix("x").assign(id=np.arange(70_000), y=labels)
    shown, hidden = shown_and_hidden(folder, frame[:60_000], frame[60_000:], 1)
    print("shown", shown.validation, "hidden", hidden.validation)
    assert hidden.validation["accuracy"] >= shown.validation["accuracy"] - 0.005
