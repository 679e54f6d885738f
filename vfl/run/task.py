"""What a party is asked to do with a job."""

from pathlib import Path

from pydantic import BaseModel

from vfl.errors import InputError


class Task(BaseModel, frozen=True):
    out: Path
    # The folder of the shares to predict with, or None to train.
    model: Path | None = None
    resume: bool = False

    def require_unused(self, names: list[str]) -> None:
        """Nothing that an earlier run left is ever overwritten, except by resuming that run."""
        if self.resume:
            return
        for folder in (self.out / name for name in names):
            if (folder / "model.json").exists() or (folder / "scores.csv").exists():
                raise InputError(
                    f"{self.out} holds the results of an earlier run. Choose another --out."
                )
            if any(folder.glob("checkpoints/*.npz")):
                raise InputError(
                    f"{self.out} holds an unfinished run. Pass --resume, or choose another --out."
                )
