"""model.json."""

from typing import Any

from vfl.storage import checksum


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """What format 1 lacks, such as covers and the profile, is optional in format 2."""
    if content["format"] == 1:
        # Its checksum leaves the format out. A wrong one stays wrong.
        fields = {key: value for key, value in content.items() if key not in ("format", "sha256")}
        if content.get("sha256") == checksum(fields):
            unknown_unit = {"kind": "number", "unit": None, "date_format": None, "float32": False}
            fields["columns"] = {
                name: unknown_unit if kind == "number" else kind
                for name, kind in fields["columns"].items()
            }
            content = fields | {"format": 2}
            content["sha256"] = checksum(content)
    if content["format"] == 2:
        fields = {key: value for key, value in content.items() if key != "sha256"}
        if content.get("sha256") == checksum(fields):
            content = fields | {"format": 3}
            content["sha256"] = checksum(content)
    return content
