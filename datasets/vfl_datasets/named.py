"""Named data sets, and their split into parties' columns."""

import importlib.util
import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vfl_datasets.downloads import Remote, fetch
from vfl_datasets.errors import DataError

# Sigillito, Wing, Hutton and Baker, in the UCI Machine Learning Repository.
_IONOSPHERE = Remote(
    "uci/ionosphere.csv",
    "https://archive.ics.uci.edu/ml/machine-learning-databases/ionosphere/ionosphere.data",
    "fd6dd7864b55d56dac0a1e6e24af9ccc35bf2555ac79af8ab9f3d1daa065ab83",
)
# LeCun, Cortes and Burges.
_MNIST_HOME = "https://storage.googleapis.com/cvdf-datasets/mnist/"
_MNIST = {
    "t10k-images-idx3": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    "train-images-idx3": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
}


class Dataset(NamedTuple):
    features: NDArray[Any]
    labels: NDArray[Any]


def breast_cancer() -> Dataset:
    """Wolberg, Street and Mangasarian's data, as scikit-learn bundles it."""
    # The file is read directly, since scikit-learn takes a second to load.
    package = importlib.util.find_spec("sklearn")
    assert package is not None
    assert package.origin is not None
    path = Path(package.origin).parent / "datasets" / "data" / "breast_cancer.csv"
    cells = np.loadtxt(path, delimiter=",", skiprows=1)
    return Dataset(cells[:, :-1], cells[:, -1].astype(int))


def ionosphere() -> Dataset:
    cells = np.loadtxt(io.BytesIO(fetch(_IONOSPHERE)), str, delimiter=",")
    return Dataset(cells[:, :-1].astype(float), (cells[:, -1] == "g").astype(int))


def mnist_digits() -> Dataset:
    """The 60,000 training images, then the 10,000 test images."""

    def read(kind: str, header_bytes: int) -> NDArray[np.uint8]:
        parts = []
        for name in (f"train-{kind}", f"t10k-{kind}"):
            file = f"{name}-ubyte.gz"
            content = fetch(Remote(f"mnist/{file}", _MNIST_HOME + file, _MNIST[name]))
            parts.append(content[header_bytes:])
        return np.frombuffer(b"".join(parts), np.uint8)

    return Dataset(read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8))


def mnist() -> Dataset:
    """Odd digits against even ones."""
    images, digits = mnist_digits()
    return Dataset(images, digits % 2)


def synthetic(rows: int, features: int, seed: int) -> Dataset:
    """Normal features, and labels from a logistic model of all of them."""
    random = np.random.default_rng(seed)
    columns = random.standard_normal((features, rows), np.float32)
    margin = np.zeros(rows)
    for weight, column in zip(random.normal(0, 3 / features**0.5, features), columns, strict=True):
        margin += weight * column
    return Dataset(columns.T, (margin + random.logistic(size=rows) > 0).astype(int))


def load(
    name: str, rows: int | None, features: int | None, seed: int
) -> tuple[Dataset, NDArray[np.int64]]:
    """The data, cut to a seeded sample if `rows` asks for fewer, and each row's position in all."""
    if name == "synthetic":
        data = synthetic(rows or 1000, features or 20, seed)
    else:
        loaders = {"breast_cancer": breast_cancer, "ionosphere": ionosphere, "mnist": mnist}
        data = loaders[name]()
    total = len(data.labels)
    if rows is None or rows == total:
        return data, np.arange(total)
    if rows > total:
        raise DataError(f"{name} has only {total} rows. Lower `dataset.rows`.")
    chosen = np.sort(np.random.default_rng(seed).permutation(total)[:rows])
    return Dataset(data.features[chosen], data.labels[chosen]), chosen


def deal(data: Dataset, positions: NDArray[np.int64], parties: int) -> list[pa.Table]:
    """A table for each party, with `id` and an even run of the columns. The first has `y` too."""
    count = data.features.shape[1]
    if count < parties:
        raise DataError(
            f"{count} columns are too few for {parties} parties. Lower `dataset.hosts`."
        )
    # Padded, so that they sort alike as text and as numbers.
    digits = len(str(positions[-1]))
    ids = pa.array(np.char.zfill(positions.astype(str), digits))
    tables = [
        pa.table({"id": ids, **{f"x{column}": data.features[:, column] for column in share}})
        for share in np.array_split(np.arange(count), parties)
    ]
    tables[0] = tables[0].append_column("y", pa.array(data.labels))
    return tables
