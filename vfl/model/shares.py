"""model.json: one party's share of a model.

Format 2 adds to format 1 each tree node's cover, the protocol's variant, the profile, the
constraints, the offset, a linear model's classes and the guest's own model. Its checksum
takes in the format.
"""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, SerializeAsAny, ValidationError

from vfl.data.clues import Clue
from vfl.data.profiles import Profile
from vfl.data.rows import Kind
from vfl.data.target import Target
from vfl.errors import InputError
from vfl.model.objectives import OBJECTIVES
from vfl.storage import write_json
from vfl_datasets.scale import Scale

FORMAT = 2


class Stored(BaseModel):
    """A part of a model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Model(Stored):
    """What a family of protocols keeps at one party. Each family has a subclass for each role."""

    @abstractmethod
    def fits(self, share: "Share") -> bool:
        """Whether it uses only the columns, parties and classes that the rest of its share has."""

    @abstractmethod
    def clues(self) -> dict[str, Clue]:
        """One for each of this party's columns that the scores depend on."""

    def why_no_reasons(self) -> str | None:
        return None


class GuestOnly(BaseModel, frozen=True):
    """The same kind of model on the guest's columns alone, from all of its training rows."""

    model: SerializeAsAny[Model]
    profile: Profile


class Share(BaseModel, frozen=True):
    # Random, and the same in all shares that were trained together.
    run: str
    protocol: str
    variant: str | None = None
    party: str
    # The guest, then the hosts.
    parties: list[str]
    columns: dict[str, Kind]
    # The guest's alone.
    target: Target | None
    importance: dict[str, float]
    model: SerializeAsAny[Model]
    profile: Profile | None = None
    guest_only: GuestOnly | None = None
    monotone: dict[str, int] = {}

    def alone(self) -> "Share":
        """The guest's own model, as if it had been trained without hosts."""
        assert self.guest_only is not None
        own = {"parties": self.parties[:1], "guest_only": None}
        return self.model_copy(update=own | dict(self.guest_only))

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT, **self.model_dump()}
        write_json(folder / self.party / "model.json", content | {"sha256": _checksum(content)})


def _checksum(content: dict[str, Any]) -> str:
    if content["format"] == 1:
        content = {key: value for key, value in content.items() if key != "format"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def find_share(folder: Path, party: str) -> Path:
    for path in (folder / party / "model.json", folder / "model.json"):
        if path.is_file():
            return path
    raise InputError(f"{folder} has no {party}/model.json. Name the folder that training wrote.")


def read_share(folder: Path, party: str, model_type: Callable[[str, bool], type[Model]]) -> Share:
    """`folder` is a run's, or the party's own within it.

    `model_type` takes the share's protocol, and whether the share is the guest's.
    """
    path = find_share(folder, party)
    damaged = InputError(
        f"{path} is damaged or was edited. Restore it from a copy, or train again."
    )
    try:
        content = json.loads(path.read_bytes())
        version, checksum = content["format"], content.pop("sha256", None)
    except (ValueError, KeyError, AttributeError, TypeError, RecursionError):
        raise damaged from None
    if version not in range(1, FORMAT + 1):
        raise InputError(f"{path} has format {version!r}. Upgrade vfl to read it.")
    if checksum != _checksum(content):
        raise damaged
    try:
        kind = model_type(content["protocol"], content["target"] is not None)
        for holder in filter(None, [content, content.get("guest_only")]):
            holder["model"] = kind.model_validate(holder["model"])
        share = Share.model_validate(content)
    except (ValidationError, KeyError, TypeError):
        raise damaged from None
    if version == 1:
        # It did not keep a column's unit.
        numbers = [name for name, kind in share.columns.items() if kind == "number"]
        share.columns.update(dict.fromkeys(numbers, Scale(unit=None)))
    if share.target is not None and share.target.objective not in OBJECTIVES:
        raise InputError(f"{path} has an objective that this version lacks. Upgrade vfl.")
    wholes = [share] if share.guest_only is None else [share, share.alone()]
    if not all(each.model.fits(each) for each in wholes):
        raise damaged
    if share.party != party:
        raise InputError(
            f"{path} is the share of {share.party}, not of {party}. Use this party's own."
        )
    return share
