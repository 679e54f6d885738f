"""Folders of unlike parts, and ids in any storage type."""

import datetime
import os
import struct
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.tables import Read, read
from vfl.launch.staging import stage
from vfl.run.loading import load_job
from vfl_datasets import periods
from vfl_datasets.errors import DataError
from vfl_datasets.reading import read_table
from vfl_datasets.scale import Scale
from vfl_datasets.table import FileForm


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


def test_two_columns_of_one_name_are_refused(tmp_path):
    pyarrow.parquet.write_table(pa.table([["a"]] * 3, ["id", "v", "v"]), tmp_path / "data")
    with pytest.raises(DataError, match="2 columns called 'v'"):
        read(tmp_path / "data")


def test_a_partition_is_text(tmp_path):
    names = ["007", "a%20b", "__HIVE_DEFAULT_PARTITION__"]
    path = folder(tmp_path, {f"v={name}/0": {"id": [at]} for at, name in enumerate(names)})
    (path / "_SUCCESS").touch()
    assert read(path, categorical="v").v == ["007", "a b", None]


@pytest.mark.parametrize(
    ("names", "values"),
    [
        (["007", "7", "100"], ["007", "7", "100"]),
        (["1E3", "1000"], ["1E3", "1000"]),
        (["2023", "2024", "0"], [2023, 2024, 0]),
        (["2024-01-01", "2024-01-02"], [45292, 45293]),
    ],
)
def test_partitions_that_no_number_is_written_like_are_codes(tmp_path, names, values):
    path = folder(tmp_path, {f"v={name}/0": {"id": [at]} for at, name in enumerate(names)})
    assert read(path).v == values


@pytest.mark.parametrize("target", [".", "..", "day=1"])
def test_links_that_lead_to_a_folder_again_are_refused(tmp_path, target):
    path = folder(tmp_path, {"day=1/0": {"id": [1], "v": [1]}})
    for name in "ab":
        (path / name).symlink_to(target)
    with pytest.raises(DataError, match="the same folder again"):
        read(path)


def test_a_link_to_parts_elsewhere_is_followed_but_no_pipe(tmp_path):
    (path := tmp_path / "linked").mkdir()
    (path / "a").symlink_to(folder(tmp_path, {"0": {"id": [1], "v": [5]}}))
    assert read(path).v == [5]
    os.mkfifo(path / "b")
    for each in (path, path / "b"):
        with pytest.raises(DataError, match="b is a pipe"):
            read(each)


@pytest.mark.parametrize("store_schema", [True, False])
def test_sparks_timestamps_do_not_wrap_around(tmp_path, store_schema):
    moments = [datetime.datetime(year, 12, 31, 8, 0, 0, 5) for year in (1960, 2024, 2500, 9999)]
    moments += [datetime.datetime(1, 1, 1), None]
    pyarrow.parquet.write_table(
        pa.table({"v": moments}),
        path := tmp_path / "data",
        use_deprecated_int96_timestamps=True,
        store_schema=store_schema,
    )
    assert read_table(path, FileForm()).columns["v"].to_pylist() == moments


def test_a_time_of_day_before_1970_may_be_negative(tmp_path):
    moment, day = datetime.datetime(1960, 5, 1, 8), datetime.date(1960, 5, 1).toordinal() + 1721425
    options = {"use_deprecated_int96_timestamps": True, "compression": "none"}
    pyarrow.parquet.write_table(pa.table({"v": [moment]}), path := tmp_path / "data", **options)
    usual, negative = (struct.pack("<qi", (8 - 24 * by) * 3600 * 10**9, day + by) for by in (0, 1))
    path.write_bytes(path.read_bytes().replace(usual, negative))
    assert negative in path.read_bytes()
    assert read_table(path, FileForm()).columns["v"].to_pylist() == [moment]


def test_a_model_that_has_wrapped_timestamps_gets_them_again(tmp_path):
    rows = pa.table({"id": [1], "v": [datetime.datetime(9999, 12, 31)]})
    pyarrow.parquet.write_table(rows, tmp_path / "spark", use_deprecated_int96_timestamps=True)
    pyarrow.parquet.write_table(
        pyarrow.parquet.read_table(tmp_path / "spark"), tmp_path / "wrapped"
    )
    stored = Read([], {"v": Scale("date")}, {}, "", "")
    assert read(tmp_path / "spark", stored).v == read(tmp_path / "wrapped", stored).v


