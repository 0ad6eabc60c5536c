"""PMF-α-β (Sha, Wu and Niu, 2016). The formulas are a reconstruction, not the paper's text."""

import numpy as np
from pydantic import Field

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.lists import Candidates
from upliftrec.ranking.policies.greedy import Tradeoff, fill_users, relevance_of, take_best
from upliftrec.ranking.policies.protocol import Knowledge
from upliftrec.ranking.policies.ridge import exposures, times_covariance, vectors_of


class PMF(Tradeoff):
    """Greedily maximises scores, plus interest coverage, plus distances between the items."""

    coverage: float = Field(0.1, ge=0)
    """Weight of what the list would reveal about the user, beyond their clicks so far (α)."""
    diversity: float = Field(0.01, ge=0)
    """Weight of the distances between the list's item vectors (β)."""

    def select(self, candidates: Candidates, knowledge: Knowledge, n: int) -> Ints:
        def fill(user: int, rows: slice, pinned: Bools, chosen: Ints) -> None:
            seen, clicked = exposures(knowledge, user)
            vectors = vectors_of(knowledge.item_vectors, candidates.item[rows])
            spread = times_covariance(vectors, vectors_of(knowledge.item_vectors, seen[clicked]))
            score = relevance_of(candidates.score[rows], self.rescale)
            choose(score, vectors, spread, self.coverage, self.diversity, pinned, chosen)

        return fill_users(fill, candidates, n)


@kernel
def choose(
    score: Floats,
    vectors: Floats,
    spread: Floats,
    coverage: float,
    diversity: float,
    pinned: Bools,
    chosen: Ints,
) -> float:
    """Fill `chosen`, and return the sum of its gains. `spread`, the vectors times Σ, is used up."""
    n, (m, n_dimensions) = len(chosen), vectors.shape
    distance, gain, free = np.zeros(m), np.empty(m), np.ones(m, np.bool_)
    variance, total = np.empty(m), 0.0
    for step in range(min(n, m)):
        for i in range(m):
            own = 0.0
            for d in range(n_dimensions):
                own += spread[i, d] * vectors[i, d]
            variance[i] = max(own, 0.0)
            gain[i] = score[i] + coverage / 2 * np.log1p(variance[i]) + diversity * distance[i]
        best = chosen[step] = take_best(gain, free, pinned, n - step)
        total += gain[best]
        revealed = spread[best].copy()
        for i in range(m):
            shared = square = 0.0
            for d in range(n_dimensions):
                shared += revealed[d] * vectors[i, d]
                square += (vectors[i, d] - vectors[best, d]) ** 2
            distance[i] += np.sqrt(square)
            shared /= 1 + variance[best]
            for d in range(n_dimensions):
                spread[i, d] -= shared * revealed[d]
    return total
