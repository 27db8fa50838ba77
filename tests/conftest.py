import gc
import shutil
from functools import cache

import pytest
from helpers import NBODY_DATA
from hypothesis import settings
from writers import OMEGA_M

from dmreg.registry.tracking import local_store
from dmreg.runners.halo_mass.simulation.initial_conditions import lagrangian, linear_field
from dmreg.runners.halo_mass.simulation.power import linear_power
from dmreg.specs.units import CRITICAL_DENSITY
from dmreg.store.box import Box

gc.set_threshold(100_000)  # as the command does
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_numba_cache(tmp_path_factory):
    """So that each new home need not compile again."""
    folder = str(tmp_path_factory.mktemp("compiled"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dmreg.store.compiled.USERS_NUMBA_CACHE", folder)
        yield


@pytest.fixture(autouse=True, scope="session")
def one_store_creation(tmp_path_factory):
    """Creating MLflow's store takes seconds, so a home made in this process copies the first. Commands make theirs."""
    folder, create = tmp_path_factory.mktemp("stores"), local_store._create

    def copy(database, build):
        database.parent.mkdir(exist_ok=True)
        if (first := folder / database.name).exists() and not database.with_name("draft").exists():
            shutil.copyfile(first, database)
        else:
            create(database, build)
            shutil.copyfile(database, first)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_store, "_create", copy)
        yield


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the test processes end together."""
    items.sort(
        key=lambda item: (
            item.path.stem
            not in (
                "test_experiment",
                "test_tutorial",
                "test_serving",
                "test_reliability",
                "test_workers",
                "test_study",
            )
        )
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared_data") and not NBODY_DATA.is_dir():
        pytest.skip("the real inputs in ../shared/data are not here")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test works in its own folder, with its own home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DMREG_HOME", str(tmp_path / "home"))
    for name in ("MLFLOW_TRACKING_URI", "DMREG_CACHE", "DMREG_OPTUNA_STORAGE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture
def write(tmp_path):
    def write(text, name="spec.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def power():
    return linear_power(h=0.67, omega_cdm=0.122, omega_b=0.021, n_s=0.96)


@pytest.fixture(scope="session")
def initial_box(power):
    """The linear field at z = 0 and its initial conditions at z = 100."""

    @cache
    def initial_box(particles, size, seed, amplitude=1.0):
        box = Box(size, particles**3, OMEGA_M * CRITICAL_DENSITY * (size / particles) ** 3, 100, OMEGA_M, 0.67)
        field = linear_field(power[0], amplitude * power[1], particles, size, seed)
        return field, lagrangian(field, box)

    return initial_box
