"""`dmreg plan`: check a spec's data files, and list its stages with their rough cost."""

from dataclasses import dataclass

from ... import specs
from ...store.home import Home
from ..execution.choosing import open_backend
from ..execution.resources import NoRoom
from ..execution.runs import prepare
from ..pipeline.plan import Plan
from ..pipeline.stage import Cost
from ..reporting.summary import plan_summary


@dataclass(frozen=True)
class PlannedStage:
    name: str
    key: str
    cached: bool
    cost: Cost


@dataclass(frozen=True)
class Forecast:
    runs: int
    stages: list[PlannedStage]
    refusal: str | None  # why `dmreg run` would not start it on this machine

    @property
    def cost(self) -> Cost:
        """Of the stages that are not cached, one after another."""
        costs = [stage.cost for stage in self.stages if not stage.cached]
        return Cost(
            seconds=sum(cost.seconds for cost in costs),
            memory=max((cost.memory for cost in costs), default=0),
            disk=sum(cost.disk for cost in costs),
        )


def plan(spec: specs.Spec, home: Home) -> Forecast:
    refusal = None
    with open_backend(home, quiet=True) as backend:
        planned = Plan(spec, home)
        try:
            prepare(planned, backend)
        except NoRoom as error:
            refusal = str(error)
        stages = planned.stages() | planned.graph.ancestry(plan_summary(planned).stages)
        listed = [PlannedStage(stage.name, key, backend.cache.has(key), stage.cost) for key, stage in stages.items()]
    return Forecast(len(planned.runs), listed, refusal)
