"""model.json: one party's part of a model."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, SerializeAsAny, ValidationError

from vfl.data.rows import Kind, Rows
from vfl.data.target import Target
from vfl.drift.baseline import Baseline
from vfl.drift.profiles import FileProfile, Profile
from vfl.drift.review import Review, refuse
from vfl.drift.verdicts import Verdict, judge_file, judge_rows
from vfl.errors import InputError
from vfl.events import Log
from vfl.objectives import OBJECTIVES
from vfl.storage import checksum, write_json
from vfl.upgrades.models import upgrade

FORMAT = 3
M = TypeVar("M", bound="Model")


class Stored(BaseModel):
    """A part of a model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def fingerprint(self) -> str:
        """The same for the same content, also once it has been stored."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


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


# It takes the protocol, its variant, and whether the part is the guest's.
ModelType: TypeAlias = Callable[[str, str | None, bool], type[Model]]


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
    # Without one, no drift can be noticed.
    profile: Profile | None = None
    file_profile: FileProfile | None = None
    guest_only: GuestOnly | None = None
    monotone: dict[str, int] = {}
    # At a host, those that matched in training. The default of `max_lookups` follows it.
    customers: int | None = None

    def alone(self) -> "ModelPart":
        """The guest's own model, as if it had been trained without hosts."""
        assert self.guest_only is not None
        own = {"parties": self.parties[:1], "guest_only": None}
        return self.model_copy(update=own | dict(self.guest_only))

    def model_as(self, kind: type[M]) -> M:
        assert isinstance(self.model, kind)
        return self.model

    def baseline(self) -> Baseline:
        used = self.model.used_columns()
        return Baseline(self.columns, used, self.target, self.profile, self.file_profile)

    def review(self, rows: Rows, file: Rows, log: Log, accept_changes: bool) -> Review:
        """Holds the rows to score, which are some of a file's, against those of training."""
        verdict = judge_rows(baseline := self.baseline(), rows, file)
        return self._review(baseline, verdict, log, accept_changes)

    def review_file(self, file: Rows, log: Log, accept_changes: bool) -> Review:
        """At a host, which does not know which of its rows are scored."""
        verdict = judge_file(baseline := self.baseline(), file)
        return self._review(baseline, verdict, log, accept_changes)

    def _review(
        self, baseline: Baseline, verdict: Verdict, log: Log, accept_changes: bool
    ) -> Review:
        if not accept_changes:
            refuse(f"The data of {self.party}", verdict.faults)
        return Review(self.party, log, baseline, verdict)

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT, **self.model_dump()}
        write_json(folder / self.party / "model.json", content | {"sha256": checksum(content)})


def find_part(folder: Path, party: str) -> Path:
    for path in (folder / party / "model.json", folder / "model.json"):
        if path.is_file():
            return path
    raise InputError(f"{folder} has no {party}/model.json. Name the folder that training wrote.")


def read_part(folder: Path, party: str, model_type: ModelType) -> ModelPart:
    """`folder` is a run's, or the party's own within it."""
    path = find_part(folder, party)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise _damaged(str(path)) from None
    part = parse_part(content, str(path), model_type)
    if part.party != party:
        raise InputError(
            f"{path} is the model of {part.party}, not of {party}. Use this party's own."
        )
    return part


def _damaged(source: str) -> InputError:
    return InputError(f"{source} is damaged or was edited. Restore it from a copy, or train again.")


def parse_part(content: Any, source: str, model_type: ModelType) -> ModelPart:
    """`source` is what an error calls the content."""
    try:
        if content["format"] not in range(1, FORMAT + 1):
            raise InputError(f"{source} has format {content['format']!r}. Upgrade vfl to read it.")
        fields = dict(upgrade(content))
        if fields.pop("sha256", None) != checksum(fields):
            raise _damaged(source)
        kind = model_type(fields["protocol"], fields.get("variant"), fields["target"] is not None)
        fields["model"] = kind.model_validate(fields["model"])
        if own := fields.get("guest_only"):
            fields["guest_only"] = own | {"model": kind.model_validate(own["model"])}
        part = ModelPart.model_validate(fields)
    except (ValidationError, KeyError, AttributeError, TypeError):
        raise _damaged(source) from None
    if part.target is not None and part.target.objective not in OBJECTIVES:
        raise InputError(f"{source} has an objective that this version lacks. Upgrade vfl.")
    wholes = [part] if part.guest_only is None else [part, part.alone()]
    if not all(each.model.fits(each) for each in wholes):
        raise _damaged(source)
    return part
