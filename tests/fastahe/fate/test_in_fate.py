"""Inside stock FATE. tests/speed/test_fate.py compares its models with those on Paillier."""

import pandas as pd
import pytest

from tests import stock_fate

pytestmark = pytest.mark.long

SECRET_SHARED = """
from fate.arch.launchers.multiprocess_launcher import launch


def run(ctx):
    import pandas as pd
    from fate.arch.dataframe import PandasReader
    from fate.ml.glm.hetero.sshe import SSHELogisticRegression

    ctx.mpc.init()
    table = pd.read_csv({files}[ctx.rank])
    table.insert(0, "sample_id", table["id"])
    label = "y" if ctx.is_on_guest else None
    rows = PandasReader("sample_id", match_id_name="id", label_name=label).to_frame(ctx, table)
    start = dict(method="zeros", fit_intercept=True, random_state=0)
    SSHELogisticRegression(1, None, 0.01, "diff", 0.1, start).fit(ctx, rows)
    print("trained")


if __name__ == "__main__":
    launch(run)
"""


@pytest.fixture
def files(data_dir, tmp_path):
    return stock_fate.files_of(data_dir, "breast", tmp_path)


def test_trees_train_without_packing(files):
    found = stock_fate.train("secureboost", files, "--rounds", 2, "--unpacked", swapped=True)
    assert found["cipher"] == "elgamal"
    assert found["auc"] > 0.95


def test_a_regressions_tiny_penalty_is_no_cause_for_a_warning(files):
    """`train` fails on a warning. The host's weights, and so its penalty, are tiny at first."""
    host = pd.read_csv(files[1], index_col="id")
    (host / 20).to_csv(files[1])
    assert stock_fate.train("regression", files, "--rounds", 2, swapped=True)["auc"] > 0.9


def test_a_secret_shared_model_is_refused(files, tmp_path):
    script = tmp_path / "secret_shared.py"
    script.write_text(SECRET_SHARED.format(files=list(map(str, files))))
    done = stock_fate.launch(script, swapped=True)
    assert done.returncode == 1
    assert "(SSHE)" in done.stdout + done.stderr
    assert "trained" not in done.stdout.splitlines()
