"""Which stages share a folder of compiled code."""

import shutil

import pytest
from helpers import REPOSITORY

import dmreg.store
from dmreg.runners.execution import job
from dmreg.runners.execution.backend import Backend
from dmreg.runners.execution.progress import Progress
from dmreg.runners.pipeline.graph import Graph
from dmreg.runners.pipeline.stage import Stage
from dmreg.store.home import Home

STAGES = "dmreg.runners.halo_mass.stages"


@pytest.fixture
def folder_of(monkeypatch):
    """Performs the stage, with a function that only notes where Numba would keep its code."""
    import numba

    def note(params, inputs, out, context):
        (out / "folder").write_text(numba.config.CACHE_DIR)

    monkeypatch.setattr(job.Job, "_import", lambda self, sources: note)

    def folder_of(function, calls=()):
        executor = Backend(Home(), Progress(quiet=True)).executor(Graph(Home()))
        return (executor.ensure(Stage("a", function, calls=calls)).folder / "folder").read_text()

    return folder_of


def test_dmregs_stages_share_one_and_a_plug_ins_have_their_own(folder_of):
    shared = folder_of(f"{STAGES}.nbody:run")
    assert folder_of(f"{STAGES}.fit:run") == shared
    assert folder_of(f"{STAGES}.fit:run", calls=("toy_kind:load",)) != shared
    assert folder_of("toy_kind:fit") != shared


def test_an_edit_anywhere_in_dmreg_gives_a_new_one(tmp_path, monkeypatch):
    before = job._project_digest()
    copy = shutil.copytree(REPOSITORY / "store", tmp_path / "store")
    monkeypatch.setattr(dmreg.store.__spec__, "submodule_search_locations", [str(copy)])
    assert job._project_digest() == before
    with (copy / "formats" / "table.py").open("a") as file:
        file.write("EDITED = True\n")
    assert job._project_digest() != before
