"""The covariates that the dose is adjusted for: position, context and the logged score."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.impressions import Impressions
from upliftrec.errors import require

_MOST_CONTEXTS = 200
_SCORE_QUANTILES = [0, 0.02, 0.15, 0.4, 0.6, 0.85, 0.98, 1]
# Each early position is its own level. Deep ones share, in steps that widen.
_POSITION_EDGES = np.unique(np.r_[np.arange(1, 22), np.geomspace(21, 2000, 16).astype(int)])


class Terms(NamedTuple):
    """A sparse design with the same number of entries in every row."""

    columns: list[Ints]
    values: list[Floats]


@dataclass(frozen=True)
class Controls:
    """Log-multipliers of the click rate. `weights` holds positions, contexts, then the score."""

    position_edges: Ints
    context_column: Ints
    """Each context value's column after the positions, with one more for unknown values."""
    n_contexts: int
    score_knots: Floats
    weights: Floats
    best: float = 0.0
    """The log-multiplier of a prominent place, which counts as 1."""
    typical: float = 1.0
    """The multiplier of the log's average place."""

    @classmethod
    def lay_out(cls, log: Impressions) -> Self:
        """Choose the columns for a log, all with weight 0."""
        deepest = 0 if log.position is None else log.position.max()
        edges = _POSITION_EDGES[deepest >= _POSITION_EDGES]
        column, n_contexts = np.zeros(log.n_contexts + 1, np.int32), 0
        if log.context is not None:
            counts = np.bincount(log.context[log.context >= 0], minlength=log.n_contexts)
            common = np.argsort(-counts, kind="stable")[:_MOST_CONTEXTS]
            column[common] = np.arange(1, len(common) + 1)
            n_contexts = len(common) + 1
        knots = np.zeros(0)
        if log.score is not None and np.ptp(log.score) > 0:
            knots = np.unique(np.quantile(log.score.astype(float), _SCORE_QUANTILES))
        return cls(
            edges, column, n_contexts, knots, np.zeros(len(edges) + 1 + n_contexts + len(knots))
        )

    def terms(self, log: Impressions, score: bool = True) -> Terms:
        columns: list[Ints] = []
        if log.position is not None:
            levels = np.searchsorted(
                self.position_edges, np.arange(_POSITION_EDGES[-1] + 1), "right"
            )
            columns.append(levels.astype(np.int32).take(log.position, mode="clip"))
        if log.context is not None and self.n_contexts:
            columns += list(len(self.position_edges) + 1 + self.context_column[log.context.T])
        values: list[Floats] = [np.ones(len(log), np.float32)] * len(columns)
        if score and log.score is not None and len(knots := self.score_knots):
            where = np.interp(log.score, knots, np.arange(len(knots)))
            below = np.minimum(where.astype(np.int32), len(knots) - 2)
            first = len(self.weights) - len(knots)
            columns += [first + below, first + below + 1]
            values += [1 - (where - below), where - below]
        return Terms(columns, values)

    def with_weights(self, weights: Floats, log: Impressions) -> Self:
        """Take fitted weights, and scale them by the places in `log`."""
        effect = replace(self, weights=weights)._effect(log)
        best = float(np.quantile(effect, 0.99))
        typical = float(np.exp(np.minimum(effect - best, 0)).mean())
        return replace(self, weights=weights, best=best, typical=typical)

    def multiplier(self, log: Impressions) -> Floats:
        """Each row's position and context, as a factor of at most 1."""
        fitted = (len(self.position_edges) > 0, self.n_contexts > 0)
        given = (log.position is not None, log.context is not None)
        if not any(fitted) or any(
            need and not have for need, have in zip(fitted, given, strict=True)
        ):
            return np.full(len(log), self.typical, np.float32)
        return np.exp(np.minimum(self._effect(log) - self.best, 0))

    def _effect(self, log: Impressions) -> Floats:
        effect = np.zeros(len(log), np.float32)
        for column in self.terms(log, score=False).columns:
            effect += self.weights.astype(np.float32)[column]
        return effect

    @property
    def score_weights(self) -> Floats:
        return self.weights[len(self.weights) - len(self.score_knots) :]

    def check(self) -> None:
        size = len(self.position_edges) + 1 + self.n_contexts + len(self.score_knots)
        require(self.weights.shape == (size,) and np.isfinite(self.weights).all(), "place weights")
        require(self.context_column.max() < max(self.n_contexts, 1), "contexts")
