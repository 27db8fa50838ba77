"""The base of every mapping in a spec."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .loading.merging import over_default
from .loading.whole_numbers import with_integers

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Section(BaseModel):
    """Each field has a one-line description, which gives its unit."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    is_one_value: ClassVar[bool] = False  # if so, a later one replaces it, and the two never merge

    @model_validator(mode="before")
    @classmethod
    def _complete_sections(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: over_default(cls, name, value) for name, value in with_integers(given, cls).items()}
