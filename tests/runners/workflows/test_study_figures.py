from itertools import combinations

import pytest

from dmreg.runners.reporting.charts import style
from dmreg.runners.reporting.study_figures import StudyView, study_caption, study_figures
from dmreg.runners.reporting.study_trials import Standing, Trial
from dmreg.specs.search import Dimension

CHOICES = [{"type": "levenberg_marquardt", "steps": 10}, {"type": "adam"}, {"type": "lbfgs", "note": "$_{$"}]
SPACE = {
    "training.learning_rate": Dimension(low=0.5, high=2, log=True),
    "a_section_with_a_long_name.and_a_field_with_a_long_name": Dimension(low=1, high=3),
    "optimiser": Dimension(choices=CHOICES),
}
ROWS = [
    (Standing.FINISHED, 0.5, 1, [0.9, 30]),
    (Standing.PRUNED, 0.7, 2, []),
    (Standing.BEST, 1.1, 3, [0.003, 20]),
    (Standing.FAILED, 1.5, 2, []),
    (Standing.PARETO, 2.0, 2, [0.4, 10]),
]


@pytest.fixture(scope="module")
def figures():
    trials = [
        Trial(number, standing, dict(zip(SPACE, [rate, count, CHOICES[number % 3]], strict=True)), values, None)
        for number, (standing, rate, count, values) in enumerate(ROWS)
    ]
    view = StudyView(trials, SPACE, {"validation_mse": "minimize", "terms": "minimize"}, dict.fromkeys(SPACE, 1 / 3))
    with style():
        drawn = dict(study_figures(view))
        for figure in drawn.values():
            figure.draw_without_rendering()
    return drawn


def test_each_trial_is_at_its_value_and_a_pruned_one_is_outside_the_axes(figures):
    axes = figures["objective_by_training-learning_rate"].axes[0]
    lines = {line.get_label(): line for line in axes.lines}
    assert axes.get_xscale() == "log"
    assert lines["best"].get_xydata().tolist() == [[1.1, 0.003]]
    assert lines["finished"].get_xydata().tolist() == [[0.5, 0.9]]
    assert list(lines["pruned"].get_xdata()) == [0.7]
    assert lines["pruned"].get_window_extent().y0 > axes.get_window_extent().y1


def test_no_label_is_cut_off_or_covers_its_neighbour(figures):
    assert len(figures) == 6
    for name, figure in figures.items():
        assert study_caption(name)
        used = figure.get_tightbbox()
        assert used.x0 >= 0 and used.y0 >= 0, name
        assert used.x1 <= figure.get_figwidth() and used.y1 <= figure.get_figheight(), name
        axes = figure.axes[-1]
        low, high = axes.get_xlim()
        ticks = [tick for tick in axes.get_xticklabels() if low <= tick.get_position()[0] <= high]
        assert len(ticks) >= 3, name
        assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in combinations(ticks, 2)), name
