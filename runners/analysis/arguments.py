"""The arguments of the stages that set runs against each other."""

from dataclasses import dataclass
from typing import ClassVar, Generic

from ..pipeline.stage import Arguments, Input
from .question import Question


@dataclass(frozen=True)
class ScoredRun(Generic[Input]):
    test: Input
    scores: Input


@dataclass(frozen=True)
class JudgeQuestion(Arguments, Generic[Input]):
    function: ClassVar[str] = "dmreg.runners.analysis.stages:judge_question"

    question: Question
    score: str  # the kind's function
    runs: dict[str, ScoredRun[Input]]  # by the `source` of each repeat


@dataclass(frozen=True)
class ContrastArms(Arguments, Generic[Input]):
    function: ClassVar[str] = "dmreg.runners.analysis.stages:contrast_arms"

    contrasts: str | None  # the kind's function
    tests: dict[str, list[Input]]  # of each arm's repeats; the first arm is the baseline
