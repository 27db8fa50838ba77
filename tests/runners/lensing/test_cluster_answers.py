"""What people see of real clusters, from the spec to the files for a paper."""

import json

import pandas as pd
import pytest
from helpers import SHARED_DATA, client, dmreg

from dmreg.runners import compare, export, reproduce, run, runs

SUBARU = SHARED_DATA / "lensing" / "subaru"
NAMES = ["a1703", "sdss0851", "sdss1138", "sdss1531"]
SAMPLE = {
    "kind": "lensing",
    "name": "t",
    "skies": {
        "source": "catalogue",
        "path": str(SUBARU / "shear_{name}.dat"),
        "columns": ["ra", "dec", "g1", "g2", "weight"],
        "clusters": str(SUBARU / "centres.csv"),
        "radii": [0.7, 16],
    },
    "lens": {"source_redshift": 1, "large_scale_structure": False},
    "arms": {"virial": {"lens": {"mass_definition": "vir"}}, "inner": {"lens": {"mass_definition": "500c"}}},
}


@pytest.mark.long
@pytest.mark.shared_data
def test_a_samples_masses_reach_mlflow_the_report_and_the_export(tmp_path, home):
    result = run(SAMPLE, quiet=True)
    stacks = {one.arm: pd.read_parquet(one.tables["stack_fit"]).iloc[0] for one in result.outcomes}
    logged = runs().set_index("arm")
    for arm, stack in stacks.items():
        expected = stack[["mass", "mass_low", "mass_concentration"]].tolist()
        assert logged.loc[arm, ["mass", "mass_low", "concentration"]].tolist() == pytest.approx(expected)
    assert not logged["verdict"].any()
    listed = dmreg("runs", "--sort", "mass").stdout
    assert listed.index("t/inner") < listed.index("t/virial")
    assert f"concentration {stacks['inner']['mass_concentration']:.4g}" in listed
    assert "metrics.`mass`" in json.dumps(client().get_experiment_by_name("t").tags)
    assert dmreg("show", "t").stdout.startswith("mass [Msun/h] runs from")
    assert reproduce("t/inner", quiet=True).metrics["mass"].agrees

    assert len(list(home.glob("cache/*/pages"))) == 1
    for report in (result.report, compare(["t/virial", "t/inner"]).report):
        assert report.read_text().count('<section class="page"') == len(NAMES)
    written = {path.name for path in export("t", tmp_path / "paper")}
    assert written >= {"cluster_masses.tex", "cluster_masses.pdf", "stack.pdf", "stack_covariance.csv"}
    table = pd.read_csv(tmp_path / "paper" / "cluster_masses.csv").set_index(["arm", "name"])
    for one in result.outcomes:
        masses = pd.read_parquet(one.tables["halos"]).set_index("sky")["mass"]
        assert table.loc[one.arm, "mass"].to_dict() == pytest.approx(masses.to_dict())
