"""A certificate is refused, with the cause, exactly where a handshake of gRPC's fails."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cryptography.x509.oid import ExtendedKeyUsageOID as Use

from tests.certificates import KEYS, Issued
from vfl import InputError
from vfl.job.schema import Tls
from vfl.transport.certificates import issue
from vfl.transport.tls import check_for_endpoint, load_credentials
from vfl.transport.topology import Endpoint

ENDPOINTS = {"client": Endpoint("own", [], ["peer"]), "server": Endpoint("own", ["peer"], [])}
PAST, FUTURE = (-9, -2), (2, 9)


def shakes_hands(own, peer, use):
    client, server = (own, peer) if use == "client" else (peer, own)
    echo = {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
    listener = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("t", echo)])
    options = [
        ("grpc.ssl_target_name_override", "peer" if use == "client" else "own"),
        ("grpc.enable_http_proxy", 0),
    ]
    pair = [(server.key, server.certificate)]
    try:
        port = listener.add_secure_port(
            "127.0.0.1:0", grpc.ssl_server_credentials(pair, server.authorities, True)
        )
        listener.start()
        credentials = grpc.ssl_channel_credentials(
            client.authorities, client.key, client.certificate
        )
        with grpc.secure_channel(f"127.0.0.1:{port}", credentials, options) as channel:
            return channel.unary_unary("/t/Echo")(b"hello", timeout=30) == b"hello"
    except (RuntimeError, grpc.RpcError):
        return False
    finally:
        listener.stop(0)


def check(own, folder, use):
    """Returns the warnings."""
    paths = {key: folder / f"{key}.pem" for key in ("ca", "cert", "key")}
    for path, content in zip(paths.values(), own, strict=True):
        path.write_bytes(content)
    warnings = []
    check_for_endpoint(load_credentials(Tls(**paths), "own"), ENDPOINTS[use], warnings.append)
    return warnings


def only(use, words):
    return {use: words}


def both(words):
    return dict.fromkeys(ENDPOINTS, words)


def keys_except(level, usable):
    return [(level, {"key": key}, {} if key in usable else both(f"type {key}")) for key in KEYS]


CASES = [
    *keys_except("own", ["RSA", "P-256", "P-384"]),
    *keys_except("root", ["RSA", "P-224", "P-256", "P-384", "P-521", "Ed25519"]),
    ("own", {"uses": [Use.SERVER_AUTH]}, only("client", "does not allow client use")),
    ("own", {"uses": [Use.CLIENT_AUTH]}, only("server", "does not allow server use")),
    ("own", {"uses": [Use.ANY_EXTENDED_KEY_USAGE]}, both("does not allow")),
    ("middle", {"uses": [Use.SERVER_AUTH]}, only("client", "CN=middle does not allow client")),
    ("own", {"signs": False}, both("digitalSignature")),
    ("own", {"days": PAST}, both("cert.pem has expired")),
    ("middle", {"days": PAST}, both("CN=middle, .* has expired")),
    ("root", {"days": PAST}, both("CN=root, .* has expired")),
    ("root", {"days": FUTURE}, both("CN=root, .* is not valid yet")),
]


@pytest.mark.parametrize("use", ENDPOINTS)
@pytest.mark.parametrize(("level", "keys", "refusals"), CASES, ids=lambda value: str(value)[:30])
def test_the_check_agrees_with_a_handshake(tmp_path, use, level, keys, refusals):
    root = Issued("root", **keys if level == "root" else {})
    middle = Issued("middle", root, **keys if level == "middle" else {})
    leaf = Issued("own", middle, **keys if level == "own" else {})
    peer = issue(["peer"])["peer"]
    bundle = peer.authorities + root.pem
    own = leaf.credentials(bundle, middle.pem)
    assert shakes_hands(own, peer._replace(authorities=bundle), use) == (use not in refusals)
    if use in refusals:
        with pytest.raises(InputError, match=refusals[use]):
            check(own, tmp_path, use)
    else:
        assert check(own, tmp_path, use) == []


def test_an_expired_authority_is_refused_alone_and_named_beside_a_sound_one(tmp_path):
    old = Issued("root", days=PAST)
    renewed = Issued("root", key=old.key)
    with pytest.raises(InputError, match=r"CN=root in `tls\.ca` has expired"):
        check(Issued("own", Issued("other")).credentials(old.pem), tmp_path, "client")
    [warning] = check(Issued("own", old).credentials(old.pem + renewed.pem), tmp_path, "client")
    assert "CN=root in `tls.ca` has expired" in warning


def test_every_network_refuses_a_certificate_without_the_use_that_it_needs(make):
    root = Issued("root")
    with pytest.raises(InputError, match="client use"):
        make("telco", Issued("own", root, uses=[Use.SERVER_AUTH]).credentials(root.pem))


@pytest.mark.parametrize(
    ("own", "root", "words"),
    [(13.9, 90, "The certificate in"), (90, 13.9, "CN=root above the"), (14.1, 14.1, None)],
)
def test_an_end_within_two_weeks_gets_a_warning(tmp_path, own, root, words):
    authority = Issued("root", days=(-1, root))
    credentials = Issued("own", authority, days=(-1, own)).credentials(authority.pem)
    warnings = check(credentials, tmp_path, "client")
    assert [words in each and "within 14 days" in each for each in warnings] == [True] * bool(words)
