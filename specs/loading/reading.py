"""From YAML text to layers that remember where each key and value was written."""

import io
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from ..base import Written
from ..errors import Origin, Problem, SpecError
from .layers import Layer, Location, Tree, dotted, nest, split

MAX_BYTES = 256 * 1024
MAX_VALUES = 20_000  # keys too, counted after aliases are expanded
MAX_DEPTH = 20
MAX_FILES = 20
TOO_LARGE = f"a spec may hold {MAX_VALUES:,} keys and values, aliases expanded, nested {MAX_DEPTH} deep."
YAML_TAG = "tag:yaml.org,2002:"


def file_layers(path: Path, problems: list[Problem], text_fields: Collection[str] = ()) -> list[Layer]:
    """The files that `path` extends, oldest first, and then `path` itself.

    The values of `text_fields` stay as they were written, even if they look like numbers, as 007 does.
    """
    return _with_extended([], path, Origin(str(path)), problems, text_fields)


def mapping_layers(mapping: Mapping[str, Any], problems: list[Problem]) -> list[Layer]:
    """As `file_layers`, for a spec that was written in Python. Paths in it start from the current folder."""
    origin = Origin("the spec")
    try:
        plain = to_jsonable_python(dict(mapping), fallback=lambda array: array.tolist())
    except (AttributeError, ValueError) as error:
        raise SpecError(Problem(origin, f"holds a value that is not plain: {error}.")) from None
    layer = _Reader(origin, Path.cwd(), problems).read(dump(plain), ())
    parent = _parent(layer, problems)
    return [layer] if parent is None else _with_extended([layer], Path(parent), layer.values[("extends",)], problems)


def _parent(layer: Layer, problems: list[Problem]) -> str | None:
    """Takes `extends` out of a layer."""
    parent = layer.data.pop("extends", None)
    if parent is not None and not isinstance(parent, str):
        raise SpecError(Problem(layer.values[("extends",)], "extends must be the path of one spec."), *problems)
    return parent


def _with_extended(
    layers: list[Layer], path: Path, named_at: Origin, problems: list[Problem], text_fields: Collection[str] = ()
) -> list[Layer]:
    """Puts `path`, and all that it extends, before `layers`."""
    seen: list[Path] = []
    while True:
        try:
            with path.open("rb") as file:
                text = file.read(MAX_BYTES + 1)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise SpecError(Problem(named_at, f"cannot read {path}: {reason}."), *problems) from None
        if path.resolve() in seen or len(seen) == MAX_FILES:
            message = f"extends goes round in a circle, or through more than {MAX_FILES} files, at {path}."
            raise SpecError(Problem(named_at, message), *problems)
        if len(text) > MAX_BYTES:
            raise SpecError(Problem(named_at, f"{path} is over the limit of {MAX_BYTES // 1024} KiB for a spec."))
        seen.append(path.resolve())
        layer = _Reader(Origin(str(path)), path.absolute().parent.resolve(), problems, text_fields).read(text, ())
        layers.insert(0, layer)
        parent = _parent(layer, problems)
        if parent is None:
            return layers
        named_at = layer.values[("extends",)]
        path = path.parent / parent


def option_layer(assignment: str, problems: list[Problem]) -> Layer:
    """The layer of one `--set field=value`. The value is YAML, and paths in it start from the current folder."""
    origin = Origin(f"--set {assignment}")
    key, equals, value = assignment.partition("=")
    if not (equals and key.strip() and value.strip()):
        raise SpecError(Problem(origin, "write it as field=value, such as --set repeats=3."), *problems)
    layer = _Reader(origin, Path.cwd(), problems).read(value, split(key.strip()))
    return Layer(layer.data, origin)


def dump(tree: Tree) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # pyright: ignore[reportAttributeAccessIssue]
    yaml.dump(tree, text)
    return text.getvalue()


class _TooManyNodes(Exception):
    pass


class _CountingComposer(Composer):
    """Stops at the limits, since parsing all of a large file would take seconds, and a deep one overflows the stack."""

    count = 0
    nesting = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.count += 1
        if self.count > MAX_VALUES or self.nesting >= 2 * MAX_DEPTH:
            raise _TooManyNodes
        self.nesting += 1
        node = super().compose_node(parent, index)
        self.nesting -= 1
        return node


