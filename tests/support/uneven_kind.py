"""The toy kind, with seeds that go wrong and fits that need much memory."""

from dataclasses import replace
from typing import ClassVar

import toy_kind
from pydantic import Field

from dmreg.runners.pipeline.stage import Cost


class UnevenSpec(toy_kind.ToySpec):
    implementation: ClassVar[str] = "uneven_kind:KIND"
    by_seed: dict[str, float] = Field(default={})  # the shrink of some seeds
    memory: float = 0


def plan(spec, seed):
    stages = toy_kind.plan(spec.model_copy(update={"shrink": spec.by_seed.get(str(seed), spec.shrink)}), seed)
    return replace(
        stages, validation=replace(stages.validation, params={"needs": spec.memory}, cost=Cost(memory=spec.memory))
    )


KIND = replace(toy_kind.KIND, plan=plan)
