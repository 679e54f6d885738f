"""Folders of unlike parts, and ids in any storage type."""

import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.tables import read
from vfl_datasets.errors import DataError


def folder(tmp_path, parts):
    for name, columns in parts.items():
        (path := tmp_path / "table" / name).parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pa.table(columns), path)
    return tmp_path / "table"


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ({}, {"v": [2.5]}, [None, 2.5]),
        ({"v": [1]}, {"V ": [2]}, [1, 2]),
        ({"v": [1]}, {"v": [2.5]}, [1, 2.5]),
        ({"v": [None]}, {"v": ["x"]}, [None, "x"]),
        ({"v": [1.5]}, {"v": ["2.5"]}, [1.5, 2.5]),
        ({"v": pa.array(["x"]).dictionary_encode()}, {"v": ["y"]}, ["x", "y"]),
        (
            {"v": pa.array([1], pa.date32())},
            {"v": pa.array([0], pa.timestamp("ns"))},
            [25570, 25569],
        ),
    ],
)
def test_a_folder_has_the_union_of_its_parts(tmp_path, first, second, values):
    parts = {"part-0": {"id": [1], **first}, "part-1": {**second, "ID": ["x"]}}
    found = read(folder(tmp_path, parts))
    assert (found.ids, found.columns) == (["1", "x"], {"v": values})


def test_parts_that_do_not_go_together_are_named(tmp_path):
    parts = {"0": {"id": [1], "v": [1.5], "w": [1]}, "1": {"id": [2], "v": ["x"], "w": [2]}}
    with pytest.raises(DataError, match="column 'v' has types in its parts"):
        read(path := folder(tmp_path, parts))
    assert read(path, drop="v").columns == {"w": [1, 2]}
    (path / "2").write_bytes(b"")
    with pytest.raises(DataError, match="2 is cut short"):
        read(path)


def test_a_partition_is_text(tmp_path):
    names = ["007", "a%20b", "__HIVE_DEFAULT_PARTITION__"]
    path = folder(tmp_path, {f"v={name}/0": {"id": [at]} for at, name in enumerate(names)})
    (path / "_SUCCESS").touch()
    assert read(path, categorical="v").v == ["007", "a b", None]


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
def test_a_table_that_keeps_deleted_rows_is_refused(tmp_path, log):
    with pytest.raises(DataError, match="deleted rows"):
        read(folder(tmp_path, {"0.parquet": {"id": [1], "v": [1]}, log: {"x": [1]}}))


UUIDS = [uuid.UUID(int=5), uuid.UUID("f81d4fae-7dec-41d0-a765-00a0c91e6bf6")]


@pytest.mark.parametrize(
    ("stored", "ids"),
    [
        (pa.array([Decimal(0), Decimal(1000)], pa.decimal128(38, 10)), ["0", "1000"]),
        ([0.0, 1e15], ["0", "1000000000000000"]),
        ([b"007", b"7"], ["007", "7"]),
        ([b"0123456789abcdef"] * 1, ["0123456789abcdef"]),
        (pa.array([each.bytes for each in UUIDS], pa.binary(16)), list(map(str, UUIDS))),
    ],
)
def test_an_id_is_the_same_in_any_storage_type(tmp_path, stored, ids):
    assert read(folder(tmp_path, {"0": {"id": stored, "v": [1] * len(ids)}})).ids == ids


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="Arrow has the type since version 18")
def test_an_id_of_the_uuid_type(tmp_path):
    stored = pa.array([each.bytes for each in UUIDS], pa.binary(16)).cast(pa.uuid())
    assert read(folder(tmp_path, {"0": {"id": stored, "v": [1, 2]}})).ids == list(map(str, UUIDS))


def test_a_range_index_is_a_column_only_as_the_id(tmp_path):
    frame = pd.DataFrame({"v": [1, 2], "key": ["a", "b"]}, pd.RangeIndex(10, 14, 2, name="id"))
    frame.to_parquet(path := tmp_path / "data")
    assert read(path).ids == ["10", "12"]
    assert list(read(path, id="key").columns) == ["v"]
