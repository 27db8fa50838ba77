import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dmreg.specs import InputError
from dmreg.store import inputs
from dmreg.store.cache import Cache
from dmreg.store.home import Home
from dmreg.store.inputs import InputHashes


def produce(folder):
    (folder / "value.txt").write_text("12345")
    return {"name": "five"}


def test_a_newer_home_is_refused_untouched(home):
    home.mkdir()
    (home / "home.json").write_text(json.dumps({"format": 2, "id": "x"}))
    with pytest.raises(InputError, match="format 2"):
        Home()
    assert [path.name for path in home.iterdir()] == ["home.json"]


def test_a_file_is_no_home(home):
    home.write_text("mine")
    with pytest.raises(InputError, match="cannot be dmreg's home"):
        Home()
    assert home.read_text() == "mine"


def test_a_move_keeps_the_writer_and_a_copy_does_not(home, tmp_path):
    first = Home()
    writer = first.writer
    copy = Home(shutil.copytree(home, tmp_path / "copy"))
    assert Home(home.rename(tmp_path / "moved")).writer == writer
    assert copy.id == first.id
    assert copy.writer != writer


def test_a_failed_entry_leaves_nothing(home):
    def fail(folder):
        produce(folder)
        raise RuntimeError

    with pytest.raises(RuntimeError):
        Cache(Home()).get_or_create("k", fail)
    assert not list(home.rglob("value.txt"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "value.txt").write_text("12346"),
        lambda folder: (folder / "value.txt").unlink(),
        lambda folder: (folder / "stray.txt").write_text(""),
        lambda folder: (folder / "entry.json").write_text("{"),
        lambda folder: (folder / "entry.json").write_text((folder / "entry.json").read_text().replace("five", "six")),
    ],
)
def test_damage_is_noticed_and_mended(damage):
    damage(Cache(Home()).get_or_create("k", produce).folder)
    assert Cache(Home()).get("k") is None
    Cache(Home()).get_or_create("k", produce)
    assert (Cache(Home()).get("k").folder / "value.txt").read_text() == "12345"


def test_an_entry_that_is_deleted_while_a_command_runs_is_noticed():
    cache = Cache(Home())
    shutil.rmtree(cache.get_or_create("k", produce).folder)
    assert cache.get("k") is None


def test_racing_writers_compute_once():
    calls = []

    def slowly(folder):
        calls.append(folder)
        time.sleep(0.2)
        return produce(folder)

    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(lambda _: Cache(Home()).get_or_create("k", slowly), range(4)))
    assert len(calls) == 1
    assert all(entry.about == {"name": "five"} for entry in entries)


def test_an_input_is_rehashed_only_when_it_changes(write, monkeypatch):
    monkeypatch.setattr(inputs, "SETTLED_NS", -1)
    path = write("aaaa", "input")
    before, hashes = path.stat(), InputHashes(Home())
    first = hashes.sha256(path)
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "sha256", None)
        assert InputHashes(Home()).sha256(path) == first
    time.sleep(0.02)
    path.write_text("aaab")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert InputHashes(Home()).sha256(path) != first
    with pytest.raises(InputError, match="changed while"):
        inputs.require_unchanged(path, hashes.seen(path))
