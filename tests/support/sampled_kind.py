"""The toy kind with three samples: its blocks, whole boxes, and a catalogue that only some models make."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import toy_kind

from dmreg.runners.pipeline.evaluation import Evaluation
from dmreg.runners.pipeline.kind import Metric

BLOCKS, BOXES, CATALOGUE = range(3)


class SampledSpec(toy_kind.ToySpec):
    implementation: ClassVar[str] = "sampled_kind:KIND"
    boxes: int = 4
    finds: float = 0  # the share of the objects that its catalogue holds; 0 makes none
    large: bool = True  # whether some are large enough to give a mass_scatter


def joined(samples):
    """From the units and the errors of each sample, by its number."""
    parts = [(np.full(len(unit), number), unit, error) for number, (unit, error) in samples.items()]
    return dict(zip(("sample", "unit", "error"), map(np.concatenate, zip(*parts, strict=True)), strict=True))


def evaluate(params, inputs, out, context):
    (toy := out / "toy").mkdir()
    toy_kind.evaluate(params, inputs, toy, context)
    (toy / "example").rename(out / "example")
    blocks = Evaluation.load(toy)
    x, y = np.load(inputs["data"] / "xy.npy")

    def of_boxes(rows):
        sums = [abs(part).sum() / 20 for part in np.array_split(rows["error"], params["boxes"])]
        return {BLOCKS: (rows["unit"], rows["error"]), BOXES: (np.arange(params["boxes"]), np.array(sums))}

    model = of_boxes(blocks.rows)
    if params["finds"]:
        is_found = np.random.default_rng(0).random(len(x)) < params["finds"]
        model[CATALOGUE] = (np.arange(len(x)) // 15, np.where(is_found, y * (1 if params["large"] else 1e-3), np.nan))
    replace(blocks, rows=joined(model), baseline=joined(of_boxes(blocks.baseline))).save(out)


def score(rows):
    (sample,) = set(rows["sample"].tolist()) if "sample" in rows else [BLOCKS]
    error = rows["error"]
    if sample == BLOCKS:
        return {"mse": np.mean(error**2), "r2": 1 - np.mean(error**2) / 4.25}
    if sample == BOXES:
        return {"box_chi2": np.mean(error**2)}
    found = {"completeness": np.isfinite(error).mean(), "purity": 1 - np.mean(error < -4)}
    large = error[error > 1]
    return found | ({"mass_scatter": large.std() / 20} if len(large) else {})


def plan(spec, seed):
    stages = toy_kind.plan(spec, seed)
    params = {"boxes": spec.boxes, "finds": spec.finds, "large": spec.large}
    validation, test = (
        replace(stage, function="sampled_kind:evaluate", params=params) for stage in (stages.validation, stages.test)
    )
    lacks = () if spec.finds else ("completeness", "purity", "mass_scatter")
    return replace(stages, validation=validation, test=test, lacks=lacks)


METRICS = {
    "mse": Metric("minimize", 0.05),
    "r2": Metric("maximize", 0.02),
    "box_chi2": Metric("minimize", 0.5, judged=True),
    "completeness": Metric("maximize", 0.01, judged=True),
    "purity": Metric("maximize", 0.01, judged=True),
    "mass_scatter": Metric("minimize", 0.005, judged=True),
}
KIND = replace(toy_kind.KIND, plan=plan, metrics=METRICS, score="sampled_kind:score", no_skill_name="the prior")
