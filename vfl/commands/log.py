"""The log of a long-running command: lines of text with their time, or lines of JSON."""

import json
from datetime import datetime, timezone
from enum import Enum
from typing import Any, Literal, TypeAlias

Level: TypeAlias = Literal["info", "warning", "error"]


class Format(str, Enum):
    text = "text"
    json = "json"


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _well_formed(value: Any) -> Any:
    """Strict readers of JSON refuse a lone surrogate, which is how Python holds a stray byte."""
    if isinstance(value, dict):
        return {_well_formed(key): _well_formed(each) for key, each in value.items()}
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def as_json(level: Level, message: str, fields: dict[str, Any]) -> str:
    """It is all printable ASCII. Fields that are None are left out."""
    given = {key: each for key, each in fields.items() if each is not None}
    return json.dumps(_well_formed({"time": now(), "level": level, "message": message} | given))


def timed(text: str) -> str:
    """Further lines are indented, so that a name with a line feed cannot pass for an entry."""
    time = now()
    return f"{time} " + f"\n{time}   ".join(text.splitlines())
