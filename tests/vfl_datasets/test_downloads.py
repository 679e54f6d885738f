import functools
import gzip
import hashlib
import http.server
import subprocess
import sys
import threading

import pytest

from vfl_datasets.downloads import Remote, fetch
from vfl_datasets.errors import DataError


@pytest.fixture
def remote(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: tmp_path / "cache" / name)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("VFL_DATA_DIR", raising=False)
    (tmp_path / "served").write_bytes(gzip.compress(b"content"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served"
        yield Remote("set/file.gz", url, hashlib.sha256(b"content").hexdigest())
        server.shutdown()


def put(folder, content):
    (folder / "set").mkdir(parents=True, exist_ok=True)
    (folder / "set" / "file.gz").write_bytes(content)


def test_a_file_is_downloaded_once(tmp_path, remote):
    assert fetch(remote) == b"content"
    (tmp_path / "served").unlink()
    assert fetch(remote) == b"content"
    with pytest.raises(DataError, match=r"Cannot download.*VFL_DATA_DIR"):
        fetch(remote._replace(path="other"))


def test_a_wrong_download_is_refused_and_not_kept(tmp_path, remote):
    (tmp_path / "served").write_bytes(gzip.compress(b"other"))
    with pytest.raises(DataError, match="not the file that was expected"):
        fetch(remote)
    assert list((tmp_path / "cache" / "vfl" / "set").iterdir()) == []


def test_a_cached_copy_may_be_packed_differently(tmp_path, remote):
    put(tmp_path / "cache" / "vfl", gzip.compress(b"content\n", compresslevel=0))
    assert fetch(remote) == b"content\n"


def test_a_damaged_cache_is_downloaded_again(tmp_path, remote):
    put(tmp_path / "cache" / "vfl", b"damaged")
    assert fetch(remote) == b"content"


def test_a_download_needs_no_cache(tmp_path, remote):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert fetch(remote) == b"content"


def test_the_users_own_copy_comes_first_and_is_checked(tmp_path, remote, monkeypatch):
    monkeypatch.setenv("VFL_DATA_DIR", str(tmp_path / "own"))
    put(tmp_path / "own", gzip.compress(b"content\n"))
    assert fetch(remote) == b"content\n"
    put(tmp_path / "own", gzip.compress(b"other"))
    with pytest.raises(DataError, match="not the published file"):
        fetch(remote)


def test_pooch_is_imported_only_to_download():
    program = "import sys, vfl_datasets.named; assert 'pooch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
