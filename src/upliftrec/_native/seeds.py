"""Randomness that depends on a seed and a key, never on batch order."""

import numpy as np

from upliftrec._native.arrays import Int, Real
from upliftrec._native.jit import kernel

DEFAULT_SEED = 0


@kernel
def mix(state: Int, value: Int) -> np.int64:
    """Hash `value` into `state`, with SplitMix64's constants. The result is in [0, 2**63)."""
    x = (np.uint64(state) + np.uint64(0x9E3779B97F4A7C15)) * np.uint64(0xBF58476D1CE4E5B9)
    x ^= np.uint64(value) + (x >> np.uint64(29))
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1))


@kernel
def uniform(state: Int, value: Int) -> Real:
    """A number in [0, 1) that `state` and `value` determine."""
    return (mix(state, value) >> 10) / 2.0**53
