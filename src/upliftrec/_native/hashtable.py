"""The one hash table, for integers, and a lookup of sorted, distinct ones that is built on it."""

import numpy as np

from upliftrec._native.arrays import Int, Ints
from upliftrec._native.jit import kernel, step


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
            self._slots = np.full(slots_for(len(numbers)), -1, np.int32)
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


@step
def slots_for(count: Int) -> int:
    """The size of a table for `count` numbers: a power of two that leaves over half of it free."""
    size = 2
    while size <= 2 * count:
        size *= 2
    return size


@step
def find_slot(slots: Ints, numbers: Ints, number: Int) -> Int:
    """The slot that holds the position of `number` in `numbers`, or else the free one for it.

    A free slot holds -1. The table uses Fibonacci hashing and linear probing.
    """
    mixed, last = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15), len(slots) - 1
    slot = np.int64(mixed >> np.uint64(32) ^ mixed >> np.uint64(47)) & last
    while slots[slot] >= 0:
        if numbers[slots[slot]] == number:
            break
        slot = (slot + 1) & last
    return slot


@kernel
def _fill(numbers: Ints, slots: Ints) -> None:
    for position in range(len(numbers)):
        slots[find_slot(slots, numbers, numbers[position])] = position


@kernel
def _find(numbers: Ints, slots: Ints, hashed: bool, wanted: Ints) -> Ints:
    found = np.empty(len(wanted), np.int32)
    low, high = (numbers[0], numbers[-1]) if len(numbers) else (1, 0)
    for row in range(len(wanted)):
        number = wanted[row]
        if number < low or number > high:
            found[row] = -1
        elif hashed:
            found[row] = slots[find_slot(slots, numbers, number)]
        else:
            found[row] = slots[number - low]
    return found
