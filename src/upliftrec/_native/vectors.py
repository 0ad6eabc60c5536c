"""Small operations on tables of vectors."""

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.errors import InputError


def unit_rows(vectors: Floats) -> Floats:
    """Each row at length 1 (float32), so that products are cosines. A zero row stays zero.

    >>> unit_rows(np.array([[0, 2], [0, 0]])).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    return np.ascontiguousarray(vectors / np.where(lengths > 0, lengths, 1)[:, None], np.float32)


def checked_vectors(vectors: object, kind: str, n_rows: int | None = None) -> Floats:
    """Someone's embeddings as a finite float32 table, of `n_rows` rows if that is given."""
    table = np.ascontiguousarray(vectors, np.float32)
    if table.ndim != 2 or 0 in table.shape or n_rows not in (None, len(table)):
        count = "" if n_rows is None else f", {n_rows} in all"
        raise InputError(
            f"The {kind} vectors have shape {table.shape}. Give one row per {kind}{count}."
        )
    broken = np.flatnonzero(~np.isfinite(table).all(1))
    if len(broken):
        raise InputError(
            f"Row {broken[0]} of the {kind} vectors holds NaN or infinity. Give finite numbers."
        )
    return table
