"""What a host's first gradient would single out."""

import numpy as np
import pytest

from tests.jobs import LOGISTIC, PAIR, customers, split_job, with_keys
from tests.marks import slow
from tests.running import run
from vfl import InputError
from vfl.data.headcount import Headcount
from vfl.data.rows import Rows
from vfl.linear.combinations import telling_features
from vfl.linear.features import EXACT, ROUNDED, fit_features
from vfl.linear.matrix import FeatureMatrix

AT = np.arange(2000)


def job_of(frame, protocol="vflwc", hosts=1, **params):
    keys = {"backend": "plain", "validation_fraction": 0, "params": {"epochs": 1} | params}
    return split_job(frame, protocol, hosts, **keys)


@pytest.mark.parametrize("protocol", [*LOGISTIC, *slow(PAIR)])
def test_a_few_positives_are_refused_before_any_gradient(folder, protocol):
    job, sent = job_of(customers().assign(y=1 * (AT[:300] < 9)), protocol), []
    with pytest.raises(InputError, match=r"Only 9 of the 300 .* label '1'.*accept_label_leakage"):
        run(job, folder(), alter=lambda *packet: sent.append(packet[2].name) or packet[2])
    assert not any("residuals" in name for name in sent)
    assert "Only 9 of" in run(job | {"accept_label_leakage": True}, folder()).said("warning")


@pytest.mark.parametrize(
    ("columns", "labels", "params", "words"),
    [
        (4, 1 * (AT >= 5), {}, "5 of the 600 training rows have the label '0'"),
        (4, np.where(AT < 3, 2, AT % 2), {"objective": "multiclass"}, "have the label '2'"),
        (4, (AT < 6) * (AT + 1), {"objective": "poisson"}, "other than the usual one"),
        (4, (AT < 6) * 250.0 + 7, {"objective": "regression"}, "other than the usual one"),
        (4, 1 * (AT < 20), {"batch_size": 150}, "rows of a batch"),
        (120, 1 * (AT < 12), {}, "have the hosts drop columns"),
    ],
)
def test_so_is_any_other_group_that_a_host_could_solve_for(
    tmp_path, columns, labels, params, words
):
    with pytest.raises(InputError, match=words):
        run(job_of(customers(600, columns).assign(y=labels[:600]), **params), tmp_path)


def test_rows_without_weight_and_further_rows_of_a_customer_hide_nothing(folder):
    frame = customers().assign(y=1 * (AT[:300] < 30))
    with pytest.raises(InputError, match="Only 4 of"):
        run(job_of(frame.assign(w=1 * (AT[:300] >= 26))), folder())
    job = job_of(frame)
    loans = job["parties"]["bank"]["data"].assign(customer=frame.id[AT[:300] // 5].to_numpy())
    with pytest.raises(InputError, match="Only 6 customers"):
        run(with_keys(job, bank={"data": loans, "join": "customer"}), folder())


def test_a_host_drops_a_column_that_differs_from_another_in_one_row_and_says_so(tmp_path):
    frame = customers().pipe(lambda it: it.assign(copy=it.x3 + (it.index == 17)))
    done = run(job_of(frame, hosts=[["x2", "x3", "copy"]]), tmp_path)
    assert [each["column"] for each in done.part("host1")["model"]["features"]] == ["x2", "x3"]
    assert "host1 has dropped 1 of its 3 features" in done.said("note")


def combinations():
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, len(AT)))
    wide = dict(enumerate(random.normal(size=(60, len(AT)))))
    return {
        "a sum": ({0: a, 1: b, 2: 3 * a - b + 5 + (AT < 3)}, {2}),
        "a faint difference": ({0: a, 1: a + 0.01 * (AT == 5)}, {1}),
        "faint differences in all rows": ({0: a, 1: a + 0.001 * b, 2: np.exp(3 * c)}, set()),
        "nine rows": ({0: a, 1: a + (AT < 9)}, {1}),
        "ten rows": ({0: a, 1: a + (AT < 10)}, set()),
        "rounded to cents": ({0: 100 * a, 1: (37 * a).round(2) + 50 * (AT == 5)}, {1}),
        "uneven differences": ({0: a, 1: a + np.where(AT < 3, 30 / 10.0 ** (AT % 3), 0)}, {1}),
        "two rare flags": ({0: a, 1: AT < 10, 2: AT < 11}, {2}),
        "flags of other rows": ({0: AT < 10, 1: (AT >= 5) & (AT < 15), 2: AT >= 1990}, set()),
        "a copy": ({0: a, 1: 2 * a, 2: np.exp(3 * c)}, set()),
        "an outlier": ({0: a, 1: np.where(AT == 3, 1e4, b), 2: c}, set()),
        "among many": (wide | {60: wide[7] - wide[31] + (AT % 500 == 0)}, {60}),
    }


@pytest.mark.parametrize("precision", [EXACT, ROUNDED], ids=["exact", "rounded"])
@pytest.mark.parametrize("case", combinations())
def test_combinations_that_single_out_under_ten_rows_are_found(case, precision):
    values, expected = combinations()[case]
    columns = {str(name): 1.0 * each for name, each in values.items()}
    rows = Rows.at_hand(columns, len(AT))
    matrix = FeatureMatrix(rows, fit_features(columns), [slice(None)], precision)
    assert telling_features(matrix.whole, Headcount(len(AT)), matrix.width, 10) == expected
