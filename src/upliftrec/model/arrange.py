"""Turn raw candidates into `Candidates`, the same way for a batch and for one request."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.hashtable import first_slot
from upliftrec._native.jit import kernel
from upliftrec.data.order import sort_rows
from upliftrec.model.inventory import CODE, LIVE, SET

DROPPED, PINNED = -1, 1
"""What `arrange` may be told about a row."""
NO_MARKS: Ints = np.zeros(0, np.int8)


@kernel
def arrange(
    indptr: Ints, key: Ints, entry: Ints, score: Floats, marks: Ints, entries: Ints
) -> tuple[Ints, Ints, Ints, Floats, Ints, Bools, int]:
    """Keep each user's distinct, live candidates, best score first and ties in order of `key`.

    `key` identifies a row's item and sorts as its id does (int64). `entry` is its row of `entries`,
    a table like `Inventory.entries`. `marks` may be empty. A repeated item keeps its best score,
    and is pinned if any of its rows is.

    Returns the new offsets; the source row, item code, score, category set and pin of each row
    kept; and -1, or else the first row whose score is not finite.
    """
    n_rows, n_users, longest = len(key), len(indptr) - 1, 0
    for user in range(n_users):
        longest = max(longest, indptr[user + 1] - indptr[user])
    kept_indptr, source = np.zeros(n_users + 1, np.int64), np.empty(n_rows, np.int64)
    item, set_of = np.empty(n_rows, np.int32), np.empty(n_rows, np.int32)
    kept_score, pinned = np.empty(n_rows, np.float64), np.zeros(n_rows, np.bool_)
    order, slots = np.empty(longest, np.int64), np.empty(8 * longest + 8, np.int32)
    kept, broken = 0, -1
    for row in range(n_rows - 1, -1, -1):
        if not np.isfinite(score[row]):
            broken = row
    for user in range(n_users if broken < 0 else 0):
        start, count = indptr[user], indptr[user + 1] - indptr[user]
        _best_first(key[start : start + count], score[start : start + count], order, slots)
        n_slots = 4
        while n_slots < 4 * count:
            n_slots *= 2
        slots[:n_slots] = -1
        for place in range(count):
            row = start + order[place]
            mark = marks[row] if len(marks) else 0
            if mark == DROPPED or not entries[entry[row], LIVE]:
                continue
            slot = first_slot(key[row], n_slots)
            while slots[slot] >= 0 and key[source[slots[slot]]] != key[row]:
                slot = (slot + 1) & (n_slots - 1)
            if slots[slot] < 0:
                slots[slot] = kept
                source[kept], kept_score[kept] = row, score[row]
                item[kept], set_of[kept] = entries[entry[row], CODE], entries[entry[row], SET]
                kept += 1
            if mark == PINNED:
                pinned[slots[slot]] = True
        kept_indptr[user + 1] = kept
    return (
        kept_indptr,
        source[:kept],
        item[:kept],
        kept_score[:kept],
        set_of[:kept],
        pinned[:kept],
        broken,
    )


@kernel
def _best_first(key: Ints, score: Floats, order: Ints, ends: Ints) -> None:
    """Spread the rows over buckets of score, which leaves an insertion sort little to do.

    Comparing 200 scores in random order would spend most of a request on mispredicted branches.
    """
    count = len(key)
    in_order, low, high = True, np.inf, -np.inf
    for row in range(count):
        order[row] = row
        low, high = min(low, score[row]), max(high, score[row])
        in_order &= row == 0 or score[row] < score[row - 1]
    if in_order:
        return
    n_buckets, crowding = 2 * count, count * count
    if 1e-290 < high - low < 1e290:
        scale = (n_buckets - 1) / (high - low)
        ends[: n_buckets + 1] = 0
        crowding = 0
        for row in range(count):
            bucket = int((high - score[row]) * scale) + 1
            crowding += ends[bucket]
            ends[bucket] += 1
        for bucket in range(n_buckets):
            ends[bucket + 1] += ends[bucket]
        for row in range(count):
            bucket = int((high - score[row]) * scale)
            order[ends[bucket]] = row
            ends[bucket] += 1
    if crowding > 32 * count:
        keys, bits = np.empty((2, count), np.int64), score.view(np.int64)
        for row in range(count):
            keys[0, row] = bits[row] & 0x7FFF_FFFF_FFFF_FFFF if bits[row] < 0 else -bits[row]
            keys[1, row] = key[row]
        sort_rows(keys, order, np.empty(count, np.int64), np.int64(0), count)  # type: ignore[arg-type]
        return
    for next_up in range(1, count):
        row, place = order[next_up], next_up
        while place:
            other = order[place - 1]
            if score[other] > score[row] or (score[other] == score[row] and key[other] <= key[row]):
                break
            order[place] = other
            place -= 1
        order[place] = row
