"""A service's lookups.json and lookups.<host>.json."""

from typing import Any

from vfl.storage import checksum


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no checksum, so any count that it could hold is taken as it is."""
    if content["format"] == 1 and "sha256" not in content and content["lookups"] >= 0:
        fields = content | {"format": 2}
        content = fields | {"sha256": checksum(fields)}
    return content
