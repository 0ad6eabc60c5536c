"""Random numbers that a user and a day decide, whoever else is asked about."""

from enum import IntEnum

import numpy as np
from scipy.special import ndtri

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.seeds import mix, uniform


class Draw(IntEnum):
    """What the numbers are for. Each purpose has its own stream."""

    EAGERNESS = 0
    MOOD = 1
    TREND = 2
    POOL = 3
    SHUFFLE = 4
    LENGTH = 5
    ANONYMOUS = 6
    PHASE = 7
    DRIFT = 8

    def uniform(self, seed: int, day: int, keys: Ints, width: int = 1) -> Floats:
        """A row of `width` numbers in [0, 1) for each key."""
        return _table(seed % 2**63, int(self), int(day), keys.astype(np.int64), width)

    def normal(self, seed: int, day: int, keys: Ints, width: int = 1) -> Floats:
        """The same, from the standard normal distribution."""
        return ndtri(self.uniform(seed, day, keys, width).clip(1e-12)).astype(np.float32)


@kernel
def _table(seed: int, stream: int, day: int, keys: Ints, width: int) -> Floats:
    today = mix(mix(seed, stream), day)
    table = np.empty((len(keys), width))
    for row in range(len(keys)):
        state = mix(today, keys[row])
        for column in range(width):
            table[row, column] = uniform(state, column)
    return table
