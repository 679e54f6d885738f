"""The base of every part of a job."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from vfl.errors import suggest
from vfl.job.databases import cut_at_url


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        """A key without a value counts as not given."""
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields and cls.model_config["extra"] == "forbid":
                shown = cut_at_url(key) if isinstance(key, str) else key
                cure = suggest(str(key), cls.model_fields)
                raise ValueError(f"there is no key {shown!r}. {cure}")
        return {key: value for key, value in given.items() if value is not None}


def true_for_defaults(value: Any) -> Any:
    """Lets a section be switched on with `true`, and off with `false`."""
    return {"true": {}, "false": None}.get(str(value).lower(), value)
