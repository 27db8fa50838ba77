"""Runs, failures, deletions, promotions and rollbacks in any order: an alias moves unforced only to a proven model."""

import json
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import SUPPORT, client
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from dmreg.runners import promote, roll_back, run
from dmreg.specs.errors import RunError

MARGIN = 0.05
SETTINGS = st.fixed_dictionaries(
    {
        "noise": st.sampled_from([0.5, 0.5, 0.2]),
        "shrink": st.sampled_from([1, 0.95, 0.7, 0]),
        "by_seed": st.sampled_from([{}, {"1": 0.3}, {"1": -1}]),  # sound, with a bad seed, or with a failure
    }
)
seen = Counter()


class Registry(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir="."))
        self.home = self.folder / "home"
        self.runs = {}  # by ID: its test data, its error or None, and its experiment
        self.deleted = set()
        self.holders = []

    @initialize()
    def begin_with_a_champion(self):
        self.run_a_spec({"noise": 0.5, "shrink": 0.95, "by_seed": {}})
        self.promote_a_run(0, force=False)

    @rule(fields=SETTINGS)
    def run_a_spec(self, fields):
        name = f"e{len(self.runs)}"
        (spec := self.folder / f"{name}.yaml").write_text(json.dumps({"kind": "uneven", "repeats": 2} | fields))
        try:
            result = run(spec, home=self.home, quiet=True)
        except RunError as failure:
            result = failure.result
        for outcome in result.outcomes:
            self.runs[outcome.run_id] = fields["noise"], outcome.metrics.get("mse"), name

    def pick(self, number):
        alive = [run_id for run_id in self.runs if run_id not in self.deleted]
        return alive[-1 - number % len(alive)] if alive else None

    @rule(number=st.integers(0, 7))
    def delete_a_run(self, number):
        if run_id := self.pick(number):
            client(self.home).delete_run(run_id)
            self.deleted.add(run_id)

    @rule(fields=SETTINGS, number=st.integers(0, 1))
    def run_and_promote(self, fields, number):
        self.run_a_spec(fields)
        self.promote_a_run(number, force=False)

    @rule(number=st.integers(0, 7), force=st.booleans())
    def promote_a_run(self, number, force):
        if not (run_id := self.pick(number)):
            return
        promotion = promote(run_id, "m", force=force, home=self.home)
        seen["refused" if promotion.version is None else "forced" if promotion.forced else "moved"] += 1
        if promotion.version is None or self.holders[-1:] == [run_id]:
            return
        test_data, error, experiment = self.runs[run_id]
        assert error is not None
        assert force or not promotion.forced
        if self.holders and not promotion.forced:
            holders_data, holders_error, _ = self.runs[self.holders[-1]]
            assert self.holders[-1] not in self.deleted
            assert test_data == holders_data
            assert error <= holders_error + MARGIN
            arm = {other: about for other, about in self.runs.items() if about[2] == experiment}
            assert all(about[1] is not None and other not in self.deleted for other, about in arm.items())
            seen["compared"] += 1
        self.holders.append(run_id)

    @rule()
    def roll_the_alias_back(self):
        with suppress(RunError):
            roll_back("m", home=self.home)
        if len(self.holders) > 1:
            self.holders.pop()
            seen["rolled back"] += 1

    @invariant()
    def the_alias_is_where_it_should_be(self):
        if self.holders:
            assert client(self.home).get_model_version_by_alias("m", "champion").run_id == self.holders[-1]


@pytest.mark.long
def test_an_alias_never_moves_unforced_to_a_model_that_is_worse_or_was_not_compared(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    limits = settings(max_examples=8, stateful_step_count=10, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Registry, settings=limits)
    print(seen)
    assert all(seen[event] for event in ("refused", "forced", "compared", "rolled back"))
