"""The hierarchical contextual bandit (Song and others, 2022)."""

import warnings
from hashlib import sha1
from typing import NamedTuple

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec.data.lists import Candidates
from upliftrec.ranking.policies.greedy import fill_users, take_in_order
from upliftrec.ranking.policies.protocol import Knowledge
from upliftrec.ranking.policies.ridge import exposures, upper_bounds, vectors_of
from upliftrec.settings import Settings

_POINTS_PER_CLUSTER = 32
"""k-means learns its centres from a sample of at most this many points for each."""


class Level(NamedTuple):
    """One depth of the tree."""

    node: Ints
    """The node above each item."""
    vectors: Floats
    """Each node's vector: the mean of its members'."""


_latest: dict[tuple[object, ...], list[Level]] = {}
"""The last tree built. Every batch of users needs the same one."""


class HCB(Settings):
    """Descends a tree of item clusters, with one LinUCB model per user and depth.

    The ranker's scores only break ties. A user with no history keeps the ranker's list.
    """

    explore: float = Field(0.5, ge=0)
    """Weight of the uncertainty at every depth (α)."""
    leaves: int | None = Field(None, ge=1)
    """Clusters of items. By default, the number of items to the power of 2/3."""
    parents: int | None = Field(None, ge=1)
    """Clusters of leaves. By default, the square root of their number."""

    def select(self, candidates: Candidates, knowledge: Knowledge, n: int) -> Ints:
        levels = self.tree(knowledge.item_vectors, knowledge.seed)

        def fill(user: int, rows: slice, pinned: Bools, chosen: Ints) -> None:
            seen, clicked = exposures(knowledge, user)
            items = candidates.item[rows]
            known = (items >= 0) & (items < len(knowledge.item_vectors))
            # No reward arrives between descents, so they empty the best node before the next.
            keys: list[Array] = []
            for level in levels if len(seen) else []:
                node = np.where(known, level.node[np.where(known, items, 0)], -1)
                nodes, first, place = np.unique(node, return_index=True, return_inverse=True)
                contexts = vectors_of(level.vectors, nodes)
                history = vectors_of(level.vectors, level.node[seen])
                bound = upper_bounds(contexts, history, clicked, self.explore)
                keys += [-bound[place], first[place]]
            take_in_order(np.lexsort([np.arange(len(items)), *keys[::-1]]), pinned, chosen)

        return fill_users(fill, candidates, n)

    def tree(self, vectors: Floats, seed: int) -> list[Level]:
        """The parents, the leaves and the items themselves."""
        digest = sha1(np.ascontiguousarray(vectors).data, usedforsecurity=False).digest()
        key = digest, vectors.shape, self.leaves, self.parents, seed
        if (levels := _latest.get(key)) is None:
            leaves = _cluster(vectors, self.leaves or round(len(vectors) ** (2 / 3)), seed)
            above = _cluster(
                leaves.vectors, self.parents or round(len(leaves.vectors) ** 0.5), seed
            )
            levels = [Level(above.node[leaves.node], above.vectors), leaves]
            _latest.clear()
            _latest[key] = levels
        return [*levels, Level(np.arange(len(vectors)), vectors)]


def _cluster(vectors: Floats, count: int, seed: int) -> Level:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    count = min(count, len(vectors))
    sample = np.random.default_rng(seed).permutation(len(vectors))[: _POINTS_PER_CLUSTER * count]
    means = KMeans(count, init=vectors[sample[:count]], n_init=1, max_iter=20)
    # With more threads, the order of its sums varies. Equal vectors may leave clusters empty.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        node = np.unique(means.fit(vectors[sample]).predict(vectors), return_inverse=True)[1]
    sums = np.column_stack([np.bincount(node, column) for column in vectors.T])
    return Level(node, sums / np.bincount(node)[:, None])
