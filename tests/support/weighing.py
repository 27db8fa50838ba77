"""Mock clusters weighed as a user would: through a spec, `run` and a loaded model."""

import pandas as pd

from dmreg.registry import load_model
from dmreg.runners import run

RADII = [0.7, 16]
DISTORTIONS = {"shapes": "distortion", "columns": {"z": "z", "m": "m"}}


def catalogue_spec(path, skies, lens):
    return {
        "kind": "lensing",
        "skies": {"source": "catalogue", "path": str(path), "radii": RADII} | skies,
        "lens": lens,
    }


def run_cluster(cluster, galaxies, skies, lens=None, sigma=None, **sections):
    galaxies.to_parquet("field.parquet")
    centre = {"ra": cluster.ra, "dec": cluster.dec} | ({"sigma": sigma} if sigma else {})
    spec = catalogue_spec("field.parquet", {"centre": centre} | skies, {"redshift": cluster.z} | (lens or {}))
    return run(spec | sections, quiet=True).outcomes[0]


def tables_of(outcome):
    return {name: pd.read_parquet(path) for name, path in outcome.tables.items()}


def model_of(outcome):
    return load_model(f"runs:/{outcome.run_id}")


def weigh(model, cluster, galaxies, **params):
    return model.predict_tables(galaxies, {"ra": cluster.ra, "dec": cluster.dec, "lens_redshift": cluster.z} | params)
