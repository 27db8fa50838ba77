"""The source code that decides a stage's result, found and hashed without importing it."""

import ast
import hashlib
import importlib.util
import io
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

from ...specs.errors import InputError
from ...specs.plugins import imported_ns
from ...store.files import digest
from .. import IMPORTED_NS

PROJECT = __name__.partition(".")[0]
PROJECT_PACKAGES = tuple(f"{PROJECT}.{name}" for name in ("specs", "store", "registry", "runners"))
SPECS = f"{PROJECT}.specs."
SPECS_THAT_COMPUTE = (f"{SPECS}units", f"{SPECS}conditions")  # stages use their numbers and their comparisons

_imported: dict[str, str] = {}  # the digest of each module as this process imported it


@dataclass(frozen=True)
class Module:
    path: Path
    digest: str
    imports: frozenset[str]


@dataclass(frozen=True)
class PlugIns:
    """The code, other than dmreg's, that some functions need."""

    packages: tuple[str, ...]  # the top-level ones whose source counts
    distributions: tuple[str, ...]  # those that installed them
    libraries: tuple[str, ...]  # the distributions that loose files import, since a file lists no requirements


class Sources:
    """The project's and plug-ins' modules, as they were when first looked at."""

    def __init__(self) -> None:
        self._modules: dict[str, Module | None] = {}
        self._digests: dict[tuple[str, ...], str] = {}

    def digest(self, *functions: str) -> str:
        """Identifies the "module:name" `functions`, and all project code that their modules import."""
        if functions not in self._digests:
            modules = {name: module.digest for name, module in self._closure(functions).items()}
            self._digests[functions] = digest([functions, modules])
        return self._digests[functions]

    def require_current(self, *functions: str) -> None:
        """Refuses if the code that would run is not the code that was hashed. Call it just before importing."""
        for name, module in self._closure(functions).items():
            if name not in sys.modules:
                current = _parse(module.path.read_bytes())[0] == module.digest
            elif name in _imported:
                current = _imported[name] == module.digest
            else:
                current = module.path.stat().st_ctime_ns < (imported_ns(name) or IMPORTED_NS)
            if not current:
                raise InputError(f"{module.path} changed since this process started. Restart Python and run again.")
            _imported[name] = module.digest

    def plug_ins(self, *functions: str) -> PlugIns:
        modules = {name: module for name, module in self._closure(functions).items() if _top(name) != PROJECT}
        packages = sorted(set(map(_top, modules)))
        loose = [module for name, module in modules.items() if _top(name) not in providers()]
        imported = {_top(name) for module in loose for name in module.imports} - {PROJECT, *packages}
        return PlugIns(tuple(packages), _distributions(packages), _distributions(imported))

    def _closure(self, functions: Iterable[str]) -> dict[str, Module]:
        pending = [function.partition(":")[0] for function in functions]
        if unknown := [name for name in pending if self._module(name) is None]:
            raise ModuleNotFoundError(f"no source for the module {unknown[0]}")
        found: dict[str, Module] = {}
        while pending:
            name = pending.pop()
            if name in found or (module := self._module(name)) is None or _computes_nothing(name, module):
                continue
            found[name] = module
            pending += [other for other in module.imports if _is_own_code(_top(other), _top(name))]
            # Importing a module runs its packages too.
            if "." in name and _top(name) != PROJECT:
                pending.append(name.rpartition(".")[0])
        return found

    def _module(self, name: str) -> Module | None:
        if name not in self._modules:
            self._modules[name] = _read_module(name)
        return self._modules[name]


@cache
def providers() -> Mapping[str, list[str]]:
    """The distributions of each top-level package. It is slow, and only plug-ins need it."""
    return packages_distributions()


def _top(name: str) -> str:
    return name.partition(".")[0]


def _distributions(packages: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({name for package in packages for name in providers().get(package, ())}))


def _computes_nothing(name: str, module: Module) -> bool:
    """True of dmreg's `__init__.py` files, which only list names, and of its specs, whose values are in a key."""
    if _top(name) != PROJECT:
        return False
    return module.path.name == "__init__.py" or (name.startswith(SPECS) and name not in SPECS_THAT_COMPUTE)


def _is_own_code(imported: str, importer: str) -> bool:
    """Whether a package is the importer's own, or a loose module of the user's, and so no library."""
    if imported in (PROJECT, importer):
        return True
    if importer == PROJECT or imported in sys.stdlib_module_names or imported == "__main__":
        return False
    return set(providers().get(imported, ())) <= set(providers().get(importer, ()))


def _source_path(name: str) -> Path | None:
    parts = name.split(".")
    depth = 2 if parts[0] == PROJECT else 1
    spec = importlib.util.find_spec(".".join(parts[:depth]))
    if spec is None:
        return None
    if len(parts) <= depth:
        return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
    stems = [Path(folder, *parts[depth:]) for folder in spec.submodule_search_locations or ()]
    candidates = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next((path for path in candidates if path.is_file()), None)


def _read_module(name: str) -> Module | None:
    path = _source_path(name)
    if path is None:
        return None
    code_digest, statements = _parse(path.read_bytes())
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    imports = set()
    for module, names in statements:
        base = importlib.util.resolve_name(module, package)
        # Any of the names may be a submodule.
        imports |= {base, *(f"{base}.{name}" for name in names)}
    return Module(path, code_digest, frozenset(imports))


@cache
def _parse(source: bytes) -> tuple[str, list[tuple[str, list[str]]]]:
    """A hash of the syntax tree without docstrings, and each import as (module, names)."""
    tree = ast.parse(source)
    imports: list[tuple[str, list[str]]] = []
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            imports += [(alias.name, []) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports.append(("." * node.level + (node.module or ""), [alias.name for alias in node.names]))
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node, False):
            node.body = node.body[1:]
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), imports


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like ast.walk, but several times faster for leaving out expressions."""
    yield node
    if isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING":
        node = ast.Module(node.orelse, [])  # the rest never runs
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield from _statements(child)


def archive_of(plug_ins: Iterable[str]) -> bytes:
    """A zip of all of dmreg's source and of the top-level packages `plug_ins`. Equal files give equal bytes."""
    files: dict[str, Path] = {}
    for package in (*PROJECT_PACKAGES, *plug_ins):
        spec = importlib.util.find_spec(package)
        if spec is None:
            raise ModuleNotFoundError(f"no source for the package {package}")
        if spec.submodule_search_locations is None:
            files[f"{package}.py"] = Path(str(spec.origin))
        for folder in map(Path, spec.submodule_search_locations or ()):
            for path in folder.rglob("*.py"):
                files[f"{package.replace('.', '/')}/{path.relative_to(folder).as_posix()}"] = path
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for name, path in sorted(files.items()):
            zipped.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()
