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

    def require_unused(self, names: list[str]) -> None:
        """Nothing that an earlier run left is ever overwritten, except by resuming that run."""
        if self.resume:
            return
        for folder in (self.out / name for name in names):
            if any((folder / name).exists() for name in ("model.json", "scores.csv", "screen.csv")):
                raise InputError(
                    f"{self.out} holds the results of an earlier run. Choose another --out."
                )
            if any(folder.glob("checkpoints/**/*.npz")):
                raise InputError(
                    f"{self.out} holds an unfinished run. Pass --resume, or choose another --out."
                )
