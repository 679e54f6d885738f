"""An unchanged FATE program, with and without the runner."""

import pandas as pd
import pytest

import vfl
from tests import stock_fate
from tests.jobs import holdout, split_job

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("name", ["breast", "default_credit"])
@pytest.mark.parametrize("model", ["secureboost", "binning", "regression"])
def test_the_same_model_sooner(tmp_path, data_dir, ratios, model, name):
    files = stock_fate.files_of(data_dir, name, tmp_path)
    rounds = 2 if name == "default_credit" else {"regression": 20}.get(model, 5)
    ours, theirs = (
        stock_fate.train(model, files, "--rounds", rounds, swapped=swapped)
        for swapped in (True, False)
    )
    note = f"{model} on {name}, {ours['seconds']:.1f} s against {theirs['seconds']:.1f} s"
    if "auc" in theirs:
        note += f", AUC {ours['auc']:.4f} and {theirs['auc']:.4f}"
    ratios("FATE on elgamal against 1024 bits", theirs["seconds"] / ours["seconds"], note=note)
    assert (ours["cipher"], theirs["cipher"]) == ("elgamal", "paillier")
    for figure, tolerance in {"auc": 0.005, "iv": 1e-9, "weights": 1e-3}.items():
        if figure in theirs:
            assert ours[figure] == pytest.approx(theirs[figure], abs=tolerance)


def test_a_tree_on_each_cipher(tmp_path, data_dir, ratios):
    """On 4,000 training rows, so that 3072 bits finish."""
    files = stock_fate.files_of(data_dir, "default_credit", tmp_path, rows=5000)

    def seconds(*options, swapped=False):
        found = stock_fate.train("secureboost", files, "--rounds", 1, *options, swapped=swapped)
        return found["seconds"]

    guest, host = (pd.read_csv(path, index_col="id") for path in files)
    train, held = holdout(guest.join(host := host.add_prefix("host_")).reset_index())
    params = {"n_estimators": 1, "max_depth": 3, "guest_only_trees": 0}
    report = vfl.train(split_job(train, "secureboost", [list(host)], held, params=params), tmp_path)
    times = {
        "3072 bits": seconds("--key_length", 3072),
        "1024 bits": seconds(),
        "mock": seconds("--kind", "mock"),
        "elgamal": seconds(swapped=True),
        "vfl": report["seconds"]["train"],
    }
    note = ", ".join(f"{name} {time:.2f} s" for name, time in times.items())
    ratios("FATE on elgamal against 1024 bits", times["1024 bits"] / times["elgamal"], note=note)
