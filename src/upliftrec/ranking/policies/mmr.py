"""Maximal marginal relevance (Carbonell and Goldstein, 1998)."""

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


class MMR(Tradeoff):
    """Adds the item with the best score, less its greatest cosine to any item chosen so far."""

    relevance: float = Field(0.7, ge=0, le=1)
    """Weight of the score against similarity (λ). 1 keeps the ranker's list."""

    def select(self, candidates: Candidates, knowledge: Knowledge, n: int) -> Ints:
        vectors = np.ascontiguousarray(knowledge.item_vectors, np.float32)
        weights = self.relevance, 1 - self.relevance
        return fill_blocks(_fill, candidates, n, candidates.item, vectors, *weights, self.rescale)


@kernel
def _choose(unit: Floats, merit: Floats, penalty: float, pinned: Bools, chosen: Ints) -> None:
    n, m = len(chosen), len(unit)
    gain, free, compared = merit.copy(), np.ones(m, np.bool_), np.zeros(m, np.int64)
    for step in range(min(n, m)):
        # Gains only fall, so a row that is already behind need not be brought up to date.
        most = -np.inf
        for i in range(m):
            if free[i]:
                while compared[i] < step and (gain[i] > most or pinned[i] or not compared[i]):
                    against = merit[i] - penalty * dot(unit[i], unit[chosen[compared[i]]])
                    gain[i] = min(gain[i], against) if compared[i] else against
                    compared[i] += 1
                most = max(most, gain[i])
        chosen[step] = take_best(gain, free, pinned, n - step)


@kernel
def _fill(
    indptr: Ints,
    score: Floats,
    pinned: Bools,
    lists: Ints,
    item: Ints,
    vectors: Floats,
    weight: float,
    penalty: float,
    rescale: bool,
) -> None:
    for user in range(len(lists)):
        start, stop = indptr[user], indptr[user + 1]
        merit = relevance_of(score[start:stop], rescale)
        for i in range(len(merit)):
            merit[i] *= weight
        _choose(
            directions(vectors, item[start:stop]), merit, penalty, pinned[start:stop], lists[user]
        )
