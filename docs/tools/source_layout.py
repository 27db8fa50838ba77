"""A MkDocs hook. mkdocstrings finds a module by its folder's name, so it gets a copy of the source as it installs."""

import shutil
import tempfile
import tomllib
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority

_COPY = tempfile.TemporaryDirectory(prefix="dmreg-docs-")


@event_priority(100)  # before mkdocstrings reads its own settings
def on_config(config: MkDocsConfig) -> None:
    repository = Path(config.config_file_path).parent
    project = tomllib.loads((repository / "pyproject.toml").read_text(encoding="utf-8"))
    for package, folder in project["tool"]["setuptools"]["package-dir"].items():
        shutil.copytree(repository / folder, Path(_COPY.name, *package.split(".")), dirs_exist_ok=True)
    Path(_COPY.name, "dmreg", "__init__.py").touch()
    config.plugins["mkdocstrings"].config["handlers"]["python"]["paths"] = [_COPY.name]
