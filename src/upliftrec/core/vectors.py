"""Small operations on tables of vectors."""

import numpy as np

from upliftrec.core.arrays import Floats


def unit_rows(vectors: Floats) -> Floats:
    """Each row at length 1 (float32), so that products are cosines. A zero row stays zero.

    >>> unit_rows(np.array([[0, 2], [0, 0]])).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    return np.ascontiguousarray(vectors / np.where(lengths > 0, lengths, 1)[:, None], np.float32)
