"""How a model reads a new catalogue: as its own was read, so far as the new one has the same columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...store.formats.shear.settings import Settings
from ...store.formats.tables.columns import Table


def settings_for(table: Table, own: Settings, used: Mapping[str, str], given: Mapping[str, Any]) -> Settings:
    """`own` read the model's catalogue, and `used` names its column for each role. What is `given` replaces them."""
    if not table.names:
        return replace(own, **given)
    present = {role: name for role, name in used.items() if table.find(name) is not None}
    ignore = [name for name in own.ignore if any(name in (other, other.partition("[")[0]) for other in table.names)]
    named = given.get("columns")
    is_renamed = isinstance(named, Mapping) and named.get("g1", used["g1"]) != used["g1"]
    if isinstance(named, list):
        is_renamed = used["g1"] not in named
    # What was said of one pair of shape columns says nothing about another.
    if is_renamed or "g1" not in present or "g2" not in present:
        return replace(Settings(where=own.where, ignore=ignore), **given)
    # A missing m must be refused. A position or a weight may be found under another name.
    columns = {role: name for role, name in used.items() if role == "m" or (role in present and role != "response")}
    units = {
        role: unit for role, unit in own.units.items() if role in present and not table.unit(table.require(used[role]))
    }
    settings = replace(replace(own, columns=columns, units=units, ignore=ignore), **given)
    if isinstance(named, Mapping):
        return replace(settings, columns=columns | dict(named))
    return settings
