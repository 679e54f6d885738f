"""What a party is asked to do with a job."""

from pathlib import Path

from pydantic import BaseModel

from vfl.errors import InputError
from vfl.report.scores import MOST_REASONS
from vfl.results import Command


def require_possible_reasons(count: object) -> None:
    if count not in range(MOST_REASONS + 1):
        raise InputError(f"{count!r} reasons cannot be given. Ask for 1 to {MOST_REASONS}.")


class Task(BaseModel, frozen=True):
    out: Path
    # The folder of the parts to predict with.
    model: Path | None = None
    # How many reasons a prediction gives for each row.
    reasons: int = 0
    # Whether to go on although a column is plainly not what the model was trained on.
    accept_changes: bool = False
    screen: bool = False
    resume: bool = False
    # The folder of a run that is resumed although it has finished. `out` is then a temporary one.
    finished: Path | None = None
    # The folder of the parts that training goes on from.
    earlier: Path | None = None

    @property
    def command(self) -> Command:
        if self.screen:
            return "screen"
        return "train" if self.model is None else "predict"

    @property
    def trains(self) -> bool:
        return self.command == "train"

    def folder_of(self, name: str) -> Path:
        """Where the party has its checkpoints, and its part if the run has finished."""
        return (self.finished or self.out) / name
