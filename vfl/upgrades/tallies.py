"""A service's lookups.json and lookups.<host>.json."""

from typing import Any

from vfl.storage import checksum


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no checksum, so any count that it could hold is taken as it is."""
    if content["format"] == 1 and "sha256" not in content and content["lookups"] >= 0:
        fields = content | {"format": 2}
        content = fields | {"sha256": checksum(fields)}
    return content


def binds_a_host_alone(content: dict[str, Any]) -> bool:
    """With format 1, even a host that ran alone kept its count beside its tables."""
    return bool(content["format"] == 1)
