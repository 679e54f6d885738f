"""model.json: one party's part of a model.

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

from vfl.data.rows import Kind, Rows
from vfl.data.target import Target
from vfl.drift.profiles import Profile
from vfl.drift.review import Review
from vfl.errors import InputError
from vfl.events import Log
from vfl.objectives import OBJECTIVES
from vfl.storage import write_json
from vfl_datasets.scale import Scale

FORMAT = 2


class Stored(BaseModel):
    """A part of a model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Model(Stored):
    """What a family of protocols keeps at one party. Each family has a subclass for each role."""

    @abstractmethod
    def fits(self, part: "ModelPart") -> bool:
        """Whether it uses only the columns, parties and classes that the rest of its part has."""

    @abstractmethod
    def used_columns(self) -> set[str]:
        """Those of this party's columns that the scores depend on."""

    def why_no_reasons(self) -> str | None:
        return None


class GuestOnly(BaseModel, frozen=True):
    """The same kind of model on the guest's columns alone, from all of its training rows."""

    model: SerializeAsAny[Model]
    profile: Profile


class ModelPart(BaseModel, frozen=True):
    # Random, and the same in all parts that were trained together.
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

    def alone(self) -> "ModelPart":
        """The guest's own model, as if it had been trained without hosts."""
        assert self.guest_only is not None
        own = {"parties": self.parties[:1], "guest_only": None}
        return self.model_copy(update=own | dict(self.guest_only))

    def review(self, rows: Rows, log: Log) -> Review:
        """Holds rows to score against those of training."""
        return Review(self.party, log, self.profile, self.model.used_columns(), rows)

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT, **self.model_dump()}
        write_json(folder / self.party / "model.json", content | {"sha256": _checksum(content)})


def _checksum(content: dict[str, Any]) -> str:
    if content["format"] == 1:
        content = {key: value for key, value in content.items() if key != "format"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def find_part(folder: Path, party: str) -> Path:
    for path in (folder / party / "model.json", folder / "model.json"):
        if path.is_file():
            return path
    raise InputError(f"{folder} has no {party}/model.json. Name the folder that training wrote.")


def read_part(
    folder: Path, party: str, model_type: Callable[[str, bool], type[Model]]
) -> ModelPart:
    """`folder` is a run's, or the party's own within it.

    `model_type` takes the part's protocol, and whether the part is the guest's.
    """
    path = find_part(folder, party)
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
        part = ModelPart.model_validate(content)
    except (ValidationError, KeyError, TypeError):
        raise damaged from None
    if version == 1:
        # It did not keep a column's unit.
        numbers = [name for name, kind in part.columns.items() if kind == "number"]
        part.columns.update(dict.fromkeys(numbers, Scale(unit=None)))
    if part.target is not None and part.target.objective not in OBJECTIVES:
        raise InputError(f"{path} has an objective that this version lacks. Upgrade vfl.")
    wholes = [part] if part.guest_only is None else [part, part.alone()]
    if not all(each.model.fits(each) for each in wholes):
        raise damaged
    if part.party != party:
        raise InputError(
            f"{path} is the model of {part.party}, not of {party}. Use this party's own."
        )
    return part
