"""What the `params` of every family of models have in common."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from vfl.job.section import Section

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Proportion = Annotated[float, Field(gt=0, le=1)]


class Params(Section):
    # The keys that `vfl init` writes out.
    drafted: ClassVar[tuple[str, ...]]
    # What to do about a model that has learnt noise.
    restraint: ClassVar[str]
    # Keys that the first release lacks.
    later_keys: ClassVar[tuple[str, ...]] = ()

    if TYPE_CHECKING:

        @property
        def objective(self) -> str:
            """A name in `vfl.model.objectives`. A family has it as a key or as a constant."""

    @property
    @abstractmethod
    def rounds(self) -> int: ...

    def agreed(self) -> dict[str, Any]:
        """A later key counts only away from its default, so older checkpoints still agree."""
        changed = self.model_dump(exclude_defaults=True)
        values = self.model_dump().items()
        return {key: value for key, value in values if key in changed or key not in self.later_keys}

    def label_leak(self) -> str | None:
        """Why these values need `accept_label_leakage`, whatever the data."""
        return None

    def why_not_monotone(self) -> str | None:
        """Why these values allow no `monotone` constraints, and the cure."""
        return "only trees take constraints. Remove it, or use secureboost or vf2boost."
