"""The arguments of the stages that show a whole answer."""

from dataclasses import dataclass
from typing import ClassVar, Generic

from ..pipeline.arguments import DrawFigures
from ..pipeline.stage import Arguments, Input


@dataclass(frozen=True)
class DrawOverview(Arguments, Generic[Input]):
    function: ClassVar[str] = "dmreg.runners.reporting.drawing:draw_overview"

    figures: str  # the kind's function
    conditions: list[DrawFigures[Input]]


@dataclass(frozen=True)
class Section(Generic[Input]):
    """The part of a report that shows one condition."""

    title: str  # the condition's label
    figures: Input
    contrasts: Input
