"""An ordinary FATE 2.2 program, which knows nothing of fastahe.

    python -m fastahe run examples/fate/launcher.py --model secureboost \\
        --files guest.csv host.csv --parties guest:9999 host:10000 --log_level WARNING

The files have the same ids in the same order in `id`, and the guest's has the label in `y`. Every
fifth row is held out. The logistic regression needs `arbiter:10000` as a last party.
"""

import argparse
import json
import time

import pandas as pd
from fate.arch.config import cfg
from fate.arch.dataframe import PandasReader
from fate.arch.launchers.multiprocess_launcher import launch
from fate.arch.unify import device
from fate.ml.ensemble.algo.secureboost.hetero.guest import HeteroSecureBoostGuest
from fate.ml.ensemble.algo.secureboost.hetero.host import HeteroSecureBoostHost
from fate.ml.feature_binning import HeteroBinningModuleGuest, HeteroBinningModuleHost
from fate.ml.glm.hetero import coordinated_lr
from sklearn.metrics import roc_auc_score


def read(ctx, path):
    """The training rows and the others."""
    table = pd.read_csv(path)
    table.insert(0, "sample_id", table["id"])
    label = "y" if ctx.is_on_guest else None
    reader = PandasReader("sample_id", match_id_name="id", label_name=label, partition=2)
    held_out = table.index % 5 == 0
    return [reader.to_frame(ctx, table[rows].copy()) for rows in (~held_out, held_out)]


def fit_and_score(ctx, model, train, test):
    started = time.perf_counter()
    model.fit(ctx.sub_ctx("fit"), train)
    seconds = time.perf_counter() - started
    scores = model.predict(ctx.sub_ctx("predict"), test)
    if not ctx.is_on_guest:
        return None
    scores = scores.as_pd_df()
    return {"seconds": seconds, "auc": roc_auc_score(scores["label"], scores["predict_score"])}


def secureboost(ctx, given):
    if ctx.is_on_guest:
        model = HeteroSecureBoostGuest(given.rounds, max_depth=3, gh_pack=not given.unpacked)
    else:
        model = HeteroSecureBoostHost(given.rounds, max_depth=3)
    return fit_and_score(ctx, model, *read(ctx, given.files[ctx.rank]))


def regression(ctx, given):
    common = {
        "epochs": given.rounds,
        "batch_size": None,
        "optimizer_param": {
            "method": "sgd",
            "penalty": "l2",
            "alpha": 0.001,
            "optimizer_params": {"lr": 0.3},
        },
        "learning_rate_param": {"method": "constant", "scheduler_params": {"factor": 1.0}},
    }
    if ctx.is_on_arbiter:
        arbiter = coordinated_lr.CoordinatedLRModuleArbiter(
            early_stop="weight_diff", tol=1e-6, **common
        )
        return arbiter.fit(ctx.sub_ctx("fit"))
    start = {"method": "zeros", "fit_intercept": ctx.is_on_guest}
    if ctx.is_on_guest:
        model = coordinated_lr.CoordinatedLRModuleGuest(init_param=start, **common)
    else:
        model = coordinated_lr.CoordinatedLRModuleHost(init_param=start, **common)
    found = fit_and_score(ctx, model, *read(ctx, given.files[ctx.rank]))
    return found and found | {"weights": model.estimator.w.flatten().tolist()}


def binning(ctx, given):
    train, _ = read(ctx, given.files[ctx.rank])
    kind = HeteroBinningModuleGuest if ctx.is_on_guest else HeteroBinningModuleHost
    # FATE's bins by quantile fail on a column with many equal values, whatever the cipher.
    model = kind("bucket", bin_col=list(train.schema.columns), category_col=[])
    started = time.perf_counter()
    model.fit(ctx, train)
    model.compute_metrics(ctx, model._bin_obj.bucketize_data(train))
    if not ctx.is_on_guest:
        return None
    [host] = model.get_model()["data"]["host_metrics_summary"].values()
    return {"seconds": time.perf_counter() - started, "iv": list(host["iv"].values())}


MODELS = {"secureboost": secureboost, "regression": regression, "binning": binning}


def run(ctx):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--model", choices=MODELS, required=True)
    parser.add_argument("--files", nargs="+", required=True, help="A file for each party.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--unpacked", action="store_true", help="Encrypt g and h apart.")
    parser.add_argument("--kind", default="paillier")
    parser.add_argument("--key_length", type=int, default=1024)
    given, _ = parser.parse_known_args()
    cfg.safety.phe.mock.allow = given.kind == "mock"
    ctx.cipher.set_phe(device.CPU, {"kind": given.kind, "key_length": given.key_length})
    if found := MODELS[given.model](ctx, given):
        print(json.dumps(found | {"cipher": ctx.cipher.phe.setup().kind}), flush=True)


if __name__ == "__main__":
    launch(run)
