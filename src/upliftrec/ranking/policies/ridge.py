"""A user's ridge regression on item vectors, which PMF-α-β and the bandits share."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.ranking.policies.protocol import Knowledge


def times_covariance(vectors: Floats, history: Floats) -> Floats:
    """`vectors` times A⁻¹, where A = I + historyᵀ·history. It solves the smaller system."""
    n_rows, n_dimensions = history.shape
    if n_rows >= n_dimensions:
        return vectors @ np.linalg.inv(np.eye(n_dimensions) + history.T @ history)
    inverse = np.linalg.inv(np.eye(n_rows) + history @ history.T)
    return vectors - (vectors @ history.T) @ (inverse @ history)


def upper_bounds(contexts: Floats, history: Floats, reward: Bools, explore: float) -> Floats:
    """xᵀA⁻¹b + α·√(xᵀA⁻¹x) for each context x, after observing each row of `history`."""
    spread = times_covariance(contexts, history)
    variance = np.einsum("ij,ij->i", spread, contexts).clip(0)
    return spread @ history[reward].sum(0) + explore * np.sqrt(variance)


def vectors_of(table: Floats, items: Ints) -> Floats:
    """Rows of `table` (float64). An unknown item stands at the mean of the known ones."""
    known = (items >= 0) & (items < len(table))
    if known.all():
        return table[items].astype(np.float64)
    vectors = np.empty((len(items), table.shape[1]))
    vectors[known] = table[items[known]]
    vectors[~known] = vectors[known].mean(0) if known.any() else 0
    return vectors


def exposures(knowledge: Knowledge, user: int) -> tuple[Ints, Bools]:
    """The fitted items that a user saw, and whether they clicked each."""
    seen = knowledge.seen[user]
    seen = seen[seen < len(knowledge.item_vectors)]
    return seen, np.isin(seen, knowledge.clicked[user])
