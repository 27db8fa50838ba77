import re
import tomllib

from helpers import REPOSITORY


def test_each_least_version_is_the_tested_one():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    pins = dict(line.lower().split("==") for line in (REPOSITORY / "constraints.txt").read_text().splitlines()[1:])
    extras = project["optional-dependencies"]
    for line in [*project["dependencies"], *extras["cluster"], *extras["postgres"]]:
        name, least = re.match(r"([\w.-]+)\S*?>=([\d.]+)", line).groups()
        assert f"{pins[name]}.".startswith(f"{least}."), line
