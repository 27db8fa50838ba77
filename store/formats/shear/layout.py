"""What each column of a catalogue is for. A header settles it, before any row is read."""

from dataclasses import dataclass

from ....specs.conditions import Condition
from ....specs.errors import InputError
from ..tables.columns import Table
from ..tables.selection import column_of
from .roles import find_roles, is_named_as_shear, named_table
from .settings import Settings


@dataclass(frozen=True)
class Layout:
    settings: Settings
    roles: dict[str, int]  # the column of each role, and of the response
    conditions: list[Condition]
    selecting: list[int]
    unused: list[int]
    ignored: set[int]
    shapes: str | None  # None if neither the settings nor the names say
    lacks_redshifts: bool  # which are needed

    @classmethod
    def of(cls, table: Table, settings: Settings, needs_redshifts: bool = False) -> "Layout":
        table = named_table(table, settings.columns)
        roles = find_roles(table, settings, needs_redshifts)
        if isinstance(settings.response, str):
            roles["response"] = table.require(settings.response)
        if unknown := set(settings.units) - {"ra", "dec"}:
            raise InputError(
                f"`units` names {', '.join(sorted(unknown))}, but a catalogue takes units only for ra and dec."
            )
        conditions = [Condition.parse(written) for written in settings.where]
        selecting = list(dict.fromkeys(column_of(table, condition) for condition in conditions))
        unused = [column for column in range(len(table.names)) if column not in (*roles.values(), *selecting)]
        ignored = {column for name in settings.ignore for column in _columns_named(table, name)}
        if both := ignored & set(roles.values()):
            raise InputError(f"{table.path}: {table.name(min(both))} is both used and in `ignore`.")
        shapes = settings.shapes
        if shapes is None and all(is_named_as_shear(table.name(roles[role])) for role in ("g1", "g2")):
            shapes = "shear"
        return cls(
            settings, roles, conditions, selecting, unused, ignored, shapes, needs_redshifts and "z" not in roles
        )

    @property
    def questioned(self) -> list[int]:
        """The unused columns that may raise a question."""
        return [column for column in self.unused if column not in self.ignored]

    def labelled(self, table: Table) -> Table:
        """With the names and units that the settings add."""
        table = named_table(table, self.settings.columns)
        return table.with_units({self.roles[role]: unit for role, unit in self.settings.units.items()})


def _columns_named(table: Table, name: str) -> list[int]:
    """A vector's name stands for all its components."""
    components = [column for column, other in enumerate(table.names) if other.startswith(f"{name}[")]
    return components or [table.require(name)]