class _Reader:
    """Builds plain values from YAML's node tree. No tag can construct an object, so a spec runs no code."""

    def __init__(
        self, origin: Origin, folder: Path, problems: list[Problem], text_fields: Collection[str] = ()
    ) -> None:
        self.text_fields = text_fields
        self.origin, self.folder, self.problems = origin, folder, problems
        self.yaml = YAML(typ="safe", pure=True)
        self.keys: dict[Location, Origin] = {}
        self.values: dict[Location, Origin] = {}
        self.lines: list[str] = []
        self.count = 0

    def read(self, text: bytes | str, under: Location) -> Layer:
        try:
            with warnings.catch_warnings(action="ignore"):
                self.yaml.Composer = _CountingComposer
                root = self.yaml.compose(text)
                data = nest(under, None if root is None else self._value(root, under))
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
            cause = ", ".join(part for part in (error.context, error.problem) if part)
            raise SpecError(Problem(self._at(mark), f"this is not valid YAML: {cause}.{hint}")) from None
        except _TooManyNodes:
            raise SpecError(Problem(self.origin, TOO_LARGE)) from None
        except (AssertionError, ValueError, OverflowError) as error:  # such as of an escape that is no character
            raise SpecError(Problem(self.origin, f"this is not valid YAML: {error}.")) from None
        except RecursionError:
            raise SpecError(Problem(self.origin, "a mapping includes itself through <<.")) from None
        except YAMLError as error:
            cause = str(error).splitlines()[0]
            raise SpecError(Problem(self.origin, f"this is not UTF-8 text: {cause}.")) from None
        if not isinstance(data, dict):
            raise SpecError(Problem(self.origin, "a spec is a YAML mapping, such as `kind: halo_mass`."))
        return Layer(data, self.origin, self.keys, self.values)

    def _at(self, start: Any, end: Any = None) -> Origin:
        if self.origin.source.startswith("--set "):
            return self.origin
        self.lines = self.lines or start.buffer.strip("\0\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
        line = self.lines[start.line] if start.line < len(self.lines) else ""
        width = end.column - start.column if end is not None and end.line == start.line else 1
        return Origin(self.origin.source, start.line + 1, start.column + 1, width, line)

    def _count(self, location: Location, origin: Origin) -> None:
        self.count += 1
        if self.count > MAX_VALUES or len(location) > MAX_DEPTH:
            raise SpecError(Problem(origin, TOO_LARGE))

    def _value(self, node: Node, location: Location) -> Any:
        origin = self._at(node.start_mark, node.end_mark)
        if isinstance(node, ScalarNode) and not node.value and not node.style:
            # The parser places an empty value at whatever follows it, which may be lines further on.
            origin = self.keys.get(location, origin)
        self.values[location] = origin
        self._count(location, origin)
        tag = str(node.tag).removeprefix(YAML_TAG)
        if isinstance(node, MappingNode) and tag == "map":
            return self._mapping(node, location)
        if isinstance(node, SequenceNode) and tag == "seq":
            return [self._value(item, (*location, index)) for index, item in enumerate(node.value)]
        is_kept_as_text = tag in ("int", "float", "bool") and dotted(location) in self.text_fields
        if isinstance(node, ScalarNode) and (tag in ("str", "timestamp") or is_kept_as_text):
            text = Written(node.value)
            text.folder = self.folder
            return text
        if isinstance(node, ScalarNode) and tag in ("int", "float", "bool", "null"):
            try:
                return self.yaml.constructor.construct_object(node)
            except (ValueError, KeyError, IndexError):
                raise SpecError(Problem(origin, f"this is not a valid {tag}.")) from None
        raise SpecError(Problem(origin, f"a spec holds plain values only, not the YAML type {tag}."))

    def _mapping(self, node: MappingNode, location: Location) -> Tree:
        mapping: Tree = {}
        included: Tree = {}
        written: set[str] = set()
        for key_node, value_node in node.value:
            origin = self._at(key_node.start_mark, key_node.end_mark)
            if not isinstance(key_node, ScalarNode):
                raise SpecError(Problem(origin, "a key must be a plain name."))
            if str(key_node.tag) == YAML_TAG + "merge":
                included = self._included(value_node, location, origin) | included
                continue
            full = split(key_node.value, location)
            self._count(full, origin)
            if key_node.value in written:
                self.problems.append(Problem(origin, f"{dotted(full)} is given twice."))
                continue
            written.add(key_node.value)
            for depth in range(len(location) + 1, len(full) + 1):
                self.keys[full[:depth]] = self.values[full[:depth]] = origin
            self._insert(mapping, nest(full[len(location) :], self._value(value_node, full)), location, origin)
        return included | mapping

    def _included(self, node: Node, location: Location, origin: Origin) -> Tree:
        """What `<<` brings in."""
        parts = node.value if isinstance(node, SequenceNode) else [node]
        if not all(isinstance(part, MappingNode) for part in parts):
            raise SpecError(Problem(origin, "<< takes a mapping or a list of mappings."))
        return {key: value for part in reversed(parts) for key, value in self._value(part, location).items()}

    def _insert(self, mapping: Tree, addition: Tree, location: Location, origin: Origin) -> None:
        """Joins `image.size` to an earlier `image.resolution`, and refuses a value given twice."""
        for key, value in addition.items():
            if key not in mapping:
                mapping[key] = value
            elif isinstance(mapping[key], dict) and isinstance(value, dict):
                self._insert(mapping[key], value, (*location, key), origin)
            else:
                self.problems.append(Problem(origin, f"{dotted((*location, key))} is given twice."))
