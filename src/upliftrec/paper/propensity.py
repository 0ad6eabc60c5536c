"""How likely each sample's treatment was, given its history (the paper's Eq. 5)."""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.vectors import checked_vectors, unit_rows
from upliftrec.errors import InputError
from upliftrec.paper.neighbors import visit_neighbors


def discretize(shares: Floats, bins: int) -> Ints:
    """Each share times `bins`, to the nearest whole number, with halves rounded down (Dis).

    >>> discretize(np.array([0.0, 0.25, 0.26, 1.0]), 6).tolist()
    [0, 1, 2, 6]
    """
    shares = np.asarray(shares, np.float64)
    wrong = ~((shares >= 0) & (shares <= 1 + 1e-6))
    if wrong.any():
        raise InputError(
            f"Row {np.argwhere(wrong)[0][0]} holds a share of {shares[wrong][0]}. "
            "Give shares between 0 and 1."
        )
    if not 1 <= bins <= 1000:
        raise InputError(f"bins = {bins}. Give a whole number from 1 to 1000.")
    return np.ascontiguousarray(np.ceil((shares - 1e-7) * bins - 0.5), np.int16)


def propensity(
    sample_vectors: Floats, treatment: Floats, *, bins: int, neighbors: int, floor: float = 0.01
) -> Floats:
    """Samples by groups: the share of a sample's nearest, itself included, that are in its bin."""
    if neighbors < 1:
        raise InputError(f"neighbors = {neighbors}. Give at least 1.")
    own = discretize(treatment, bins)
    pool = unit_rows(checked_vectors(sample_vectors, "sample", len(own)))
    by_group = np.ascontiguousarray(own.T)
    alike = np.empty(own.shape, np.int64)

    def count(span: slice, nearest: Ints) -> None:
        _count_alike(nearest, by_group, own[span], alike[span])

    visit_neighbors(None, pool, neighbors, count, "Estimating propensities")
    return np.maximum(alike / min(neighbors, len(pool)), floor)


@kernel
def _count_alike(nearest: Ints, by_group: Ints, own: Ints, alike: Ints) -> None:
    for sample in range(len(nearest)):
        for group in range(len(by_group)):
            others, mine, count = by_group[group], own[sample, group], 0
            for k in range(nearest.shape[1]):
                count += others[np.uint32(nearest[sample, k])] == mine
            alike[sample, group] = count
