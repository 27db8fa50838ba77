"""The `search` section, which `dmreg study` reads and `dmreg run` ignores."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from .loading.merging import Holds
from .section import Section, Seed


class Dimension(Section):
    choices: list[Any] | None = Field(default=None, min_length=1, max_length=1000, description="Values of any type.")
    low: int | float | None = Field(default=None, description="The least value of a range.")
    high: int | float | None = Field(default=None, description="The greatest.")
    log: bool = Field(default=False, description="Whether the range is searched in the logarithm.")
    step: int | float | None = Field(default=None, description="The spacing of the range's values.")

    @model_validator(mode="after")
    def _is_one_thing(self) -> "Dimension":
        if self.choices is not None:
            if self.log or (self.low, self.high, self.step) != (None, None, None):
                raise ValueError("has choices, so it cannot have a range too")
            if any(choice in self.choices[:place] for place, choice in enumerate(self.choices)):
                raise ValueError("lists a choice twice")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("needs choices, or a low that is below its high")
        elif self.log and (self.low <= 0 or self.step is not None):
            raise ValueError("is a log range, so it must be positive and have no step")
        elif self.step is not None and not 0 < self.step <= self.high - self.low:
            raise ValueError("needs a step that is positive and fits in its range")
        return self

    @property
    def probes(self) -> list[Any]:
        """Values that show whether the field can be searched so."""
        if self.choices is not None or self.low is None:
            return self.choices or []
        step = self.step or (1 if isinstance(self.low, int) and isinstance(self.high, int) else None)
        return [self.low, self.high, *([self.low + step] if step else [])]


def flattened(space: Any) -> Any:
    """The reader nests `image.size: {…}` under `image`. A null drops an inherited field."""
    if not isinstance(space, dict):
        return space
    flat = {}
    for key, value in space.items():
        if (
            isinstance(value, dict)
            and value
            and all(inner is None or isinstance(inner, dict) for inner in value.values())
        ):
            flat |= {f"{key}.{rest}": dimension for rest, dimension in flattened(value).items()}
        elif value is not None:
            flat[key] = value
    return flat


class Search(Section):
    trials: int = Field(default=20, ge=1, le=10_000, description="Trials in all, those of earlier commands included.")
    space: Annotated[dict[str, Dimension], BeforeValidator(flattened), Holds.DIMENSIONS] = Field(
        default={},
        description="Each searched field, with `choices`, or with `low`, `high` and perhaps `log` or `step`.",
    )
    objective: Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = Field(
        default=[], description="Validation metrics or counted costs; by default the kind's first validation metric."
    )
    batch: int = Field(
        default=4, ge=1, le=1000, description="Trials proposed together, which workers run side by side."
    )
    prune: bool = Field(default=False, description="Whether a trial stops early if it is far behind an earlier one.")
    seed: Seed = Field(default=0, description="Of the sampler.")
