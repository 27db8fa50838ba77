"""Given centres and samples, through a spec and through a model."""

import numpy as np
import pandas as pd
import pytest
from mock_clusters import Cluster, Survey, cluster_table, galaxies

from dmreg import specs
from dmreg.registry import load_model
from dmreg.runners import run
from dmreg.runners.lensing.kind import plan
from dmreg.runners.workflows.promote import promote
from dmreg.specs import InputError

SURVEY = Survey(density=20, west=(-8, 8), north=(-8, 8), paired=True, structure=False)
FIRST = Cluster("first", 150, 30, 0.3, 8e14)
SECOND = Cluster("second", 151, 30, 0.45, 4e14)
CENTRE = {"ra": FIRST.ra, "dec": FIRST.dec}
SKIES = {"source": "catalogue", "path": "first.parquet", "shapes": "distortion", "columns": {"z": "z", "m": "m"}}


def mock(cluster):
    frame = galaxies(cluster, SURVEY, np.random.default_rng(0))
    frame.to_parquet(f"{cluster.name}.parquet")
    return frame


def spec_of(skies=None, lens=None, **sections):
    lens = {"redshift": FIRST.z, "large_scale_structure": False} | (lens or {})
    return {"kind": "lensing", "skies": SKIES | (skies or {}), "lens": lens} | sections


def tables_of(result):
    return {name: pd.read_parquet(path) for name, path in result.outcomes[0].tables.items()}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (spec_of(lens={"source_redshift": 1}), "only one of"),
        (spec_of({"columns": None}), "Masses need both"),
        (spec_of({"centre": {"ra": 1}}), "both ra and dec"),
        (spec_of({"centre": CENTRE, "columns": None}, {"redshift": None}), "needs the redshifts"),
        (spec_of({"centre": CENTRE}, priors={"main_x": {"fixed": 0}}), "places the main halo"),
        (spec_of({"centre": CENTRE}, priors={"nfw_share": 0.5}), "is for NFW halos"),
        (spec_of({"centre": CENTRE, "halos": 0}), "cannot be 0"),
        (spec_of({"radii": [5, 1]}), "two positive distances"),
        (spec_of({"path": "{name}.fits"}), "needs skies.clusters"),
        (spec_of({"clusters": "a.csv"}), "Leave out lens.redshift"),
        (spec_of({"clusters": "a.csv", "centre": CENTRE}, {"redshift": None}), "only sigma"),
        ({"kind": "lensing", "lens": {"mass_definition": "vir"}}, "Only a catalogue"),
    ],
)
def test_a_spec_that_cannot_be_weighed_is_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        specs.load(spec)


def test_a_listed_column_z_stays_unused_beside_a_source_redshift():
    listed = {"columns": ["ra", "dec", "g1", "g2", "z"]}
    assert specs.load(spec_of(listed)).has_redshift_column
    assert not specs.load(spec_of(listed, {"source_redshift": 1})).has_redshift_column


def test_the_cost_grows_with_the_galaxies():
    seconds = []
    for count in (10_000, 1_000_000):
        pd.DataFrame({"ra": np.zeros(count)}).to_parquet("first.parquet")
        seconds.append(plan(specs.load(spec_of()), 0).test.needs[0].cost.seconds)
    assert seconds[1] > 50 * seconds[0]


@pytest.mark.parametrize(
    ("priors", "cause"), [({"main_x": {"fixed": 150.01}}, "looks like an RA"), ({"main_y": {"fixed": 900}}, "outside")]
)
def test_a_position_prior_that_is_no_offset_points_to_the_centre(priors, cause):
    mock(FIRST)
    with pytest.raises(InputError, match=f"{cause}.*middle, RA 1[45].*`centre:"):
        run(spec_of(priors=priors), quiet=True)


def test_a_centre_that_misses_the_catalogue_is_told_where_the_galaxies_are():
    mock(FIRST)
    with pytest.raises(InputError, match=r"spans RA 149\.8\d+ to 150\.1\d+ and Dec 29\.8"):
        run(spec_of({"centre": {"ra": 30, "dec": 15}}), quiet=True)


