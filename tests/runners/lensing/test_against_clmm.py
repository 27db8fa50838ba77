"""Profiles, critical densities, mass definitions and the boost, against CLMM and pyccl; and published masses."""

from dataclasses import replace

import clmm
import mock_clusters as mocks
import numpy as np
import pandas as pd
import pyccl
import pytest
from helpers import SHARED_DATA
from weighing import DISTORTIONS, RADII, catalogue_spec, run_cluster, tables_of

from dmreg.runners import run

CLUSTER = mocks.Cluster(z=0.35)
PLAIN = mocks.Survey(distortions=False, bias=0, bias_slope=0, structure=False, paired=True)
ELLIPTICITIES = {"shapes": "ellipticity", "ignore": ["m"]}
WITH_REDSHIFTS = ELLIPTICITIES | {"columns": {"z": "z"}}
SHAPE_NOISE_ONLY = {"large_scale_structure": False}
COSMOLOGY = clmm.Cosmology(H0=100 * mocks.H, Omega_dm0=mocks.OMEGA_M - 0.045, Omega_b0=0.045)
SUBARU = SHARED_DATA / "lensing" / "subaru"


def field(survey, cluster=CLUSTER):
    rng = np.random.default_rng(0)
    galaxies = mocks.galaxies(cluster, survey, rng)
    return galaxies.assign(weight=np.tile(rng.uniform(0.5, 1.5, len(galaxies) // 2), 2))


def by_clmm(galaxies, profile):
    """The lensed galaxies, as CLMM sees them. They are put in rings by their order in radius."""
    galaxies = galaxies[galaxies["z"] > CLUSTER.z]
    columns = (galaxies[name].to_numpy() for name in ("ra", "dec", "e1", "e2"))
    angle, tangential, cross = clmm.compute_tangential_and_cross_components(
        CLUSTER.ra, CLUSTER.dec, *columns, coordinate_system="euclidean"
    )
    galaxies = galaxies.assign(
        arcsec=np.degrees(angle) * 3600,
        mpc=COSMOLOGY.rad2mpc(angle, CLUSTER.z),
        tangential=tangential,
        cross=cross,
        critical=COSMOLOGY.eval_sigma_crit(CLUSTER.z, galaxies["z"].to_numpy()) / (1e12 * mocks.H),
    )
    used = galaxies[(galaxies["arcsec"] / 60).between(*RADII)].sort_values("arcsec")
    count = profile["n_galaxies"].sum()
    assert 0 <= len(used) - count <= 3  # dmreg's radii are on a plane, and longer by 1e-5 at the outer edge
    return used.head(count).assign(ring=np.repeat(np.arange(len(profile)), profile["n_galaxies"]))


def ring_means(used, values, weights):
    return np.bincount(used["ring"], values * weights) / np.bincount(used["ring"], weights)


def true_shear(used):
    arguments = (CLUSTER.mass / mocks.H, CLUSTER.concentration, CLUSTER.z, used["z"].to_numpy(), COSMOLOGY)
    return clmm.compute_reduced_tangential_shear(used["mpc"].to_numpy(), *arguments, massdef="critical")


def profile_of_true_halo(galaxies, skies, lens):
    """The priors hold the halo at its true mass and concentration, so the model is known."""
    priors = {"main_m200": {"fixed": CLUSTER.mass}, "concentration": {"fixed": CLUSTER.concentration}}
    return tables_of(run_cluster(CLUSTER, galaxies, skies, lens | SHAPE_NOISE_ONLY, priors=priors))["profile"]


def assert_agree(ours, theirs, name, tolerance=0.01):
    print(f"{name}: within {np.max(abs(np.asarray(ours) / theirs - 1)):.2%}")
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, err_msg=name)


def test_a_profile_with_one_source_redshift_is_clmms():
    galaxies = field(replace(PLAIN, source_redshift=1, paired=False, density=24))
    profile = profile_of_true_halo(galaxies.drop(columns="z"), ELLIPTICITIES, {"source_redshift": 1})
    used = by_clmm(galaxies, profile)
    weights, critical = used["weight"], used["critical"].iloc[0]
    assert_agree(profile["sigma_crit"], critical, "Σ_crit")
    assert_agree(profile["radius_arcsec"], ring_means(used, used["arcsec"], weights), "angle")
    assert_agree(profile["radius_mpc"], ring_means(used, used["mpc"] * mocks.H, weights), "radius")
    assert_agree(profile["g_tangential"], ring_means(used, used["tangential"], weights), "tangential shear")
    assert_agree(profile["g_model"], ring_means(used, true_shear(used), weights), "model")
    # CLMM takes north at the centre for north at each galaxy. The cross shear is near 0, so it gets no ratio.
    misses = abs(profile["g_cross"] - ring_means(used, used["cross"], weights))
    assert (misses < 0.05 * profile["error"]).all()


@pytest.mark.parametrize("boost", [None, pytest.param((0.4, 0.3), marks=pytest.mark.long)])
def test_a_profile_with_a_redshift_for_each_galaxy_is_clmms(boost):
    galaxies = field(PLAIN)
    lens = {"boost": {"amplitude": boost[0], "scale": boost[1]}} if boost else {}
    profile = profile_of_true_halo(galaxies, WITH_REDSHIFTS, lens)
    used = by_clmm(galaxies, profile)
    weights = used["weight"] / used["critical"] ** 2
    model = true_shear(used)
    if boost:
        model /= clmm.utils.compute_nfw_boost(used["mpc"].to_numpy() * mocks.H, boost[1], boost[0])
    assert_agree(profile["delta_sigma"], ring_means(used, used["tangential"] * used["critical"], weights), "ΔΣ")
    assert_agree(profile["delta_sigma_model"], ring_means(used, model * used["critical"], weights), "model ΔΣ")


@pytest.mark.long
@pytest.mark.parametrize("definition", ["200c", "200m", "500c", "vir"])
def test_each_mass_definition_is_pyccls(definition):
    lens = {"mass_definition": definition, "omega_m": 0.25} | SHAPE_NOISE_ONLY
    tables = tables_of(run_cluster(CLUSTER, field(replace(PLAIN, density=4)), WITH_REDSHIFTS, lens))
    universe, a = mocks.cosmology(0.25), 1 / (1 + CLUSTER.z)
    definitions = [pyccl.halos.MassDef.from_name(name) for name in ("200c", definition)]
    old, new = (one.get_Delta(universe, a) * pyccl.rho_x(universe, a, one.rho_type) for one in definitions)
    samples = tables["samples"].head(200)
    concentration = pyccl.halos.convert_concentration(
        universe, c_old=samples["concentration"].to_numpy(), Delta_old=old, Delta_new=new
    )
    mass = samples["m200c"] * new / old * (concentration / samples["concentration"]) ** 3
    assert_agree(samples["mass"], mass, f"M{definition}", 0.002)
    assert_agree(samples["mass_concentration"], concentration, f"c{definition}", 0.002)
    halo = tables["halos"].iloc[0]
    assert halo["mass_definition"] == definition
    bounds = np.percentile(tables["samples"]["mass"], [2.5, 16, 50, 84, 97.5])
    assert_agree(halo[["mass_low95", "mass_low", "mass", "mass_high", "mass_high95"]].astype(float), bounds, "bounds")


@pytest.mark.long
def test_a_distribution_of_redshifts_gives_the_mass_that_each_galaxys_own_does():
    galaxies = field(mocks.Survey(density=100, structure=False, paired=True, bias_slope=0))
    np.savetxt("nz.txt", np.stack([mocks.REDSHIFTS, mocks.N_OF_Z], axis=1))
    own = run_cluster(CLUSTER, galaxies, DISTORTIONS, SHAPE_NOISE_ONLY)
    skies = {"shapes": "distortion", "columns": {"m": "m"}}
    shared = run_cluster(
        CLUSTER, galaxies.drop(columns="z"), skies, {"source_distribution": "nz.txt"} | SHAPE_NOISE_ONLY
    )
    own, shared = (tables_of(outcome)["halos"].iloc[0] for outcome in (own, shared))
    assert_agree(shared["mass"], own["mass"], "n(z) against own z", 0.02)
    assert_agree(shared["mass"], CLUSTER.mass, "n(z) against the truth", 0.02)
    assert shared["mass_error_shape"] > own["mass_error_shape"]


@pytest.mark.long
def test_a_boost_makes_up_for_the_clusters_own_galaxies():
    galaxies = field(mocks.Survey(density=100, structure=False, paired=True, boost=(1.5, 0.5)))
    masses = [
        tables_of(run_cluster(CLUSTER, galaxies, DISTORTIONS, lens | SHAPE_NOISE_ONLY))["halos"]["mass"].item()
        for lens in ({"boost": {"amplitude": 1.5, "scale": 0.5}}, {})
    ]
    print(f"with and without the boost: {np.divide(masses, CLUSTER.mass)} of the truth")
    assert masses[0] == pytest.approx(CLUSTER.mass, rel=0.02)
    assert masses[1] < 0.92 * CLUSTER.mass


@pytest.mark.long
@pytest.mark.shared_data
def test_the_subaru_virial_masses_are_within_the_published_intervals():
    skies = {"clusters": str(SUBARU / "centres.csv"), "columns": ["ra", "dec", "g1", "g2", "weight"]}
    lens = {"source_redshift": 1, "omega_m": 0.275, "mass_definition": "vir"}
    outcome = run(catalogue_spec(SUBARU / "shear_{name}.dat", skies, lens), quiet=True).outcomes[0]
    published = pd.read_csv(SUBARU / "published_masses.csv", index_col="name")
    ours = tables_of(outcome)["halos"].set_index("sky").loc[published.index, ["mass", "mass_low", "mass_high"]] / 1e14
    print(ours.assign(published=published["m_vir"], ratio=ours["mass"] / published["m_vir"]))
    assert (ours["mass"] - published["m_vir"]).between(-published["m_vir_minus"], published["m_vir_plus"]).all()
