"""model.json: one party's share of a model."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from vfl.errors import InputError
from vfl.party.target import Target
from vfl.storage import write_json

FORMAT = 1


class Share(BaseModel):
    # Random, and the same in all shares that were trained together.
    run: str
    protocol: str
    party: str
    # The guest, then the hosts.
    parties: list[str]
    columns: dict[str, str]
    target: Target | None
    importance: dict[str, float]
    model: dict[str, Any]

    def write(self, folder: Path) -> None:
        content = self.model_dump()
        write_json(
            folder / self.party / "model.json",
            {"format": FORMAT, **content, "sha256": _checksum(content)},
        )


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_share(folder: Path, party: str) -> Share:
    """`folder` is a run's, or the party's own within it."""
    path = next(
        (path for path in (folder / party / "model.json", folder / "model.json") if path.is_file()),
        None,
    )
    if path is None:
        raise InputError(
            f"{folder} has no {party}/model.json. Name the folder that training wrote."
        )
    damaged = InputError(
        f"{path} is damaged or was edited. Restore it from a copy, or train again."
    )
    try:
        content = json.loads(path.read_bytes())
        version, checksum = content.pop("format"), content.pop("sha256", None)
    except (ValueError, KeyError, AttributeError, TypeError, RecursionError):
        raise damaged from None
    if version != FORMAT:
        raise InputError(f"{path} has format {version!r}. Upgrade vfl to read it.")
    try:
        share = Share.model_validate(content)
    except ValidationError:
        raise damaged from None
    if checksum != _checksum(content):
        raise damaged
    if share.party != party:
        raise InputError(
            f"{path} is the share of {share.party}, not of {party}. Use this party's own."
        )
    return share
