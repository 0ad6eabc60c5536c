"""Condense categories, or uncategorised items, into a few groups by k-means."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import spans
from upliftrec._native.vectors import unit_rows
from upliftrec.backends.factors import click_matrix
from upliftrec.data.catalog import Catalog, Membership

_MOST_POINTS = 20_000
"""k-means learns its centres from at most this many vectors."""


def group_categories(
    catalog: Catalog, item_vectors: Floats, n_groups: int, seed: int = 0
) -> tuple[Catalog, Ints]:
    """The catalogue, and for each of its categories a group below `n_groups` (int32).

    A category's embedding is the mean of its items'. In a catalogue without categories, clusters
    of items become the categories, each its own group. No group is empty, so there may be fewer.
    """
    if not catalog.categorised:
        label = cluster(item_vectors, n_groups, seed)
        clusters = Membership.single(label, int(label.max()) + 1)
        catalog = replace(catalog, categories=clusters, categorised=True)
    n_categories = catalog.categories.n_categories
    if n_categories <= n_groups:
        return catalog, np.arange(n_categories, dtype=np.int32)
    own = catalog.categories.per_item()
    members = click_matrix(own, n_categories)
    members.data /= np.repeat(own.lengths, own.lengths)
    # Unweighted, rare categories with stray directions would each use up a group.
    return catalog, cluster(members.T @ item_vectors, n_groups, seed, weighted=True)


def cluster(vectors: Floats, n_clusters: int, seed: int = 0, weighted: bool = False) -> Ints:
    """A k-means cluster for each vector, numbered from the largest (int32).

    Only directions count: length mostly reflects popularity, which would put the whole long tail
    in one cluster. If `weighted`, a longer vector pulls harder on its centre.

    >>> cluster(np.array([[0, 1], [1, 0], [5, 1]]), 2).tolist()
    [1, 0, 0]
    """
    from sklearn.cluster import KMeans

    rows = np.flatnonzero(vectors.any(1))
    if len(rows) > _MOST_POINTS:
        rows = np.random.default_rng(seed).choice(rows, _MOST_POINTS, replace=False)
    # Rounding makes vectors that differ only by noise count as one when clamping.
    points = unit_rows(vectors[rows]).round(2) + np.float32(0)
    n_clusters = min(n_clusters, len({point.tobytes() for point in points}))
    if n_clusters <= 1:
        return np.zeros(len(vectors), np.int32)
    lengths = np.linalg.norm(vectors[rows].astype(np.float64), axis=1)
    weights = lengths / lengths.max() if weighted else None
    with threadpool_limits(1):  # With more threads, the order of its sums varies.
        means = KMeans(n_clusters, n_init=3, max_iter=50, random_state=seed % 2**32)
        means.fit(points, sample_weight=weights)
        blocks = spans(len(vectors), 65_536)
        label = np.concatenate([means.predict(unit_rows(vectors[block])) for block in blocks])
    by_size = np.argsort(-np.bincount(label), kind="stable")
    return np.argsort(by_size).astype(np.int32)[label]
