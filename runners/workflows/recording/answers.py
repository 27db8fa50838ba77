"""Records an answer once, with its report, its spec and the runs that it rests on."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from ....registry.tracking import answers
from ....registry.tracking.answers import AnswerFiles, AnswerLabels, AnswerRun
from ....registry.tracking.reading import runs_by_id
from ....registry.tracking.store import TrackingStore
from ....store.files import digest, replacing
from ...analysis.answer import Answer, Comparison, ConditionAnswer
from ...reporting.conclusion import conclusion
from ...reporting.markdown import answer_markdown, as_text
from ..result import page_path


def record_answer(
    store: TrackingStore,
    answer: Answer,
    answer_id: str,
    runs: list[AnswerRun],
    write_files: Callable[[AnswerFiles], None],
) -> None:
    """Makes it its experiment's latest, and leaves its page in the home.

    `write_files` is called only where MLflow lacks the answer or some of its files, or where its runs are others now.
    """
    run_ids = [run.run_id for run in runs if run.run_id]
    labels = _labels(answer, answer_id, runs)
    page = page_path(store.home, answer.question.name, answer_id)
    name = answer.question.name
    with store.explained(), store.home.lock(f"answers-{digest(name)}"), tempfile.TemporaryDirectory() as temporary:
        experiment_id = store.experiment_id(name)
        known = answers.list_answers(store, name)
        record = next((one for one in known if one.id == answer_id), None)
        if record is None or record.runs_hash != digest(run_ids) or not answers.has_all_files(store, record):
            files = AnswerFiles(Path(temporary))
            write_files(files)
            record = answers.save_answer(store, files, labels, digest(run_ids))
            keep_page(files, page)
            known = answers.list_answers(store, name)  # a colleague may have recorded one during the upload
        elif not page.exists():
            keep_page(answers.download_answer(store, record, Path(temporary)), page)
        answers.make_latest(store, record, labels, runs_by_id(store, experiment_id, run_ids), known)


def keep_page(files: AnswerFiles, page: Path) -> None:
    """A copy with a readable name, which the user may move or send."""
    with replacing(page) as draft:
        shutil.copyfile(files.page, draft)


def _labels(answer: Answer, answer_id: str, runs: list[AnswerRun]) -> AnswerLabels:
    by_run = [
        "" if answer.only_measures else _verdict_text(condition, arm.name)
        for condition in answer.conditions
        for arm in condition.arms
        for _ in range(arm.repeats)
    ]
    verdicts = {run.run_id: verdict for run, verdict in zip(runs, by_run, strict=True) if run.run_id}
    summary = " ".join(conclusion(answer) or answer.notes)
    headline = as_text(f"Answer {answer_id[:8]}: {summary}")
    return AnswerLabels(summary, answer_markdown(answer, answer_id), headline, verdicts)


def _verdict_text(condition: ConditionAnswer, arm: str) -> str:
    def text(comparison: Comparison) -> str:
        verdict = comparison.verdict or "none"
        return verdict if comparison.baseline == condition.arms[0].name else f"{verdict} against {comparison.baseline}"

    if judged := condition.comparisons_of(arm):
        return "; ".join(map(text, judged))
    return "baseline" if condition.comparisons else ""
