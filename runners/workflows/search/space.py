"""A search's space as Optuna's distributions, and Optuna's params as the values that a trial uses."""

import json
import pkgutil
import warnings
from copy import deepcopy
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from .... import specs
from ....specs.errors import InputError
from ....specs.loading.layers import leaves
from ....specs.runs import changed, value_at
from ...pipeline.kind import Kind


class Space:
    def __init__(self, spec: specs.Spec) -> None:
        self.spec = spec
        self.search = spec.search
        self.distributions: dict[str, BaseDistribution] = {}
        self._kind: Kind = pkgutil.resolve_name(spec.implementation)
        self._choices: dict[str, dict[Any, Any]] = {}
        self._values: dict[tuple[Any, ...], dict[str, Any]] = {}
        for field, range_ in spec.search.space.items():
            if range_.choices is not None:
                # Optuna stores only plain values, so a list or a mapping goes in as its JSON.
                plain = json.loads(json.dumps(range_.choices))
                labels = [json.dumps(choice) if isinstance(choice, list | dict) else choice for choice in plain]
                self._choices[field] = dict(zip(labels, range_.choices, strict=True))
                self.distributions[field] = CategoricalDistribution(labels)
                continue
            assert range_.low is not None and range_.high is not None
            with warnings.catch_warnings(action="ignore"):  # of a high that is no whole number of steps
                if isinstance(value_at(changed(spec, {field: range_.low}), field), int):
                    found = IntDistribution(int(range_.low), int(range_.high), range_.log, int(range_.step or 1))
                else:
                    found = FloatDistribution(range_.low, range_.high, range_.log, range_.step)
            self.distributions[field] = found

    def values(self, params: dict[str, Any]) -> dict[str, Any]:
        """Optuna's params as the spec's values. A field that the kind would round is rounded already."""
        point = tuple(params[name] for name in self.distributions)
        if point not in self._values:
            proposed = {
                name: self._choices[name][params[name]] if name in self._choices else params[name]
                for name in self.distributions
            }
            self._values[point] = self._rounded(deepcopy(proposed))
        return self._values[point]

    def _rounded(self, values: dict[str, Any]) -> dict[str, Any]:
        # A choice may be a whole section, with such a field inside it.
        for location, _ in list(leaves(values)):
            *sections, name = path = list(map(str, location))
            if function := self._kind.rounded.get(".".join(path)):
                try:
                    spec = specs.check(changed(self.spec, values))
                    used = pkgutil.resolve_name(function)(spec)
                except (InputError, ValueError):
                    continue  # the trial fails, and says why
                section = values
                for key in sections:
                    section = section[key]
                section[name] = used
        return values