FREQUENCIES = "Y Y-JUN Q Q-JAN Q-NOV M 2M W W-MON W-WED B D 3D h min s ms us ns"


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("frequency", FREQUENCIES.split())
def test_a_period_is_the_date_on_which_it_starts(tmp_path, frequency):
    moments = ["1961-03-07 01:02:03", None, "2024-11-29 10:20:30"]
    frame = pd.DataFrame({"id": list("abc"), "v": pd.PeriodIndex(moments, freq=frequency)})
    frame.assign(v=frame.v.dt.start_time).to_parquet(tmp_path / "starts")
    frame.to_parquet(tmp_path / "periods")
    parties = {"bank": {"role": "guest"}, "host": {"role": "host", "data": frame}}
    job = stage(load_job({"protocol": "vflwc", "parties": parties}), tmp_path, training=False)
    expected = read(tmp_path / "starts").v
    assert read(tmp_path / "periods").v == read(job.parties["host"].data).v == expected


@pytest.mark.parametrize(
    ("old", "new"), [("A-MAR", "Y-MAR"), ("H", "h"), ("T", "min"), ("L", "ms")]
)
def test_a_period_may_have_the_frequency_of_an_older_pandas(old, new):
    notes = {"ARROW:extension:name": "pandas.period"}
    notes["ARROW:extension:metadata"] = f'{{"freq": "{old}"}}'
    period = pd.Period("2024-05-06 07:08:09", new)
    found = periods.as_dates(pa.chunked_array([[period.ordinal]]), pa.field("v", "int64", 1, notes))
    assert found.to_pylist() == [period.start_time]


def test_a_model_that_has_the_counts_of_periods_gets_them_again(tmp_path):
    frame = pd.DataFrame({"id": ["a", "b"], "v": pd.PeriodIndex(["2024-01", None], freq="M")})
    frame.to_parquet(tmp_path / "months")
    frame.assign(v=frame.v.dt.asfreq("Y")).to_parquet(tmp_path / "years")
    trained = Read([], {"v": "number"}, {}, "", "")
    assert read(tmp_path / "months", trained).v == [648, None]
    assert read(tmp_path / "years", trained).v == [54, None]


@pytest.mark.parametrize(
    ("name", "folders", "values"),
    [("month", ["01", "12"], [1, 12]), ("tariff", ["1.1", "1.10"], ["1.1", "1.10"])],
)
def test_a_partition_is_a_number_if_that_loses_nothing(tmp_path, name, folders, values):
    path = folder(tmp_path, {f"{name}={each}/0": {"id": [each]} for each in folders})
    assert read(path).columns[name] == values


def test_a_period_is_read_where_pandas_has_not_declared_the_type(tmp_path):
    pd.DataFrame({"v": pd.PeriodIndex(["2024-01"], freq="M")}).to_parquet(tmp_path / "data")
    program = """
import pathlib
from vfl_datasets import reading, table
print(reading.read_table(pathlib.Path("data"), table.FileForm()).columns["v"][0])
"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert said == "2024-01\n"


@pytest.mark.parametrize(
    "values",
    [[[1], [2]], [{"a": 1}, {"a": 2}], pa.array(pd.arrays.IntervalArray.from_breaks([0, 1, 2]))],
)
def test_a_nested_column_is_refused_unless_it_is_dropped(tmp_path, values):
    path = folder(tmp_path, {"0": {"id": [1, 2], "v": values, "w": [3, 4]}})
    with pytest.raises(DataError, match=r"column 'v' holds .*`drop`"):
        read(path)
    assert read(path, drop="v").columns == {"w": [3, 4]}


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


@pytest.mark.parametrize("stored", [[1.0, 2.0**53], [1.0, 1.5], np.float32([1, 2**24])])
def test_an_id_that_a_float_cannot_hold_is_refused(tmp_path, stored):
    with pytest.raises(DataError, match=r"row 2, column 'id'.*lost digits"):
        read(folder(tmp_path, {"0": {"id": stored, "v": [1, 2]}}))


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="Arrow has the type since version 18")
def test_an_id_of_the_uuid_type(tmp_path):
    stored = pa.array([each.bytes for each in UUIDS], pa.binary(16)).cast(pa.uuid())
    assert read(folder(tmp_path, {"0": {"id": stored, "v": [1, 2]}})).ids == list(map(str, UUIDS))


def test_a_range_index_is_a_column_only_as_the_id(tmp_path):
    frame = pd.DataFrame({"v": [1, 2], "key": ["a", "b"]}, pd.RangeIndex(10, 14, 2, name="id"))
    frame.to_parquet(path := tmp_path / "data")
    assert read(path).ids == ["10", "12"]
    assert list(read(path, id="key").columns) == ["v"]
