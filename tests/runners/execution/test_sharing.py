"""The threads that a plan gives its stages, and which stages start together."""

import pickle
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from dmreg.runners.execution.local.machine import PROCESS_BYTES, Machine
from dmreg.runners.execution.local.messages import SentError
from dmreg.runners.execution.local.schedule import Item, Schedule
from dmreg.runners.execution.local.sharing import Shares, Work
from dmreg.runners.execution.thread_limits import using_threads
from dmreg.runners.numerics.threads import thread_count
from dmreg.runners.pipeline.stage import Cost, Stage
from dmreg.specs.errors import Origin, Problem, SpecError
from dmreg.store import machine

MACHINES = st.builds(Machine, st.integers(1, 64), st.floats(1e9, 64e9), st.sampled_from([(), ("0",), ("0", "1")]))
COSTS = st.builds(Cost, st.floats(0, 500), st.floats(0, 8e9), gpu=st.booleans(), scales=st.booleans())


@st.composite
def plans(draw):
    stages = []
    for number in range(draw(st.integers(1, 10))):
        needs = draw(st.lists(st.sampled_from(stages), max_size=2)) if stages else []
        stages.append(Stage(str(number), draw(st.sampled_from("abc")), {}, dict(enumerate(needs)), draw(COSTS)))
    return stages


def shares_of(stages, machine, copies=None):
    shares = Shares(Work({one.name: one for one in stages}, lambda one: one.name, copies or {}), machine)
    return {one.name: shares.threads(one.name, one) for one in stages}


def boxes_and_fits(*fit_seconds, memory=0):
    boxes = [Stage(f"box {number}", "simulate", cost=Cost(10)) for number in range(8)]
    inputs = {box.name: box for box in boxes}
    return boxes + [Stage(f"fit {n}", "fit", {}, inputs, Cost(one, memory)) for n, one in enumerate(fit_seconds)]


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        (boxes_and_fits(500), 16),
        (boxes_and_fits(500, 1, 1), 16),
        (boxes_and_fits(100, 100), 8),
        (boxes_and_fits(*[10] * 40), 1),
        (boxes_and_fits(*[10] * 40, memory=14e9), 8),
        (boxes_and_fits(*[10] * 40, memory=20e9), 16),
    ],
)
def test_a_fit_shares_the_cores_with_those_that_can_keep_it_company(stages, expected):
    threads = shares_of(stages, Machine(16, 32e9))
    assert (threads["fit 0"], threads["box 0"]) == (expected, 2)


@pytest.mark.parametrize(("count", "cores", "expected"), [(3, 2, 2), (4, 2, 1), (9, 16, 16), (8, 16, 2)])
def test_stages_that_scale_take_turns_where_sharing_would_leave_cores_idle(count, cores, expected):
    stages = [Stage(str(number), "sample", cost=Cost(60, scales=True)) for number in range(count)]
    assert set(shares_of(stages, Machine(cores, 32e9)).values()) == {expected}


def test_like_stages_in_a_chain_each_get_every_core_and_a_batch_of_trials_divides_them():
    first = Stage("first", "f", cost=Cost(50))
    chain = [first, Stage("second", "f", {}, {"before": first}, Cost(50))]
    assert shares_of(chain, Machine(8, 32e9)) == {"first": 8, "second": 8}
    assert shares_of(chain, Machine(8, 32e9), copies={"second": 4}) == {"first": 8, "second": 2}


@settings(max_examples=60)
@given(plans(), MACHINES, st.randoms(use_true_random=False))
def test_every_stage_runs_once_after_its_inputs_and_within_the_machine(stages, machine, random):
    threads = shares_of(stages, machine)
    assert all(1 <= count <= machine.cores for count in threads.values())
    schedule = Schedule(machine)
    items = {}
    for stage in stages:
        items[stage] = Item(stage.function, stage.cost, threads[stage.name])
        schedule.add(items[stage], [items[needed] for needed in stage.needs])
    stage_of = {item: stage for stage, item in items.items()}
    running, ended = [], []
    while len(ended) < len(stages):
        while item := schedule.start_next():
            assert set(stage_of[item].needs) <= set(ended)
            running.append(item)
        assert sum(item.threads for item in running) <= machine.cores
        assert len(running) == 1 or sum(item.cost.memory + PROCESS_BYTES for item in running) <= machine.memory
        assert not machine.gpus or sum(item.cost.gpu for item in running) <= len(machine.gpus)
        done = running.pop(random.randrange(len(running)))
        schedule.finish(done)
        ended.append(stage_of[done])
    assert set(ended) == set(stages)


def test_memory_admits_a_small_stage_beside_a_large_one_and_not_a_second_large_one():
    schedule = Schedule(Machine(4, 10e9))
    large, second, small = (Item("f", Cost(1, memory), 1) for memory in (6e9, 6e9, 1e9))
    for item in (large, second, small):
        schedule.add(item, [])
    assert [schedule.start_next() for _ in range(3)] == [large, small, None]
    schedule.finish(large)
    assert schedule.start_next() is second


def test_threads_reach_torch_and_blas_and_the_users_own_come_back():
    import torch

    def found():
        return thread_count(), torch.get_num_threads(), {pool["num_threads"] for pool in threadpool_info()}

    users = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with threadpool_limits(3):
            before = found()
            with using_threads(1) as limit:
                limit()
                assert found() == (1, 1, {1})
            assert found() == before
            assert before[1] == 3
    finally:
        torch.set_num_threads(users)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.cfs_quota_us": "400000", "cpu.cfs_period_us": "100000"}, 4),
        ({"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(write, tmp_path, monkeypatch, files, cores):
    for name, text in files.items():
        write(text, name)
    monkeypatch.setattr(machine, "_own_cgroups", lambda: [tmp_path])
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    assert machine.core_limit() == cores


def test_an_error_from_a_worker_keeps_its_class_words_and_notes():
    class Local(KeyError):
        pass

    holding = ValueError("holds a module")
    holding.module = warnings
    errors = [OSError(28, "No space"), SpecError(Problem(Origin("--set"), "bad")), holding, Local("lost")]
    for error, kind in zip(errors, [OSError, SpecError, ValueError, KeyError], strict=True):
        error.add_note("in the stage: fit")
        back = pickle.loads(pickle.dumps(SentError.of(error))).rebuild()
        assert (type(back), str(back), back.__notes__) == (kind, str(error), ["in the stage: fit"])
