import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from vfl_datasets import named


def test_breast_cancer_is_what_scikit_learn_loads():
    for ours, theirs in zip(
        named.breast_cancer(), load_breast_cancer(return_X_y=True), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_columns_are_dealt_evenly_and_the_guest_has_the_label():
    guest, *hosts = named.deal(*named.load("breast_cancer", 100, None, 0), parties=4)
    assert [table.num_columns for table in (guest, *hosts)] == [10, 9, 8, 8]
    assert (guest.num_rows, guest.column_names[-1], hosts[0].column_names[1]) == (100, "y", "x8")


@pytest.mark.full
@pytest.mark.usefixtures("data_dir")
def test_the_public_sets_have_their_published_shapes():
    ionosphere, mnist = named.ionosphere(), named.mnist()
    assert (ionosphere.features.shape, ionosphere.labels.sum()) == ((351, 34), 225)
    assert (mnist.features.shape, np.unique(mnist.labels).tolist()) == ((70_000, 784), [0, 1])
