"""The check of Levenberg–Marquardt's memory counts what a fit can use."""

from contextlib import suppress

import pytest

from dmreg import specs
from dmreg.runners import run
from dmreg.runners.pikan.onedim.networks import build_network
from dmreg.runners.pikan.stages import fit
from dmreg.specs.errors import RunError

# So many halos over so long a time get the finest default resolution.
HARDEST = {
    "kind": "pikan",
    "initial": {"modes": [{"k": 12, "amplitude": 1, "phase": 1}]},
    "time": {"end": 100},
    "reference": {"sheets": 256, "step": 0.1},
}


@pytest.mark.parametrize(
    "model",
    [{}, {"widths": [3, 2], "grid": {"q": 500}}, {"grid": {"hidden": 20}}, {"type": "mlp", "widths": [8, 4]}],
)
def test_the_check_counts_the_parameters_and_points_of_the_hardest_fit(model, monkeypatch):
    used = []

    def measure(solution, optimiser, points, *others):
        network = build_network(solution.design.architecture)
        used.append((sum(weights.numel() for weights in network.parameters()), points))
        raise ArithmeticError("the training is left out")

    monkeypatch.setattr(fit, "LineCourse", measure)
    spec = specs.load(HARDEST | {"model": model})
    with suppress(RunError):
        run(spec, quiet=True)
    assert used == [(spec.most_parameters, spec.most_points)]


def test_a_network_that_fits_only_at_the_usual_resolution_must_ask_for_it():
    wide = HARDEST | {"model": {"widths": [7, 7]}}
    with pytest.raises(specs.SpecError, match=r"too large for levenberg_marquardt.*model\.grid\.hidden"):
        specs.load(wide)
    assert specs.load(wide, ["model.grid.hidden=104"]).most_points == 343
