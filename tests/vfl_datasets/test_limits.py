import gzip

import pytest

from tests.tables import read, save
from vfl_datasets import limits
from vfl_datasets.errors import DataError

ROWS = b"id,v\n" + b"".join(b"%d,1\n" % at for at in range(2000))


def test_a_packed_file_is_measured_before_it_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ANY_RATIO_UP_TO", 1000)
    (path := tmp_path / "data").write_bytes(gzip.compress(ROWS))
    assert len(read(path).ids) == 2000
    path.write_bytes(gzip.compress(b"id,v\n" + b"1,1\n" * 100_000))
    with pytest.raises(DataError, match=r"data unpacks to over .* 200 times its own size"):
        read(path)
    monkeypatch.setattr(limits, "MAX_UNPACKED", 5000)
    path.write_bytes(gzip.compress(ROWS))
    for packed in (path, save(tmp_path, [1], "xlsx")):
        with pytest.raises(DataError, match="GiB, which is the limit"):
            read(packed)


@pytest.mark.parametrize("above", [b"", b"id,v\n1,2\n"])
@pytest.mark.parametrize(("cell", "words"), [(b"1;", "over 20000 columns"), (b"xx", "4 MiB")])
def test_a_long_line_is_refused(tmp_path, above, cell, words):
    (tmp_path / "data").write_bytes(above + cell * (limits.MAX_LINE // 2 + 1))
    with pytest.raises(DataError, match=words):
        read(tmp_path / "data")
