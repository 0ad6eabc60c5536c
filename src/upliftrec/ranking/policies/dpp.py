"""Greedy inference for a determinantal point process (Chen, Zhang and Zhou, 2018)."""

import numpy as np
from pydantic import Field

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.lists import Candidates
from upliftrec.ranking.policies.greedy import (
    Tradeoff,
    directions,
    dot,
    fill_blocks,
    relevance_of,
    take_best,
)
from upliftrec.ranking.policies.protocol import Knowledge

_SPANNED = 1e-5
"""Less of an item than this, outside the span of the list, is float32 rounding."""


class DPP(Tradeoff):
    """Greedily maximises θ·Σ score + (1 − θ)·ln det K, where K is (1 + cosine) / 2."""

    relevance: float = Field(0.7, ge=0, lt=1)
    """Weight of the scores against the volume that the list spans (θ)."""

    def select(self, candidates: Candidates, knowledge: Knowledge, n: int) -> Ints:
        vectors = np.ascontiguousarray(knowledge.item_vectors, np.float32)
        power = self.relevance / (1 - self.relevance)
        return fill_blocks(_fill, candidates, n, candidates.item, vectors, power, self.rescale)


@kernel
def choose(unit: Floats, weight: Floats, pinned: Bools, chosen: Ints) -> float:
    """Fill `chosen`, and return its determinant under L = √weight · K · √weight.

    Once the list spans every candidate, the rest go by score.
    """
    n, m = len(chosen), len(unit)
    factor = np.empty((m, min(n, m)))  # Each candidate's row of the Cholesky factor of K.
    basis, compared = np.empty(n, np.int64), np.zeros(m, np.int64)
    residual, gain, free = np.ones(m), weight.copy(), np.ones(m, np.bool_)
    determinant, rank = 1.0, 0
    for step in range(min(n, m)):
        # Gains only fall, so a row that is already behind need not be brought up to date.
        most = -np.inf
        for i in range(m):
            if free[i]:
                while compared[i] < rank and (gain[i] > most or pinned[i]):
                    k, j = compared[i], basis[compared[i]]
                    part = (1 + dot(unit[i], unit[j])) / 2
                    for before in range(k):
                        part -= factor[i, before] * factor[j, before]
                    factor[i, k] = part / np.sqrt(residual[j])
                    residual[i] -= factor[i, k] ** 2
                    gain[i] = weight[i] * residual[i] if residual[i] >= _SPANNED else -1.0
                    compared[i] += 1
                most = max(most, gain[i])
        best = chosen[step] = take_best(gain, free, pinned, n - step)
        determinant *= max(gain[best], 0.0)
        if residual[best] >= _SPANNED:
            basis[rank] = best
            rank += 1
    return determinant


@kernel
def _fill(
    indptr: Ints,
    score: Floats,
    pinned: Bools,
    lists: Ints,
    item: Ints,
    vectors: Floats,
    power: float,
    rescale: bool,
) -> None:
    for user in range(len(lists)):
        start, stop = indptr[user], indptr[user + 1]
        weight = relevance_of(score[start:stop], rescale)
        # Relative to the best score, which is overwritten last, so that nothing overflows.
        for i in range(len(weight) - 1, -1, -1):
            weight[i] = np.exp(power * weight[i] - power * weight[0])
        choose(directions(vectors, item[start:stop]), weight, pinned[start:stop], lists[user])
