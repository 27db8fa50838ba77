"""`dmreg runs` and a cached `run`, in homes of 20 and 2,000 runs: python benchmarks/many_runs.py"""

import shutil
import sqlite3
import sys
import tempfile
import uuid
from contextlib import closing
from functools import partial
from pathlib import Path

from timing import command, race

DMREG = str(Path(sys.executable).with_name("dmreg"))
TOY = {"PYTHONPATH": str(Path(__file__).parents[1] / "tests" / "support")}
TABLES = ("runs", "tags", "params", "metrics", "latest_metrics")


def multiply(home: Path, times: int) -> None:
    """Copies every run, with its records and cache entries, under new IDs and keys in the same experiment."""
    with closing(sqlite3.connect(home / "mlflow" / "mlflow.db")) as store, store:
        store.row_factory = sqlite3.Row
        originals = {table: [dict(row) for row in store.execute(f"SELECT * FROM {table}")] for table in TABLES}
        files = [*home.glob("records/local/*.*"), *home.glob("locks/*-*"), *home.glob("cache/*")]
        for _ in range(times - 1):
            ids = {row["run_uuid"]: uuid.uuid4().hex for row in originals["runs"]}
            for table, rows in originals.items():
                for row in rows:
                    copy = row | {"run_uuid": ids[row["run_uuid"]]}
                    copy |= {"value": uuid.uuid4().hex} if row.get("key") == "dmreg.run_key" else {}
                    marks = ", ".join("?" * len(copy))
                    store.execute(f"INSERT INTO {table} VALUES ({marks})", list(copy.values()))
            for path in files:
                (shutil.copytree if path.is_dir() else shutil.copyfile)(path, path.with_stem(uuid.uuid4().hex))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (spec := Path(folder, "spec.yaml")).write_text("kind: toy\nrepeats: 20")
        homes = {count: TOY | {"DMREG_HOME": f"{folder}/{count}"} for count in ("20", "2000")}
        command([DMREG, "run", str(spec)], homes["20"])
        multiply(shutil.copytree(Path(folder, "20"), Path(folder, "2000")), 100)
        for arguments in (["runs"], ["run", str(spec)]):
            few, many = race(
                {name: partial(command, [DMREG, *arguments], home) for name, home in homes.items()}
            ).values()
            print(f"{arguments[0]}: {few:.2f} s with 20 runs, {many:.2f} s with 2,000: {many / few:.2f} times as long")
