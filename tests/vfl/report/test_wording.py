import pytest

from vfl.report import wording


@pytest.mark.parametrize(
    ("value", "as_metric", "as_change"),
    [
        (0.98466, "0.9847", "+0.9847"),
        (-0.0105, "-0.0105", "-0.0105"),
        (0.0000123456, "1.235e-05", "+1.2e-05"),
        (4623.6014, "4,624", "+4,624"),
        (10310.2, "10,310", "+10,310"),
        (-2_345_678.9, "-2,345,679", "-2,345,679"),
        (3.14159e20, "3.142e+20", "+3.142e+20"),
    ],
)
def test_an_amount_is_written_out_and_keeps_four_digits(value, as_metric, as_change):
    assert (wording.metric(value), wording.signed(value)) == (as_metric, as_change)
