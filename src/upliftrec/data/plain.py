"""Turn a request's lists into arrays without Polars, whose calls cost tens of microseconds."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from upliftrec._native.arrays import Array

FEW = 10_000
"""Up to this many values are read without Polars."""


def packed(values: Sequence[Any], code: str) -> Array | None:
    """`values` as int64 (code "q") or float64 ("d"), or None if one of them is no such number.

    Several times as fast as `np.array`, which would also round floats and parse text.

    >>> packed([1, 2], "q"), packed([1, 2.5], "q"), packed([1, "2"], "d")
    (array([1, 2]), None, None)
    """
    array = np.empty(len(values), np.int64 if code == "q" else np.float64)
    try:
        _packer(len(values), code)(array, 0, *values)
    except (struct.error, TypeError, OverflowError):
        return None
    return array


@lru_cache(maxsize=1024)
def _packer(count: int, code: str) -> Callable[..., None]:
    return struct.Struct(f"{count}{code}").pack_into


def short_list(values: Any) -> Sequence[Any] | None:
    """A list, or an array of text or objects, if it has rows but no more than a request may."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "OU":
        return values.tolist() if 0 < len(values) <= FEW else None
    return values if isinstance(values, list | tuple) and 0 < len(values) <= FEW else None


def plain_numbers(values: Any) -> Array | None:
    """A list or a NumPy array as numbers, if it holds nothing else."""
    if type(values) is np.ndarray:
        return values if values.ndim == 1 and values.dtype.kind in "biuf" else None
    if not isinstance(values, list | tuple):
        return None
    whole = packed(values, "q")
    return packed(values, "d") if whole is None else whole
