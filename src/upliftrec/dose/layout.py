"""Named groups of coefficients, laid out as one vector."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose.regression import Estimate, Likelihood

Weights = dict[str, Floats]
"""Coefficients by the name of their group. One that is left out counts for nothing."""


class Layout:
    @cached_property
    def priors(self) -> dict[str, Floats]:
        """Each is coefficients by k. Its product with k standard normals is a plausible set."""
        raise NotImplementedError

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum([0, *map(len, self.priors.values())]).tolist()
        return {name: slice(ends[k], ends[k + 1]) for k, name in enumerate(self.priors)}

    @property
    def size(self) -> int:
        return sum(map(len, self.priors.values()))

    def __contains__(self, name: str) -> bool:
        return name in self.priors

    def prior(self, names: Iterable[str]) -> Floats:
        """The joint prior of some groups, which holds the others at 0."""
        blocks = [self.embed(name, self.priors[name]) for name in names]
        return np.hstack([np.zeros((self.size, 0)), *blocks])

    def embed(self, name: str, rows: Floats) -> Floats:
        """`rows`, which are one group's, among zeros for the others."""
        whole = np.zeros((self.size, *rows.shape[1:]))
        whole[self.spans[name]] = rows
        return whole

    def split(self, vector: Floats, names: Iterable[str]) -> Weights:
        return {name: vector[self.spans[name]] for name in names}

    def join(self, weights: Weights) -> Floats:
        return sum((self.embed(name, x) for name, x in weights.items()), np.zeros(self.size))

    def likelihood(self, whole: Likelihood, name: str, given: Iterable[str]) -> Likelihood:
        """That of one group, when those `given` adapt and the rest are 0."""
        return whole.profile(self.spans[name], self.prior(x for x in given if x != name))

    def multiple(self, whole: Likelihood, weights: Weights, given: Iterable[str]) -> Estimate:
        """The multiple of some groups' weights that fits best, when the others `given` adapt."""
        wanted = np.concatenate([np.arange(self.size)[self.spans[name]] for name in weights])
        found = whole.profile(wanted, self.prior(x for x in given if x not in weights))
        return found.multiple_of(self.join(weights)[wanted])
