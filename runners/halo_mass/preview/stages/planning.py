"""The stages that a preview model needs, with their rough costs."""

from .....specs.halo_learning import PreviewCnn
from .....specs.halo_mass import HaloMassSpec
from .....store.box import Box
from ....pipeline.stage import Cost, Stage
from ...arguments import BoxInputs, DescribePreview, FitData, FitPreview, RunPreview
from ...boxes.sources import SNAPSHOT_BYTES, Source
from ...recipe import PREVIEW_BATCH_SIZE, PreviewRecipe, preview_bytes

CELLS_PER_PARTICLE = 2
FEATURE_BYTES = 112  # on disk, for each particle
WORKING_BYTES = 200  # in memory, for each particle of the box at hand
PASS_BYTES = 3e4  # of the network's tensors, for each particle in a plane of the lattice


def preview_recipe(spec: HaloMassSpec, first_training_box: Box) -> PreviewRecipe:
    cells_per_particle = CELLS_PER_PARTICLE
    if spec.preview.mesh:
        cells_per_particle = round(spec.preview.mesh * first_training_box.spacing / first_training_box.size, 9)
    width = spec.model.width if isinstance(spec.model, PreviewCnn) else None
    return PreviewRecipe(spec.preview.steps, cells_per_particle, width)


def preview_inputs(recipe: PreviewRecipe, source: Source) -> BoxInputs[Stage]:
    count = source.box.n_particles
    mesh = recipe.mesh(count)
    preview = Stage.of(
        f"preview {source.label}",
        RunPreview(source.seen, mesh, recipe.steps, source.final_redshift),
        Cost(recipe.steps * (3e-8 * count + 5e-9 * mesh**3), preview_bytes(count, mesh), SNAPSHOT_BYTES * count),
    )
    if recipe.width is None:
        return BoxInputs(source.seen, source.halos, [], preview)
    cost = Cost(1e-6 * count, preview_bytes(count, 0), FEATURE_BYTES * count)
    features = Stage.of(f"describe the preview of {source.label}", DescribePreview(source.seen, preview), cost)
    return BoxInputs(source.seen, source.halos, [], preview, features)


def preview_fit(
    name: str, spec: HaloMassSpec, recipe: PreviewRecipe, seed: int, data: FitData[Stage], sources: list[Source]
) -> Stage:
    """`sources` are those of `data`. preview_fof draws nothing at random, so its repeats share one stage."""
    min_members = max(source.min_members for source in sources)
    work = preview_evaluation_cost([source.box for source in sources])
    if recipe.width is None:
        return Stage.of(name, FitPreview(recipe, None, 0, min_members, data), Cost(2 * work.seconds, work.memory))
    training = spec.training
    step_seconds = 0.025 * (recipe.width / 16) ** 1.5 * (training.batch_size or PREVIEW_BATCH_SIZE) / PREVIEW_BATCH_SIZE
    cost = Cost(
        2 * work.seconds + training.steps * step_seconds,
        work.memory,
        1e6,
        gpu=True,
        steps=training.steps,
        gpu_memory=work.gpu_memory,
    )
    return Stage.of(name, FitPreview(recipe, training, seed, min_members, data), cost, ("torch",))


def preview_evaluation_cost(boxes: list[Box]) -> Cost:
    counts = [box.n_particles for box in boxes]
    memory = 8e8 + WORKING_BYTES * max(counts)
    on_card = PASS_BYTES * max(counts) ** (2 / 3)
    return Cost(1.2e-6 * sum(counts), memory, gpu=True, steps=len(boxes), gpu_memory=on_card)
