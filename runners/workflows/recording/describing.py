"""What the record of a run says: its labels and parameters before it starts, and its contents once it has ended."""

import hashlib
import platform
from dataclasses import dataclass

from ....registry.models.logging import ModelFiles
from ....registry.tracking.contents import RunContents
from ....registry.tracking.records import Judging, Provenance, RunLabels
from ....specs.loading.layers import dotted, leaves
from ....specs.loading.reading import dump
from ....specs.runs import EXPERIMENT_FIELDS, condition_label, value_label
from ....store.cache import Cache, Entry, entry_files
from ...analysis.scores import Scores
from ...execution.job import package_versions
from ...execution.runs import RunProducts
from ...pipeline.plan import Plan, PlannedRun
from ...pipeline.source import PROJECT, PlugIns, archive_of


@dataclass(frozen=True)
class CarriedSource:
    """The code that a model carries."""

    archive: bytes
    sha256: str
    plug_ins: PlugIns


def plug_ins_of(plan: Plan, run: PlannedRun) -> PlugIns:
    """The code, other than dmreg's, that the run's model may need."""
    called = (name for stage in plan.graph.ancestry([run.stages.fit]).values() for name in stage.calls)
    return plan.graph.sources.plug_ins(plan.kind.predictor, *called)


def carried_source(plug_ins: PlugIns) -> CarriedSource:
    archive = archive_of(plug_ins.packages)
    return CarriedSource(archive, hashlib.sha256(archive).hexdigest(), plug_ins)


def judging_of(plan: Plan) -> Judging:
    return Judging(plan.criterion.metric, plan.criterion.margin, plan.spec.thresholds, plan.spec.repeats)


def labels_of(plan: Plan, run: PlannedRun, source: CarriedSource) -> RunLabels:
    prefix = "" if plan.tested else "validation_"
    return RunLabels(
        kind=plan.spec.kind,
        arm=run.spec.arm,
        condition=condition_label(run.spec.condition),
        repeat=run.spec.repeat,
        description=plan.spec.description,
        family=plan.family(run),
        test_data=plan.test_data(run) if plan.tested else "",
        is_stochastic=run.stages.stochastic,
        main_metrics=[*(prefix + name for name in plan.kind.metrics), *plan.kind.measurements],
        judging=judging_of(plan),
        dmreg_version=package_versions()[PROJECT],
        source_sha256=source.sha256,
    )


def params_of(run: PlannedRun) -> dict[str, str]:
    resolved = run.spec.spec.model_dump(mode="json", exclude=set[str](EXPERIMENT_FIELDS) - {"kind"})
    return {"arm": run.spec.arm} | {dotted(location): value_label(value) for location, value in leaves(resolved)}


def contents_of(plan: Plan, run: PlannedRun, products: RunProducts, source: CarriedSource) -> RunContents:
    kind = plan.kind
    results = entry_files(products.test.folder) if products.test else {}
    return RunContents(
        spec=dump(run.spec.spec.model_dump(mode="json", exclude={"search"})),
        provenance=provenance_of(plan, run, products.fit, source),
        metrics=Scores.load(products.scores.folder).metrics,
        results=results | entry_files(products.scores.folder),
        figures=sorted(products.figures.folder.glob("[!.]*.png")) if products.figures else [],
        model=ModelFiles(
            fit=products.fit.folder,
            predictor=kind.predictor,
            read_input=kind.read_input,
            params=kind.predict_params,
            source=source.archive,
            distributions=(PROJECT, *source.plug_ins.distributions),
            libraries=source.plug_ins.libraries,
        ),
    )


def _threads(cache: Cache, key: str) -> int | None:
    """None if the entry is gone, as an input's may be."""
    return cache.about(key).get("threads")


def provenance_of(plan: Plan, run: PlannedRun, fit: Entry, source: CarriedSource) -> Provenance:
    graph = plan.graph
    cache = Cache(plan.home)
    stages = graph.ancestry(run.products)
    files = sorted({path for stage in stages.values() for path in stage.files})
    return Provenance(
        source_sha256=source.sha256,
        code={stage.function: graph.sources.digest(stage.function, *stage.calls) for stage in stages.values()},
        input_sha256={str(path): graph.files.sha256(path) for path in files},
        project=str(plan.home.root.parent),
        stages=[{"name": stage.name, "key": key, "threads": _threads(cache, key)} for key, stage in stages.items()],
        platform=platform.platform(),
        fit_seconds=fit.about["seconds"],
        device=fit.about["device"],
        threads=fit.about["threads"],
        python=fit.about["python"],
        packages=fit.about["packages"],
    )
