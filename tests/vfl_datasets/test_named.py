import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest

from vfl_datasets import named
from vfl_datasets.downloads import Remote, fetch
from vfl_datasets.errors import DataError


def test_columns_are_dealt_evenly_and_the_guest_has_the_label():
    guest, *hosts = named.deal(*named.load("breast_cancer", 100, None, 0), parties=4)
    assert [table.num_columns for table in (guest, *hosts)] == [10, 9, 8, 8]
    assert (guest.num_rows, guest.column_names[-1], hosts[0].column_names[1]) == (100, "y", "x8")


def test_a_file_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("VFL_DATA_DIR", raising=False)
    (tmp_path / "file").write_bytes(b"content")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        remote = Remote(
            "a/b",
            f"http://127.0.0.1:{server.server_port}/file",
            hashlib.sha256(b"content").hexdigest(),
        )
        with pytest.raises(DataError, match="not the file that was expected"):
            fetch(remote._replace(sha256=""))
        assert fetch(remote) == b"content"
        (tmp_path / "file").unlink()
        assert fetch(remote) == b"content"
        with pytest.raises(DataError, match="VFL_DATA_DIR"):
            fetch(remote._replace(path="other"))
        server.shutdown()


@pytest.mark.full
@pytest.mark.usefixtures("data_dir")
def test_the_public_sets_have_their_published_shapes():
    ionosphere, mnist = named.ionosphere(), named.mnist()
    assert (ionosphere.features.shape, ionosphere.labels.sum()) == ((351, 34), 225)
    assert (mnist.features.shape, np.unique(mnist.labels).tolist()) == ((70_000, 784), [0, 1])
