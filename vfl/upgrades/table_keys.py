"""A serving host's <hash>.key."""

from typing import Any


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has nothing that the next file could be held to."""
    if content["format"] == 1:
        return content | {"format": 2, "settings": None, "extent": None, "accepted": []}
    return content
