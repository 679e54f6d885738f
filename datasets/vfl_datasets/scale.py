"""What the numbers of a column stand for."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Warn: TypeAlias = Callable[[str], None]
# The day from which spreadsheets count, so that a date and its serial number are the same value.
EPOCH = datetime(1899, 12, 30)


def serial(moment: datetime) -> float:
    return (moment - EPOCH) / timedelta(days=1)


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
    # The decimal mark, if training showed one.
    decimal: str | None = None
    # Whether 1.2M is a million without a currency too, and whether a bare 7 is 7%.
    has_multiples: bool = False
    is_percent: bool = False
    # The latest year that two digits stand for, if the job gave their century.
    last_year: int | None = None
    # The serial numbers of the days that stand for no date.
    placeholders: tuple[int, ...] | None = None
    # Whether training had no value in it, so that a later file may lack it.
    was_empty: bool = False
    # Then 9999-12-31 is a date, the K of 850K is a unit, and a doubtful cell only gets a warning.
    at_face_value: bool = True


class Measured(NamedTuple):
    # NaN where a value is missing.
    values: Floats
    scale: Scale
