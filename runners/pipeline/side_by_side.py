"""Sets logged runs side by side, with the pipeline's own comparison, figures and report."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ...registry.runs import FAMILY_TAG
from ...specs.errors import InputError
from ...store.files import digest, write_atomically
from .context import Context
from .logged import LoggedRun, open_archive
from .plan import TEMPLATE, comparison_params, numbered, report_params

NO_CONTEXT = Context(lambda step, metrics: None, Path(), "cpu")


@dataclass(frozen=True)
class SideBySide:
    runs: list[dict[str, Any]]  # each one's ID, name and own metrics
    differences: dict[str, list[str | None]]  # each run's value of each field that differs
    answer: dict[str, Any] | None  # as a comparison stage gives it; None unless all were scored on test data
    report: Path | None

    def as_json(self) -> dict[str, Any]:
        comparisons = self.answer["comparisons"] if self.answer else []
        return {"runs": self.runs, "differences": self.differences, "comparisons": comparisons, "report": self.report}


def compare(references: Sequence[str], home: str | PathLike[str] | None = None) -> SideBySide:
    """The first run is the baseline. Each is judged together with its sibling repeats."""
    with open_archive(home) as archive:
        runs = [archive.find(reference).require_finished() for reference in references]
        if len({run.id for run in runs}) < max(2, len(runs)):
            raise InputError("Name two or more different runs.")
        if len(kinds := {run.kind_name for run in runs}) > 1:
            raise InputError(f"Runs of different kinds cannot be compared: {', '.join(sorted(kinds))}.")
        params = [run.run.data.params for run in runs]
        values = {name: [one.get(name) for one in params] for name in sorted({name for one in params for name in one})}
        differences = {name: found for name, found in values.items() if len(set(found)) > 1}
        listed = [{"run_id": run.id, "name": run.run.info.run_name, "metrics": run.run.data.metrics} for run in runs]
        if not all(run.is_tested for run in runs):
            return SideBySide(listed, differences, None, None)
        report = archive.tracking.home.root / "reports" / f"compare-{digest([run.id for run in runs])[:8]}.html"
        notes = [f"{name}: {' | '.join(map(str, found))}" for name, found in differences.items()]
        return SideBySide(listed, differences, _report(runs, notes, report), report)


def paired_repeats(runs: Sequence[LoggedRun]) -> dict[str, list[LoggedRun]]:
    """Equally many repeats of each run, itself among them, with shared seeds first."""
    families = [run.run.data.tags[FAMILY_TAG] for run in runs]
    if len(set(families)) < len(runs):
        # Two repeats of one arm would share all their siblings.
        return {run.name: [run] for run in runs}
    by_seed = [{sibling.run.data.params["seed"]: sibling for sibling in run.with_siblings()} for run in runs]
    shared, count = set.intersection(*map(set, by_seed)), min(map(len, by_seed))
    own = {run.run.data.params["seed"] for run in runs}
    return {
        run.name: [
            siblings[seed]
            for seed in sorted(siblings, key=lambda seed: (seed not in own, seed not in shared, int(seed)))[:count]
        ]
        for run, siblings in zip(runs, by_seed, strict=True)
    }


def judge(arms: Mapping[str, list[LoggedRun]], judging: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """Runs the comparison stage into `out`. The first arm is the baseline."""
    from .compare import compare as compare_stage

    described = [
        {
            "name": name,
            "repeats": len(repeats),
            "stochastic": repeats[0].run.data.tags["dmreg.stochastic"] == "True",
            "test_data": repeats[0].run.data.tags["dmreg.test_data"],
        }
        for name, repeats in arms.items()
    ]
    first = next(iter(arms))
    params = comparison_params(arms[first][0].kind, judging["metric"], judging["margin"], described, first, {})
    compare_stage(params, _folders(arms), out, NO_CONTEXT)
    return json.loads((out / "answer.json").read_bytes())


def _folders(arms: Mapping[str, list[LoggedRun]]) -> dict[str, Path]:
    return numbered({name: [run.folder for run in repeats] for name, repeats in arms.items()})


def _report(runs: Sequence[LoggedRun], notes: list[str], path: Path) -> dict[str, Any]:
    from .drawing import draw
    from .report import write

    arms, kind = paired_repeats(runs), runs[0].kind
    comparison, figures, page = (Path(tempfile.mkdtemp(dir=runs[0].archive.folder)) for _ in range(3))
    answer = judge(arms, runs[0].judging, comparison)
    params = {"figures": kind.figures, "arms": [[run.name, 1] for run in runs], "title": ""}
    draw(params, _folders({run.name: [run] for run in runs}) | {"comparison": comparison}, figures, NO_CONTEXT)
    inputs = {"comparison 0": comparison, "figures 0": figures, "template": TEMPLATE}
    write(report_params(kind, "Runs side by side", "", [""], notes), inputs, page, NO_CONTEXT)
    write_atomically(path, (page / "report.html").read_bytes())
    return answer
