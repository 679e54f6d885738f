"""Another party, as a role sees it."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from vfl.errors import PeerError
from vfl.job.schema import Role
from vfl.role.messages import Message
from vfl.transport.frames import Packet
from vfl.transport.link import Link
from vfl.transport.meter import Meter

T = TypeVar("T")
# It is given each message's link, name and size, before that leaves or once it has come.
Account: TypeAlias = Callable[[str, str, int], None]


class Peer:
    def __init__(
        self, link: Link, role: Role, own_name: str, meter: Meter, account: Account | None = None
    ) -> None:
        self._account = account
        self.name, self.role, self._link, self._meter = link.peer, role, link, meter
        self._out, self._in = f"{own_name}->{link.peer}", f"{link.peer}->{own_name}"

    def _wire_name(self, message: Message[Any]) -> str:
        """It carries the round, so that no message is taken for one of another round."""
        number = self._meter.round
        return message.name if number is None else f"{number}/{message.name}"

    def send(self, message: Message[T], value: T) -> None:
        assert self.role in message.route.receivers, f"{message.name} is not for a {self.role}"
        content = message.content
        packet = Packet(self._wire_name(message), content.wire_type, content.encode(value))
        if self._account is not None:
            self._account(self._out, message.name, packet.size)
        with self._meter.waiting():
            self._link.send(packet)
        self._meter.count(self._out, packet)

    def receive(self, message: Message[T], *shape: int) -> T:
        """An array must have this shape, if one is given."""
        assert self.role in message.route.senders, f"{message.name} is not from a {self.role}"
        with self._meter.waiting(self._in, message.name):
            packet = self._link.receive()
        expected = (self._wire_name(message), message.content.wire_type)
        self.require((packet.name, packet.type) == expected, message)
        self._meter.count(self._in, packet)
        if self._account is not None:
            self._account(self._in, message.name, packet.size)
        try:
            return message.content.decode(packet.payload, shape)
        except ValueError:
            raise self.malformed(message) from None

    def sends_next(self, message: Message[Any]) -> bool:
        """Waits for its next message, and tells whether that is this optional one."""
        with self._meter.waiting():
            return self._link.peek().name == self._wire_name(message)

    @property
    def has_message(self) -> bool:
        return bool(self._link.inbox)

    @property
    def is_ready(self) -> bool:
        """Whether `receive` would return or raise without waiting."""
        return self.has_message or self._link.said_bye

    def malformed(self, message: Message[Any]) -> PeerError:
        return PeerError(
            f"{self.name} sent {message.name!r} out of turn or in a wrong form. Check that all "
            "parties run the same version."
        )

    def require(self, condition: object, message: Message[Any]) -> None:
        """For what a message's type cannot say, such as that a number names an existing node."""
        if not condition:
            raise self.malformed(message)
