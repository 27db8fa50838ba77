"""The least versions in pyproject.toml are the ones that `make test-least` installs."""

import tomllib

import pytest
from helpers import REPOSITORY
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
USERS_REQUIREMENTS = [Requirement(line) for line in [*PROJECT["dependencies"], *EXTRAS["cluster"], *EXTRAS["postgres"]]]
DEV_REQUIREMENTS = [Requirement(line) for line in EXTRAS["dev"] if not line.startswith(("dmreg", "setuptools"))]


def pins(file):
    lines = [line for line in (REPOSITORY / file).read_text().splitlines() if not line.startswith("#")]
    return {canonicalize_name(name): Version(version) for name, version in (line.split("==") for line in lines)}


def test_each_least_version_is_the_tested_one():
    pinned = pins("constraints-least.txt")
    for requirement in USERS_REQUIREMENTS:
        least = [Version(bound.version) for bound in requirement.specifier if bound.operator == ">="]
        assert least == [pinned[canonicalize_name(requirement.name)]], requirement


@pytest.mark.parametrize("file", ["constraints.txt", "constraints-least.txt"])
def test_each_requirement_is_pinned_within_its_bounds(file):
    pinned = pins(file)
    for requirement in [*USERS_REQUIREMENTS, *DEV_REQUIREMENTS]:
        assert pinned[canonicalize_name(requirement.name)] in requirement.specifier, requirement


@pytest.mark.parametrize(
    ("name", "version"),
    [("astropy", "7.2"), ("pandas", "2.3"), ("scipy", "1.16"), ("matplotlib", "3.10"), ("torch", "2.11")],
)
def test_the_bounds_admit_what_shared_environments_hold(name, version):
    (requirement,) = (one for one in USERS_REQUIREMENTS if one.name == name)
    assert version in requirement.specifier