@pytest.mark.long
def test_a_promoted_model_weighs_another_cluster_only_with_its_own_centre_and_redshifts():
    first, second = mock(FIRST), mock(SECOND)
    result = run(spec_of({"centre": CENTRE}, {"large_scale_structure": True}), quiet=True)
    halo = tables_of(result)["halos"].iloc[0]
    assert halo["mass"] == pytest.approx(FIRST.mass, rel=0.04)
    assert halo["mass_error_shape"] > halo["mass_error_lss"] > halo["mass_error_centre"] == 0
    assert promote(result.outcomes[0].run_id, "scales", "champion").version is not None

    model = load_model("scales@champion")
    for own in ("first.parquet", first):
        assert model.predict(own)["mass"].item() == halo["mass"]
    params = {"ra": SECOND.ra, "dec": SECOND.dec, "lens_redshift": SECOND.z}
    assert model.predict(second, params)["mass"].item() == pytest.approx(SECOND.mass, rel=0.08)
    for wrong in ({}, {"lens_redshift": SECOND.z}, {"ra": SECOND.ra, "dec": SECOND.dec}):
        with pytest.raises(InputError, match="give the params ra, dec and lens_redshift"):
            model.predict(second, wrong)
    with pytest.raises(InputError, match="z"):
        model.predict(second.drop(columns="z"), params)
    with pytest.raises(InputError, match="convention: east_north"):
        model.predict(second.assign(e2=-second["e2"]), params)
    moved = model.predict(first, CENTRE | {"dec": FIRST.dec + 30 / 3600, "lens_redshift": FIRST.z, "centre_sigma": 30})
    assert moved["dec"].item() == pytest.approx(FIRST.dec, abs=8 / 3600)
    assert moved["mass_error_centre"].item() > 0


@pytest.mark.long
def test_a_sample_names_what_it_cannot_weigh_and_is_the_same_from_one_file_or_many():
    beyond = Cluster("beyond", 152, 30, 0.3)
    pd.concat([mock(FIRST), mock(SECOND), mock(beyond)]).to_parquet("wide.parquet")
    others = [Cluster("beyond", 152, 30, 5.0), Cluster("away", 10, 10, 0.3), Cluster("beside", 150, 30.17, 0.3)]
    cluster_table([FIRST, SECOND, *others]).to_csv("clusters.csv", index=False)
    wide, each = (
        run(spec_of({"clusters": "clusters.csv", "path": path, "radii": [0.7, 8]}, {"redshift": None}), quiet=True)
        for path in ("wide.parquet", "{name}.parquet")
    )
    tables = tables_of(wide)
    pd.testing.assert_frame_equal(tables["halos"], tables_of(each)["halos"])
    np.testing.assert_allclose(tables["halos"]["mass"], [FIRST.mass, SECOND.mass], rtol=0.08)
    assert SECOND.mass < tables["stack_fit"]["mass"].item() < FIRST.mass
    notes = "\n".join(wide.answer.notes)
    for reason in (
        "beyond: it needs 20 galaxies behind",
        "away: fewer than",
        "beside: its centre lies",
    ):
        assert reason in notes
    assert any("away, beside: it has no file" in note for note in each.answer.notes)
    assert promote(wide.outcomes[0].run_id, "sample", "champion").version is not None
    again = load_model("sample@champion").predict_tables("wide.parquet")
    assert again["stack_fit"]["mass"].item() == tables["stack_fit"]["mass"].item()

    flipped = {"clusters": "clusters.csv", "path": "wide.parquet", "convention": "north_east"}
    with pytest.raises(InputError, match=r"The stack of 5 clusters.*convention: west_north"):
        run(spec_of(flipped, {"redshift": None}), quiet=True)


@pytest.mark.long
@pytest.mark.parametrize("skies", [{"halos": 1}, {"halos": 2, "centre": CENTRE}])
def test_the_halos_that_the_sampler_finds_are_weighed_alike(skies):
    mock(FIRST)
    result = run(spec_of(skies, {"mass_definition": "500c"}, method={"steps": 1500, "extension": 1}), quiet=True)
    halos = tables_of(result)["halos"]
    assert len(halos) == skies["halos"]
    assert halos.loc[0, ["ra", "dec"]].tolist() == pytest.approx([FIRST.ra, FIRST.dec], abs=5 / 3600)
    assert halos.loc[0, "m200c"] == pytest.approx(FIRST.mass, rel=0.1)
    assert halos.loc[0, "mass"] / halos.loc[0, "m200c"] == pytest.approx(0.69, abs=0.03)
    assert promote(result.outcomes[0].run_id, "found", "champion").version is not None
