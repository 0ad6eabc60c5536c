"""A ranker's scores, among which the lowest of all marks a row that is no candidate."""

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.data.tables import Column
from upliftrec.data.values import any_numbers

RULED_OUT = -3.4e38
"""A score this low leaves its row out: minus infinity, or the padding of `implicit`'s lists."""


def read_scores(column: Column) -> Floats:
    """Numbers that are finite or minus infinity (float64)."""
    remedy = "Give each row a finite score, or -inf to leave it out."
    scores = any_numbers(column, remedy)
    column.refuse(~(scores < np.inf), "a value that is NaN or infinite", remedy)
    return scores
