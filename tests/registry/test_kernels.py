"""A loaded model's compiled code outlives its process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SUPPORT, dmreg_json

from dmreg.registry import load_model
from dmreg.registry.models.kernels import Kernels
from dmreg.runners.workflows.gc import collect_garbage
from dmreg.store.home import Home

CODE = {"a/__pycache__/f.nbi": b"index", "a/__pycache__/f.1.nbc": bytes(range(256))}
KERNEL = """
import numba
from toy_offset import OFFSET


@numba.njit(cache=True)
def line(slope, x):
    return slope * x + OFFSET


def load(folder):
    def predict(table, params):
        y = line(float(np.load(folder / "slope.npy")), np.array(table["x"], float))
        return {"line": table.assign(y=y, compiled=sum(line.stats.cache_misses.values()))}

    return predict
"""
PREDICT = """
import json, sys
from dmreg.registry import load_model
models = [load_model(run_id) for run_id in sys.argv[1:]]
print(json.dumps([model.predict({"x": 0.0})[["y", "compiled"]].iloc[0].tolist() for model in models]))
"""


def files_in(source):
    return {path.relative_to(source).as_posix(): path.read_bytes() for path in source.rglob("*") if path.is_file()}


def compile_in(source, kept, code):
    kernels = Kernels(source, kept)
    for name, content in code.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(content)
    return kernels


def restored(source, kept):
    Kernels(source, kept).keep()
    return files_in(source)


def test_kept_code_comes_back_and_is_not_written_again(tmp_path):
    kept = tmp_path / "kept"
    compile_in(tmp_path / "first", kept, CODE | {"a/f.py": b"", "a/__pycache__/f.2.nbc.tmp.1": b"half"}).keep()
    (archive,) = kept.iterdir()
    written = archive.stat().st_ino
    assert restored(tmp_path / "second", kept) == CODE
    assert archive.stat().st_ino == written


def test_no_part_of_a_damaged_archive_is_used_and_it_is_replaced(tmp_path):
    kept = tmp_path / "kept"
    compile_in(tmp_path / "first", kept, CODE).keep()
    (archive,) = kept.iterdir()
    whole = archive.read_bytes()
    for place in [0, *np.random.default_rng(0).choice(np.arange(1, len(whole)), 40, replace=False)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1
        for name, damaged in {"cut": whole[:place], "flipped": flipped}.items():
            archive.write_bytes(damaged)
            assert restored(tmp_path / f"{name}{place}", kept) == {}
    compile_in(tmp_path / "again", kept, CODE).keep()
    assert restored(tmp_path / "last", kept) == CODE


def test_two_processes_never_mix_their_code(tmp_path):
    kept = tmp_path / "kept"
    other = dict.fromkeys(CODE, b"another signature")
    for kernels in [compile_in(tmp_path / "a", kept, CODE), compile_in(tmp_path / "b", kept, other)]:
        kernels.keep()
    assert restored(tmp_path / "c", kept) == other


def test_a_copy_that_is_in_use_is_not_written_over(tmp_path):
    kept = tmp_path / "kept"
    other = dict.fromkeys(CODE, b"another signature")
    compile_in(tmp_path / "used", kept, other)
    compile_in(tmp_path / "elsewhere", kept, CODE).keep()
    assert restored(tmp_path / "used", kept) == other


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path, write):
    kept = write("not a folder", "compiled") / "kept"
    compile_in(tmp_path / "first", kept, CODE).keep()
    assert restored(tmp_path / "second", kept) == {}


@pytest.mark.long
@pytest.mark.parametrize("variable", [{}, {"NUMBA_CACHE_DIR": "numba"}], ids=["home", "users"])
def test_each_source_is_compiled_once_and_never_stands_in_for_another(write, home, variable):
    """The two differ only in a module that the kernel imports, which Numba's own cache would miss."""
    run_ids = []
    for offset in (0, 100):
        plug_in = shutil.copytree(SUPPORT, Path(f"plug_in_{offset}").absolute())
        write((SUPPORT / "toy_kind.py").read_text() + KERNEL, plug_in / "toy_kind.py")
        write(f"OFFSET = {offset}", plug_in / "toy_offset.py")
        run_ids.append(dmreg_json("run", write("kind: toy"), PYTHONPATH=str(plug_in))["runs"][0]["run_id"])
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variable

    def predicted(*run_ids):
        return json.loads(subprocess.check_output([sys.executable, "-c", PREDICT, *run_ids], env=environment))

    first, second = run_ids
    assert predicted(first, second, first) == [[0, 1], [100, 1], [0, 1]]
    assert predicted(second, first, second) == [[100, 0], [0, 0], [100, 0]]
    folder = Path("numba") if variable else home / "compiled"
    assert [path.suffix for path in folder.rglob("*") if path.is_file()] == [".zip"] * 2

    model = load_model(first)
    collect_garbage(Home(), everything=True)
    assert list(home.glob("compiled/*")) == []
    assert model.predict(pd.DataFrame({"x": [0.0]}))["y"][0] == 0
