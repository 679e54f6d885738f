"""What leaks, from the messages' declarations: for a report, and for the security page."""

from collections.abc import Collection, Iterable, Mapping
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


def message_table(uses: Mapping[str, Messages]) -> str:
    """In Markdown, with each message once. `uses` has the messages of each protocol."""
    users: dict[Message[Any], list[str]] = {}
    for name, messages in uses.items():
        for message in messages:
            users.setdefault(message, []).append(name)
    lines = [
        "| In | Message | From → to | Form | It holds | Its receiver learns |",
        "|---|---|---|---|---|---|",
    ]
    for message, names in users.items():
        cells = (
            "all" if len(names) == len(uses) else ", ".join(names),
            f"`{message.name}`",
            " → ".join(", ".join(roles) for roles in message.route),
            message.content.form,
            message.holds,
            message.reveals or "Nothing.",
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
