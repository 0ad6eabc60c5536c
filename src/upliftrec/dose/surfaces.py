"""A click model for each value of a context column, where their effects differ."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.layout import Weights
from upliftrec.errors import require

UNKNOWN = -1
"""The surface of a request that gives no context, or one that the log never had."""
OTHERS = "any other"
"""The name of the last surface, if rare values share it."""


@dataclass(frozen=True)
class Surfaces:
    name: str
    column: int
    """The context column, by name and by its place among them."""
    of_code: Ints
    """The surface of each context code."""
    names: tuple[str, ...]
    models: tuple[ClickModel, ...]

    def of(self, context: Ints) -> Ints:
        """For each row of context codes."""
        return self._of_code[context[:, self.column]]

    def model(self, surface: int) -> ClickModel:
        return self.mildest if surface == UNKNOWN else self.models[surface]

    @cached_property
    def _of_code(self) -> Ints:
        return np.append(self.of_code, UNKNOWN)

    @cached_property
    def mildest(self) -> ClickModel:
        """Each effect as it is where it is weakest, which is safe on any surface."""
        models = self.models
        model = min(models, key=lambda x: (_size(x.curves.acted_on), x.misses_interests))
        totals = min((x.totals for x in models), key=lambda x: _size(x.long_run) if x else np.inf)
        memory, page = model.memory, model.page
        if memory is not None:
            weights = _weakest(x.memory.weights if x.memory else {} for x in models)
            memory = replace(memory, weights=weights)
        if page is not None:
            page = replace(page, weights=_weakest(x.page_weights for x in models))
        return replace(model, totals=totals, memory=memory, page=page)

    @property
    def most_affected(self) -> str:
        """The name of the surface with the largest effects."""
        sizes = [
            (x.acts, _size(x.curves.acted_on) + sum(map(_size, x.page_weights.values())))
            for name, x in zip(self.names, self.models, strict=True)
            if name != OTHERS
        ]
        return self.names[sizes.index(max(sizes))]

    def check(self) -> None:
        require(1 < len(self.models) == len(self.names) and self.column >= 0, "surfaces")
        require(self.of_code.ndim == 1 and self.of_code.dtype.kind == "i", "surfaces")
        require(((self.of_code >= 0) & (self.of_code < len(self.models))).all(), "surfaces")


def _size(effect: Floats) -> float:
    return float(np.vdot(effect, effect))


def _weakest(surfaces: Iterable[Weights]) -> Weights:
    first, *others = surfaces
    common = (name for name in first if all(name in x for x in others))
    return {name: min((x[name] for x in (first, *others)), key=_size) for name in common}
