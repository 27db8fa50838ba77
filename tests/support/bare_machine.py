"""Runs a script as a machine would that has only these libraries and what they require, and a pretend card."""

import runpy
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

LIBRARIES = ["torch", "numpy", "scipy", "numba", "pandas", "safetensors"]


def with_requirements(names):
    found = set(map(canonicalize_name, names))
    for name in names:
        with suppress(PackageNotFoundError):
            needs = map(Requirement, requires(name) or ())
            found |= with_requirements([one.name for one in needs if not one.marker or one.marker.evaluate()])
    return found


if __name__ == "__main__":
    installed = with_requirements(LIBRARIES)
    for package, distributions in packages_distributions().items():
        if installed.isdisjoint(map(canonicalize_name, distributions)) and package not in sys.stdlib_module_names:
            sys.modules[package] = None  # importing it then fails
    sys.modules["dmreg"] = None
    # An editable install finds dmreg's packages by itself.
    sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
    from pretend_card import PretendCard

    del sys.argv[0]
    with PretendCard():
        runpy.run_path(sys.argv[0], run_name="__main__")
