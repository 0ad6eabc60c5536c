"""Find integers among sorted, distinct ones in constant time."""

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec._native.jit import kernel


def is_dense(low: int, high: int, count: int) -> bool:
    """Whether a table with a slot for every number from `low` to `high` is affordable."""
    return high - low < 8 * count + 4096


class Lookup:
    """A direct table where the numbers are dense, and otherwise a hash table."""

    def __init__(self, numbers: Ints) -> None:
        self._numbers = np.require(numbers, np.int64, ["C", "W"])
        self._low, self._high = (int(numbers[0]), int(numbers[-1])) if len(numbers) else (0, -1)
        self._hashed = not is_dense(self._low, self._high, len(numbers))
        if self._hashed:
            self._slots = np.full(2 << len(numbers).bit_length(), -1, np.int32)
            _fill(self._numbers, self._slots)
        else:
            self._slots = np.full(self._high - self._low + 1, -1, np.int32)
            self._slots[numbers - self._low] = np.arange(len(numbers))

    def __call__(self, wanted: Ints) -> Ints:
        """The position of each int64 in `wanted`, or -1 (int32)."""
        # The kernel would compile a second time for Polars' read-only arrays.
        wanted = wanted if wanted.flags.carray else wanted.copy()
        return _find(self._numbers, self._slots, self._hashed, wanted)

    def one(self, number: int) -> int:
        if not self._low <= number <= self._high:
            return -1
        if self._hashed:
            return self(np.array([number], np.int64)).item()
        return self._slots.item(number - self._low)


@kernel
def first_slot(number: int, n_slots: int) -> int:
    """Fibonacci hashing into a power of two of slots."""
    mixed = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(mixed >> np.uint64(32) ^ mixed >> np.uint64(47)) & (n_slots - 1)  # type: ignore[return-value]


@kernel
def _fill(numbers: Ints, slots: Ints) -> None:
    for position in range(len(numbers)):
        slot = first_slot(numbers[position], len(slots))
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = position


@kernel
def _find(numbers: Ints, slots: Ints, hashed: bool, wanted: Ints) -> Ints:
    found = np.empty(len(wanted), np.int32)
    low, high = (numbers[0], numbers[-1]) if len(numbers) else (1, 0)
    for row in range(len(wanted)):
        number = wanted[row]
        if number < low or number > high:
            found[row] = -1
        elif hashed:
            slot = first_slot(number, len(slots))
            while slots[slot] >= 0 and numbers[slots[slot]] != number:
                slot = (slot + 1) & (len(slots) - 1)
            found[row] = slots[slot]
        else:
            found[row] = slots[number - low]
    return found
