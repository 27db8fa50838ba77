"""The checks that a run must pass to be promoted. Each judges the very model that would be registered."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ....registry.inventory import LostFiles
from ....registry.models import probe
from ....registry.tracking.reading import RunReader
from ....registry.tracking.records import RunRecord
from ... import interrupts
from ...analysis.answer import Answer
from ...analysis.checks import Check, Outcome
from ...reporting.answer_table import difference_text
from .logged import arm_of, criterion_of, judge_logged, kind_of
from .siblings import siblings_of

NOT_WORSE = "not worse"
SKILL_FINDINGS = {
    Outcome.HELD: "it beats a model that ignores its input",
    Outcome.FAILED: "it does not beat a model that ignores its input",
    Outcome.UNCHECKED: "with one test unit, or no truth, it cannot be set against a model that ignores its input",
}


def soundness(reader: RunReader, run: RunRecord) -> list[Check]:
    """Whether the model is whole."""
    finished = Check("finished", Outcome.of(run.is_finished), f"the run is {run.status}")
    if not finished.passed:
        return [finished]
    try:
        example = reader.files(run).example
        model = reader.model_folder(run)
    except LostFiles as error:
        return [finished, Check("reproduces", Outcome.UNCHECKED, str(error))]
    return [finished, probed(model, example)]


def merit(reader: RunReader, run: RunRecord, holder_id: str | None, alias: str) -> list[Check]:
    """Whether it is good enough. `holder_id` is the run behind `alias`, or None if no model holds that."""
    checks = [_skill(reader, run), *_thresholds(run)]
    if holder_id is None:
        return [*checks, Check(NOT_WORSE, Outcome.HELD, f"no model holds {alias}")]
    if holder_id == run.id:
        return [*checks, Check(NOT_WORSE, Outcome.HELD, f"this run holds {alias}")]
    return [*checks, *_missing_repeats(reader, run), _not_worse(reader, run, reader.get(holder_id), alias)]


def probed(model: Path, example: Path | None) -> Check:
    """Loads a model in a new process. A kind that logs no example has only that to pass."""
    command = [sys.executable, "-P", "-m", probe.__name__, *filter(None, [model, example])]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    interrupts.check()
    last_line = (done.stdout.strip() or done.stderr.strip() or "it crashed").splitlines()[-1]
    return Check("reproduces" if example else "loads", Outcome.of(done.returncode == 0), last_line)


def _judged(reader: RunReader, run: RunRecord, *baseline: RunRecord) -> Answer:
    """These very fits, so the luck of the seed does not count."""
    arms = [arm_of(one, [one], seeds_vary=False) for one in (*baseline, run)]
    return judge_logged(reader, run.title, arms, lead=run)


def _skill(reader: RunReader, run: RunRecord) -> Check:
    if not run.is_tested:
        finding = "a study's trial is not scored on test data; promote the study's best run"
        return Check("skill", Outcome.UNCHECKED, finding)
    skill = _judged(reader, run).conditions[0].arms[0].skill
    return Check("skill", skill, SKILL_FINDINGS[skill])


def _thresholds(run: RunRecord) -> Iterator[Check]:
    for metric, limit in run.labels.judging.thresholds.items():
        criterion = kind_of(run).criterion(metric)
        value = run.metrics.get(metric)
        demand = f"must be at {'least' if criterion.direction == 'maximize' else 'most'} {limit:g}"
        if value is None:
            yield Check("threshold", Outcome.UNCHECKED, f"{metric} is not measured, and {demand}")
        else:
            outcome = Outcome.of(criterion.gain(value - limit) >= 0)
            yield Check("threshold", outcome, f"{metric} is {value:.4g}, and {demand}")


def _missing_repeats(reader: RunReader, run: RunRecord) -> Iterator[Check]:
    if missing := siblings_of(reader, run).missing:
        absences = ", ".join(f"{repeat.name} {repeat.absence}" for repeat in missing)
        yield Check("repeats", Outcome.UNCHECKED, f"{absences}, so its arm has no verdict")


def _not_worse(reader: RunReader, run: RunRecord, holder: RunRecord | None, alias: str) -> Check:
    def unchecked(reason: str) -> Check:
        return Check(NOT_WORSE, Outcome.UNCHECKED, f"it cannot be compared with {alias}. {reason}")

    if holder is None:
        return unchecked("The run behind that was deleted.")
    if holder.labels.kind != run.labels.kind or not (holder.is_tested and run.is_tested):
        return unchecked("They are of different kinds, or one was not tested.")
    try:
        (comparison,) = _judged(reader, run, holder).comparisons
    except LostFiles as error:
        return unchecked(str(error))
    if comparison.difference is None:
        return unchecked(comparison.note or "")
    criterion = criterion_of(run)
    return Check(
        NOT_WORSE,
        Outcome.of(criterion.gain(comparison.difference) >= -criterion.margin),
        f"Δ{criterion.metric} against {alias} is {difference_text(comparison)}; "
        f"{criterion.better} is better, and the margin is {criterion.margin:g}",
    )
