"""What leaks, from the messages' declarations, for a report."""

from collections.abc import Collection, Iterable
from typing import Any

from vfl.job.schema import Role
from vfl.role.messages import Message

Messages = Iterable[Message[Any]]


def learnt_by(role: Role, messages: Messages, seen: Collection[tuple[Role, str]]) -> list[str]:
    """What a party of this role has learnt. `seen` has each message's sender and name."""
    facts = (
        message.reveals
        for message in messages
        if role in message.route.receivers
        if any((sender, message.name) in seen for sender in message.route.senders)
    )
    return [fact for fact in dict.fromkeys(facts) if fact is not None]
