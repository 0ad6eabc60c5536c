"""Read the arm that each row of a log was served under."""

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.arms import ARMS, NO_ARM, OUTSIDE, UNKNOWN_ARM
from upliftrec.data.tables import Column
from upliftrec.data.values import is_text, to_array

_CODES = {name: code for code, name in enumerate(ARMS)} | {OUTSIDE: NO_ARM, "": NO_ARM}


def read_arms(column: Column) -> Ints:
    """Each row's place in `ARMS` (int8). Nothing is refused: the name may mean something else."""
    values = column.values
    if not is_text(values):
        return np.full(len(values), NO_ARM, np.int8)
    text = values.cast(pl.String).fill_null("")
    names = text.unique()
    plain = names.str.strip_chars().str.to_lowercase()
    codes = plain.replace_strict(_CODES, default=UNKNOWN_ARM, return_dtype=pl.Int8)
    return to_array(text.replace_strict(names, codes, return_dtype=pl.Int8), np.int8)
