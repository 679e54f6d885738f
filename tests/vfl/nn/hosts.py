"""A remote layer whose host runs in a thread."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.ports import free_port


@contextmanager
def remote(layer, features, optimizer=None, **options):
    from vfl.nn import RemoteLinear, serve

    address = f"127.0.0.1:{free_port()}"
    with ThreadPoolExecutor() as pool:
        serving = pool.submit(
            serve, layer, features, optimizer, address, accept_column_leakage=True
        )
        with RemoteLinear(address, **options) as module:
            yield module
        serving.result()
