"""gRPC's servers and channels, with or without mutual TLS."""

import os
from typing import Any

from vfl.errors import InputError
from vfl.transport import frames
from vfl.transport.frames import MalformedError
from vfl.transport.tls import Credentials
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


def bind(server: Any, address: str, tls: Credentials | None) -> int:
    try:
        if tls is None:
            return int(server.add_insecure_port(address))
        credentials = grpc.ssl_server_credentials(
            [(tls.key, tls.certificate)], tls.authorities, require_client_auth=True
        )
        return int(server.add_secure_port(address, credentials))
    except RuntimeError:
        raise InputError(
            f"Cannot listen on {address}: the port is in use, or the address is not this "
            "machine's. Change `address`, or set `listen` to one like 0.0.0.0:7000."
        ) from None


def require_known_caller(
    endpoint: Endpoint, tls: Credentials | None, name: str, context: Any
) -> None:
    """`name` is whom the caller claims to be."""
    if name not in endpoint.callers:
        raise MalformedError("this job has no such party")
    certified = endpoint.certified_name(name)
    names = {name.decode(errors="replace").lower() for name in context.peer_identities() or ()}
    if tls is not None and certified.lower() not in names:
        raise MalformedError(f"its certificate is not for {certified}")


def open_channel(
    api: Any, endpoint: Endpoint, tls: Credentials | None, peer: str, address: str
) -> Any:
    """`api` is `grpc`, or `grpc.aio`."""
    target, proxy = f"dns:///{address}", endpoint.proxy
    options = [*OPTIONS, ("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0)]
    if tls is None:
        return api.insecure_channel(target, options)
    credentials = grpc.ssl_channel_credentials(tls.authorities, tls.key, tls.certificate)
    certified = endpoint.certified_name(peer)
    return api.secure_channel(
        target, credentials, [*options, ("grpc.ssl_target_name_override", certified)]
    )


def insist_on_proxy(endpoint: Endpoint) -> None:
    if endpoint.proxy:
        # gRPC would else go round the job's proxy for the names in `no_proxy`.
        os.environ["no_grpc_proxy"] = ""  # noqa: SIM112
