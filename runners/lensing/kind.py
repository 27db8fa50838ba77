"""How a `lensing` spec becomes stages."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ...specs.errors import InputError
from ...specs.lensing import Catalogue, DarkWorlds, LensingSpec, Sampled, Simulated
from ..pipeline.kind import Kind, Metric, RunStages
from ..pipeline.stage import Cost, Stage

STAGES = f"{__package__}.stages"
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".fits", ".ecsv", ".vot", ".hdf5", ".h5")
STEP_SECONDS = {"salimans": 6e-7, "murray": 3e-6, "physical": 5e-6}  # of one chain, on a sky of 500 galaxies


@dataclass(frozen=True)
class Source:
    skies: Stage
    truth: Stage | None
    count: int
    checks: tuple[Stage, ...] = ()


def plan(spec: LensingSpec, seed: int) -> RunStages:
    scored, is_real = _source(spec, spec.skies, 0), isinstance(spec.skies, Catalogue)
    unused = {field.removeprefix("priors.") for field in spec.unused_fields()}
    params = spec.model_dump(include={"method", "lens", "decision"}) | {
        "priors": spec.priors.model_dump(exclude=unused),
        "seed": seed,
        "catalogue": spec.skies.model_dump(exclude={"source", "path"}) if is_real else None,
    }
    inputs, checks, cost = {"skies": scored.skies} if is_real else {}, scored.checks, Cost(1)
    search_checks = []
    if spec.fit.priors:
        training = (
            Source(scored.skies, None, scored.count) if spec.fit.skies is None else _source(spec, spec.fit.skies, 1)
        )
        if training.count < 2 * spec.fit.folds:
            raise InputError(f"Fitting priors in {spec.fit.folds} folds needs at least {2 * spec.fit.folds} skies.")
        params["fit"] = spec.fit.model_dump(exclude={"skies"})
        inputs = {"skies": training.skies} | ({"truth": training.truth} if training.truth else {})
        checks, cost = checks + training.checks, _cost(spec, training.count / 2)
        if spec.fit.skies is None:
            search_checks.append(Stage("check that the fit has its own skies", f"{STAGES}.check:refuse_fit_on_test"))
        else:
            search_checks.append(_apart("fit.skies", training, scored))
    name = f"{spec.method.type}, seed {seed}"
    fit = Stage(
        f"fit priors of {name}" if spec.fit.priors else f"set up {name}", f"{STAGES}.fit:run", params, inputs, cost
    )

    def evaluation(split: str, source: Source) -> Stage:
        # Halos are found in a stage of their own, which the truth does not enter.
        cost = _cost(spec, 25 if is_real else source.count, source.count)
        found = Stage(
            f"find halos for {split}, {name}", f"{STAGES}.locate:run", {}, {"fit": fit, "skies": source.skies}, cost
        )
        truth = {"truth": source.truth} if source.truth else {}
        return Stage(f"{split} {name}", f"{STAGES}.evaluate:run", {}, {"found": found, "skies": source.skies} | truth)

    # Simulated skies say nothing about a real cluster, whose priors and noise differ.
    held_out = None if is_real else _source(spec, spec.validation, 2)
    if held_out:
        search_checks.append(_apart("validation", held_out, scored))
    return RunStages(
        fit,
        held_out and evaluation("validation", held_out),
        evaluation("test", scored),
        test_data=[scored.skies, scored.truth],
        validation_data=held_out and [held_out.skies, held_out.truth],
        stochastic=spec.method.type not in ("pires", "gridded_signal"),
        checks=checks + (held_out.checks if held_out else ()),
        search_checks=tuple(search_checks),
    )


def _apart(field: str, seen: Source, test: Source) -> Stage:
    inputs = {"seen": seen.skies, "test": test.skies}
    cost = Cost(1, 1e5 * (seen.count + test.count))
    return Stage(f"check that {field} holds no test sky", f"{STAGES}.check:apart", {"field": field}, inputs, cost)


def _cost(spec: LensingSpec, skies: float, steps: int | None = None) -> Cost:
    method = spec.method
    each = method.chains * method.steps * STEP_SECONDS[method.type] if isinstance(method, Sampled) else 0.01
    return Cost(1 + 1.5 * skies * each, 3e8 + 5e5 * skies, 3e4 * skies, steps=steps or int(2 * skies))


def _source(spec: LensingSpec, skies: Simulated | DarkWorlds | Catalogue, stream: int) -> Source:
    if isinstance(skies, Simulated):
        # The lens section describes the simulated universe as well as the model of it.
        params = {"design": skies.model_dump(), "lens": spec.lens.model_dump(), "stream": stream}
        stage = Stage(
            f"simulate {skies.count} skies", f"{STAGES}.skies:simulated", params, cost=Cost(2 + skies.count / 200)
        )
        return Source(stage, stage, skies.count)
    path = Path(skies.path)
    if isinstance(skies, Catalogue):
        params = skies.model_dump(exclude={"source", "path"}) | {"name": _stem(path)}
        stage = Stage(f"read {path.name}", f"{STAGES}.skies:catalogue", params, {"catalogue": path}, Cost(1))
        return Source(stage, None, 1, (stage,))
    files = _sky_files(path, skip=[Path(name) for name in (skies.halo_counts, skies.truth) if name])
    inputs = {f"sky {_stem(file)}": file for file in files} | (
        {"counts": Path(skies.halo_counts)} if skies.halo_counts else {}
    )
    params = skies.model_dump(include={"units", "convention"}) | {"files": [_stem(file) for file in files]}
    stage = Stage(f"read {len(files)} skies", f"{STAGES}.skies:dark_worlds", params, inputs)
    if skies.truth is None:
        return Source(stage, None, len(files), (stage,))
    truth = Stage("read the truth", f"{STAGES}.skies:truth", {}, {"skies": stage, "truth": Path(skies.truth)})
    return Source(stage, truth, len(files), (stage, truth))


def _unzipped(path: Path) -> Path:
    return Path(path.name.removesuffix(".gz"))


def _stem(path: Path) -> str:
    return _unzipped(path).stem


def _sky_files(path: Path, skip: list[Path]) -> list[Path]:
    """In the order of their numbers."""
    if not path.is_dir():
        return [path]
    files = [
        file for file in path.glob("[!.]*") if _unzipped(file).suffix.lower() in TABLE_SUFFIXES and file not in skip
    ]
    if repeated := [stem for stem, count in Counter(map(_stem, files)).items() if count > 1]:
        raise InputError(f"{path} has two files for {repeated[0]}.")
    if not files:
        raise InputError(f"{path} holds no skies: no file in it ends in {', '.join(TABLE_SUFFIXES)}.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name))


KIND = Kind(
    plan=plan,
    metrics={
        "F": Metric("minimize", 20, "F [px]"),
        "G": Metric("minimize", 0.05),
        "metric": Metric("minimize", 0.05),
    },
    score=f"{__package__}.score:score",
    predictor=f"{__package__}.predict:load",
    predict_params={"halos": int, "lens_redshift": float, "source_redshift": float, "convention": str}
    | dict.fromkeys(("table", "columns", "units", "shapes", "response", "where", "ignore"), str),
    read_input=f"{__package__}.predict:read_input",
    figures=f"{__package__}.figures:figures",
    cite=("Observing Dark Worlds: Harvey et al., arXiv:1311.0704", "NFW shear: Wright and Brainerd 2000"),
)
