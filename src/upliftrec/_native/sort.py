"""The one sort that kernels use: a stable merge sort of row numbers, and its form for scores."""

from typing import Any

import numpy as np

from upliftrec._native.arrays import Floats, Int, Ints
from upliftrec._native.jit import kernel, step

SHORT_RUN = np.int64(12)
"""The `width` for `sort_rows` when nothing is known of the rows' order."""
_MOST_CROWDING = 32  # The pairs that share a bucket, per row, at which insertion stops paying.


@step
def workspace(longest: Int) -> Ints:
    """What `best_first` needs for lists of up to `longest` scores."""
    return np.empty((5, 2 * longest + 1), np.int64)


@kernel
def best_first(score: Floats, tie: Ints, work: Ints) -> Ints:
    """The places of the scores, highest first, with ties by lowest `tie` and then by place.

    `score` is float64, and `tie` is int64 and may be empty. The result is part of `work`, so the
    next call overwrites it.

    Comparing 200 scores in random order would spend most of a request on mispredicted branches.
    So the rows are first dealt into buckets of score, which leaves the sort little to do.
    """
    count = len(score)
    keys, order, spare, ends = work[:2], work[2, :count], work[3], work[4]
    in_order = True
    for row in range(count):
        order[row] = row
    for row in range(1, count):
        in_order &= score[row] < score[row - 1]
    if in_order:
        return order
    for row in range(count):
        bits = np.float64(score[row]).view(np.int64)
        keys[0, row] = bits & 0x7FFF_FFFF_FFFF_FFFF if bits < 0 else -bits
        keys[1, row] = tie[row] if len(tie) else 0
    nearly_sorted = _deal(score, order, spare, ends)
    sort_rows(keys, order, spare, np.int64(0), count, count if nearly_sorted else SHORT_RUN)
    return order


@step
def _deal(score: Floats, order: Ints, bucket: Ints, ends: Ints) -> bool:
    """Order the rows by bucket of score. Returns whether few of them share a bucket."""
    count, low, high, has_nan = len(score), np.inf, -np.inf, False
    for row in range(count):
        low, high = min(low, score[row]), max(high, score[row])
        has_nan |= np.isnan(score[row])
    if has_nan or not 1e-290 < high - low < 1e290:
        return False
    scale, crowding = (2 * count - 1) / (high - low), 0
    for b in range(2 * count + 1):
        ends[b] = 0
    for row in range(count):
        bucket[row] = int((high - score[row]) * scale)
        crowding += ends[np.uint64(bucket[row] + 1)]
        ends[np.uint64(bucket[row] + 1)] += 1
    for b in range(2 * count):
        ends[b + 1] += ends[b]
    for row in range(count):
        order[np.uint64(ends[np.uint64(bucket[row])])] = row
        ends[np.uint64(bucket[row])] += 1
    return crowding <= _MOST_CROWDING * count


@step
def _before(keys: Ints, a: Any, b: Any) -> bool:
    left, right, k = np.uint64(a), np.uint64(b), 0
    while keys[k, left] == keys[k, right] and k + 1 < len(keys):
        k += 1
    return keys[k, left] < keys[k, right]


@kernel
def sort_rows(keys: Ints, order: Ints, spare: Ints, start: Int, stop: Int, width: Int) -> None:
    """Sort `order[start:stop]` by the columns of `keys` that it points to, the first key first.

    Runs of `width` rows are sorted by insertion and then merged. Ties keep their order, and rows
    that are already in order take linear time. All arrays are int64, and `spare` is overwritten.
    """
    for run in range(start, stop, width):
        for next_up in range(run + 1, min(run + width, stop)):
            row, place = order[np.uint64(next_up)], next_up
            while place > run and _before(keys, row, order[np.uint64(place - 1)]):
                order[np.uint64(place)] = order[np.uint64(place - 1)]
                place -= 1
            order[np.uint64(place)] = row
    while width < stop - start:
        for first in range(start, stop - width, 2 * width):
            middle, end = first + width, min(first + 2 * width, stop)
            if not _before(keys, order[middle], order[middle - 1]):
                continue
            for place in range(first, middle):
                spare[place] = order[place]
            left, right, place = first, middle, first
            while left < middle:
                if right < end and _before(keys, order[right], spare[left]):
                    order[place] = order[right]
                    right += 1
                else:
                    order[place] = spare[left]
                    left += 1
                place += 1
        width *= 2
