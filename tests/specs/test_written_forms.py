"""Values as people write them."""

import pytest
from dask.utils import parse_bytes
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dmreg import specs
from dmreg.specs.slurm import load_slurm

EVERYWHERE = """
kind: halo_mass
seed: N
simulation: {train: [N], mesh: N}
arms: {a: {}, b: {training.batch_size: N}, c: {training: {batch_size: M}}}
grid: {training.steps: [N, M], simulation.test: [[M], [1]], cosmology.n_s: [1.0]}
search: {trials: N, space: {halos.min_members: {low: N, high: M, step: N}, simulation.steps: {choices: [N, M]}}}
"""


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.integers(100, 1000), st.sampled_from(["{:e}", "{:.1f}", "{}e0", "{:.3E}"]))
def test_a_whole_number_is_the_same_however_it_is_written(write, number, form):
    def loaded(form):
        text = EVERYWHERE.replace("N", form.format(number)).replace("M", form.format(2 * number))
        return specs.load(write(text), [f"simulation.particles={form.format(128)}"])

    spec = loaded(form)
    assert spec.model_dump_json() == loaded("{}").model_dump_json()
    assert f"steps={number}, " in specs.expand(spec)[0].label
    assert "n_s=1.0" in specs.expand(spec)[0].label


@pytest.mark.parametrize("value", ["true", "1.5", ".inf", "'1e3'"])
@pytest.mark.parametrize(
    "change",
    ["training.steps=X", "arms.a.training.steps=X", "grid.training.steps=[X]", "search.space.seed={low: X, high: 9}"],
)
def test_what_is_no_whole_number_is_refused(write, change, value):
    with pytest.raises(specs.SpecError):
        specs.load(write("kind: halo_mass"), [change.replace("X", value)])


def test_a_description_may_be_empty(write):
    assert specs.load(write("kind: halo_mass\ndescription:\nseed: 3")).description == ""


@pytest.mark.parametrize(
    "lines", ["seed:", "training:", "training:\n  steps:", "image.size:", "arms:\n  a:\n    seed:", "figures:"]
)
@pytest.mark.parametrize("rest", ["", "\n\n# a comment\nrepeats: 2\n"])
def test_an_empty_value_is_shown_at_its_own_line(write, lines, rest):
    with pytest.raises(specs.SpecError, match="has no value") as caught:
        specs.load(write(f"kind: halo_mass\n{lines}{rest}"))
    assert [problem.origin.line for problem in caught.value.problems] == [2 + lines.count("\n")]


@pytest.mark.parametrize(
    ("text", "minutes"),
    {"30": 30, "30:00": 30, "4:00:00": 240, "2-0": 2880, "1-2:30": 1590, "1-02:30:00": 1590, "90:0": 90}.items(),
)
@pytest.mark.parametrize("quote", ["", '"'])
def test_times_mean_what_they_do_to_sbatch(write, text, minutes, quote):
    slurm = load_slurm(write(f"walltime: {quote}{text}{quote}"))
    assert (slurm.walltime, slurm.lifetime) == (text, 60 * minutes - 120)


@pytest.mark.parametrize("text", ["0", "UNLIMITED", "infinite", "-1", "00:00:00"])
def test_with_no_time_limit_a_worker_stays(write, text):
    assert load_slurm(write(f"walltime: {text}")).lifetime is None


@pytest.mark.parametrize(
    ("text", "size"),
    {
        "64G": 2**36,
        "64g": 2**36,
        "4096": 2**32,
        "1T": 2**40,
        "1024K": 2**20,
        "0": 0,
        "16GB": 16e9,
        "0.5 GiB": 2**29,
    }.items(),
)
def test_memory_means_what_it_does_to_sbatch(write, text, size):
    assert parse_bytes(load_slurm(write(f"memory: {text}")).worker_memory) == size


@pytest.mark.parametrize("text", ["12345", "00123", "1e5", "2024.10"])
def test_an_account_that_looks_like_a_number_stays_as_written(write, text):
    assert load_slurm(write(f"account: {text}")).account == text


@pytest.mark.parametrize("line", ["memory: lots", "memory: true", "memory: 1.5", "walltime: 4h", "walltime: 1:2:3:4"])
def test_what_sbatch_would_refuse_is_refused(write, line):
    with pytest.raises(specs.SpecError, match="but must be"):
        load_slurm(write(line))
