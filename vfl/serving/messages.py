"""What a guest and a host say on their line. The guest asks, and the host replies."""

from typing import Any, Literal, NamedTuple, TypeVar

from fastahe import curve
from vfl.role.contents import Content, Json, Shape
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.serving.table import MaskKeys
from vfl.transport.frames import Hex, MalformedError, Packet, Type

T = TypeVar("T")
_ID_BYTES = 32


class Poll(NamedTuple):
    # None until the guest has heard from every host.
    mask_keys: MaskKeys | None
    in_use: list[Hex]
    # Tables that arrived damaged.
    doubted: list[Hex]


class Offer(NamedTuple):
    # The SHA-256 of the table.
    table: Hex
    size: Natural
    mask_keys: MaskKeys


class Status(NamedTuple):
    mask_key: Hex | None
    # The best first.
    offers: list[Offer]
    lookups_left: Natural | None


class Fetch(NamedTuple):
    table: Hex
    start: Natural


class Lookup(NamedTuple):
    table: str
    points: bytes


class _Bytes(Content[bytes]):
    def encode(self, value: bytes) -> bytes:
        return value

    def decode(self, payload: bytes, shape: Shape) -> bytes:
        return payload


class _Sealed(_Bytes):
    wire_type, form = Type.CIPHERTEXT, "encrypted"


class _Points(_Bytes):
    wire_type, form = Type.POINTS, "blinded"


class _TableAndPoints(Content[Lookup]):
    wire_type, form = Type.POINTS, "blinded"

    def encode(self, value: Lookup) -> bytes:
        return bytes.fromhex(value.table) + value.points

    def decode(self, payload: bytes, shape: Shape) -> Lookup:
        return Lookup(payload[:_ID_BYTES].hex(), payload[_ID_BYTES:])


POLL = Message[Poll](
    "poll",
    TO_HOST,
    Json(Poll),
    "Four times a second, the tables that it uses or found damaged. With a linear model and "
    "several hosts, also all their X25519 keys.",
    reveals="With a linear model and several hosts, when another host's file has changed.",
)
STATUS = Message[Status](
    "status",
    TO_GUEST,
    Json(Status),
    "The hash and size of its tables, its X25519 key, and the lookups left today.",
    reveals="When a host's file has changed, and its `max_lookups`.",
)
FETCH = Message[Fetch](
    "fetch",
    TO_HOST,
    Json(Fetch),
    "A place in a table.",
    reveals="That the guest lacks the table, or has found its copy damaged, which "
    "only a match can show while it runs.",
)
PIECE = Message(
    "piece",
    TO_GUEST,
    _Sealed(),
    "A piece of a table: a header in the clear, and a tag and a sealed answer for each row.",
    reveals="How many rows a host has, the names that it discloses and which of its splits belong "
    "to each, and whether its data is unlike that of training. With trees, also whether any of its "
    "rows has a gap in a column that had none in training.",
)
LOOKUP = Message(
    "lookup",
    TO_HOST,
    _TableAndPoints(),
    "A table's hash, and a request's hashed ids times a one-time secret.",
    reveals="When the guest scores, and how many different ids. It does not say which, or whether "
    "the host has them.",
)
EVALUATED = Message(
    "evaluated",
    TO_GUEST,
    _Points(),
    "Those points times the table's key.",
    reveals="Whether a host has each id that was looked up, and if so what `vfl predict --reasons` "
    "would tell about that row.",
)
REFUSAL = Message[Literal["budget", "table"]](
    "refusal",
    TO_GUEST,
    Json(Literal["budget", "table"]),
    "In place of a reply, that the budget is spent or the table is gone.",
    reveals=None,
)
MESSAGES: tuple[Message[Any], ...] = (POLL, STATUS, FETCH, PIECE, LOOKUP, EVALUATED, REFUSAL)
_NAMES = {each.name for each in MESSAGES}


def name_of(packet: Packet) -> str:
    """For a ledger, which takes no word that a peer has made up."""
    return packet.name if packet.name in _NAMES else "unknown"


def lookups_in(packet: Packet) -> int:
    """Those that it asks for, or answers."""
    if packet.name not in (LOOKUP.name, EVALUATED.name):
        return 0
    return (len(packet.payload) - _ID_BYTES * (packet.name == LOOKUP.name)) // curve.POINT_BYTES


def pack(message: Message[T], value: T) -> Packet:
    return Packet(message.name, message.content.wire_type, message.content.encode(value))


def unpack(message: Message[T], packet: Packet) -> T:
    if (packet.name, packet.type) == (message.name, message.content.wire_type):
        try:
            return message.content.decode(packet.payload, ())
        except ValueError:
            pass
    raise MalformedError(f"{message.name!r} came in a wrong form, as from another release of vfl")
