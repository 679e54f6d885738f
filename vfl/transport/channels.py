"""gRPC's servers and channels, with or without mutual TLS, and how a peer is dialled."""

import os
import re
from collections.abc import Callable
from typing import Any

from vfl.errors import InputError
from vfl.transport import frames
from vfl.transport.credentials import Credentials
from vfl.transport.topology import Endpoint

# gRPC reads these as it loads. Its log would only repeat, at length, what vfl says itself.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")

import grpc as grpc

OPTIONS = [
    ("grpc.max_receive_message_length", frames.MAX_FRAME_BYTES),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.so_reuseport", 0),
]
# gRPC's names for the streams: a run's link, a line of serving, and what a service wants lines for.
LINK, LINE, WISHES = "/vfl.Link/Talk", "/vfl.Line/Answer", "/vfl.Line/Follow"
# A listener ends a stream with it that is meant for another kind of command.
OTHER_COMMAND = grpc.StatusCode.FAILED_PRECONDITION
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


def handlers(streams: dict[str, Callable[..., Any]]) -> list[Any]:
    found = []
    for name, function in streams.items():
        _, service, method = name.split("/")
        handler = grpc.stream_stream_rpc_method_handler(function)
        found.append(grpc.method_handlers_generic_handler(service, {method: handler}))
    return found


def _server_credentials(current: Callable[[], Credentials]) -> Any:
    """gRPC asks before each handshake whether there are new ones."""
    given = current()

    def configuration() -> Any:
        pairs = [(given.key, given.certificate)]
        return grpc.ssl_server_certificate_configuration(pairs, given.authorities)

    def renewed() -> Any:
        nonlocal given
        earlier, given = given, current()
        return None if given is earlier else configuration()

    return grpc.dynamic_ssl_server_credentials(
        configuration(), renewed, require_client_authentication=True
    )


def bind(server: Any, address: str, tls: Credentials | Callable[[], Credentials] | None) -> int:
    """`tls` may be a function that gives those in use."""
    try:
        if tls is None:
            return int(server.add_insecure_port(address))
        if callable(tls):
            return int(server.add_secure_port(address, _server_credentials(tls)))
        credentials = grpc.ssl_server_credentials(
            [(tls.key, tls.certificate)], tls.authorities, require_client_auth=True
        )
        return int(server.add_secure_port(address, credentials))
    except RuntimeError:
        raise InputError(
            f"Cannot listen on {address}: the port is in use, or the address is not this "
            "machine's. Change `address`, or set `listen` to one like 0.0.0.0:7000. If "
            "vfl serve and a run are to go side by side, give the guest a `serve_address`."
        ) from None


class Dialler:
    """Dials one peer, again and again, with pauses that grow while it does not get through."""

    def __init__(self, endpoint: Endpoint, tls: Credentials | None, peer: str) -> None:
        self._endpoint, self.tls, self.peer = endpoint, tls, peer
        self._pause = _FIRST_PAUSE
        # A connection can die without a sign, so one that is silent for this long is given up.
        self.patience = endpoint.timeout / 3
        # Why the last try ended, safe for a terminal.
        self.last_failure = ""
        if endpoint.proxy:
            # gRPC would else go round the job's proxy for the names in `no_proxy`.
            os.environ["no_grpc_proxy"] = ""  # noqa: SIM112

    def open_channel(self, api: Any, address: str) -> Any:
        """`api` is `grpc`, or `grpc.aio`."""
        target, proxy, tls = f"dns:///{address}", self._endpoint.proxy, self.tls
        route = ("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0)
        if tls is None:
            return api.insecure_channel(target, [*OPTIONS, route])
        credentials = grpc.ssl_channel_credentials(tls.authorities, tls.key, tls.certificate)
        name = ("grpc.ssl_target_name_override", self._endpoint.certified_name(self.peer))
        return api.secure_channel(target, credentials, [*OPTIONS, route, name])

    def note_success(self) -> None:
        self._pause = _FIRST_PAUSE

    def note_failure(self, cause: str, status: Any = None) -> str | None:
        """If gRPC's status shows that the peer refused this party, returns what to say."""
        self.last_failure = frames.printable(cause)
        if status is grpc.StatusCode.PERMISSION_DENIED:
            return f"{self.peer} turned {self._endpoint.name} away: {self.last_failure}."
        return None

    @property
    def failed_handshake(self) -> str | None:
        """What to say if something was there at the last try, and TLS turned it away."""
        if not re.search("handshake|certificate|SSL", self.last_failure):
            return None
        return (
            f"Turned away what answers for {self.peer}, since TLS has failed. Check both parties' "
            f"certificates. It ended with: {self.last_failure}"
        )

    def next_pause(self) -> float:
        pause = self._pause
        self._pause = min(2 * pause, _LONGEST_PAUSE, self._endpoint.timeout / 10)
        return pause
