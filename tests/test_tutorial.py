import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import REPOSITORY


@pytest.mark.long
def test_every_command_of_the_tutorial_works():
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs" / "tutorial.md").read_text(), re.S):
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stderr
        assert "Warning" not in done.stderr
        printed += done.stdout
    assert all(word in printed for word in ("inconclusive", "collapse@champion is version 1", "short/trial-2"))
    assert pd.read_parquet("predicted/solution.parquet")["zeta"].between(-0.4, -0.1).all()
    assert Path("figures/phase_space.pdf").exists()
