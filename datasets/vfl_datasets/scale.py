"""What the numbers of a column stand for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Warn: TypeAlias = Callable[[str], None]


@dataclass(frozen=True)
class Scale:
    """What training settles about a column of numbers, and every later file is held to."""

    # A date counts days as a spreadsheet does. A time of day or a duration is a part of a day.
    kind: Literal["number", "date", "time"] = "number"
    # A currency, a unit or the percent sign. None if the model has no record of it.
    unit: str | None = ""
    # Settles day against month.
    date_format: str | None = None
    float32: bool = False


class Measured(NamedTuple):
    # NaN where a value is missing.
    values: Floats
    scale: Scale
