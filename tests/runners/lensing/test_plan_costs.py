import numpy as np
import pandas as pd
import pytest

from dmreg import specs
from dmreg.runners.pipeline.plan import Plan
from dmreg.store.home import Home


@pytest.mark.parametrize("centre", [None, {"ra": 10, "dec": 0}])
def test_a_million_galaxies_cost_more_than_ten_thousand(centre):
    def costs(count):
        pd.DataFrame(dict.fromkeys(["ra", "dec", "g1", "g2"], np.zeros(count, np.float32))).to_parquet(f"{count}.pq")
        skies = {"source": "catalogue", "path": f"{count}.pq", "centre": centre, "halos": 1}
        spec = specs.load({"kind": "lensing", "skies": skies, "lens": {"redshift": 0.3, "source_redshift": 1}})
        plan = Plan(spec, Home())
        after_reading = [stage for stage in plan.stages().values() if stage not in plan.checks]
        return sum(stage.cost.seconds for stage in after_reading), plan.checks[0].cost.memory

    (few_seconds, few_bytes), (many_seconds, many_bytes) = costs(10_000), costs(1_000_000)
    assert many_seconds > few_seconds + 1
    assert many_bytes > 2 * few_bytes
