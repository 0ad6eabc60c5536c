"""Turn raw candidates into `Candidates`, the same way for a batch and for one request."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.hashtable import find_slot, slots_for
from upliftrec._native.jit import kernel
from upliftrec._native.sort import best_first, workspace
from upliftrec.data.scores import RULED_OUT

CODE, SET, LIVE = range(3)
"""The columns of a table of entries."""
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
    kept; and -1, or else the first row whose score is NaN or plus infinity.
    """
    n_rows, n_users, longest = len(key), len(indptr) - 1, 0
    for user in range(n_users):
        longest = max(longest, indptr[user + 1] - indptr[user])
    kept_indptr, source = np.zeros(n_users + 1, np.int64), np.empty(n_rows, np.int64)
    item, set_of = np.empty(n_rows, np.int32), np.empty(n_rows, np.int32)
    kept_score, pinned = np.empty(n_rows, np.float64), np.zeros(n_rows, np.bool_)
    kept_key, work = np.empty(n_rows, np.int64), workspace(longest)
    table = np.empty(slots_for(2 * longest), np.int32)
    kept, broken = 0, -1
    for row in range(n_rows - 1, -1, -1):
        if not score[row] < np.inf:
            broken = row
    for user in range(n_users if broken < 0 else 0):
        start, count = indptr[user], indptr[user + 1] - indptr[user]
        order = best_first(score[start : start + count], key[start : start + count], work)
        slots = table[: slots_for(2 * count)]  # Twice the room, as each collision costs a branch.
        slots[:] = -1
        for place in range(count):
            row = start + order[place]
            mark = marks[row] if len(marks) else 0
            if mark == DROPPED or score[row] <= RULED_OUT or not entries[entry[row], LIVE]:
                continue
            slot = find_slot(slots, kept_key, key[row])
            if slots[slot] < 0:
                slots[slot] = kept
                source[kept], kept_key[kept], kept_score[kept] = row, key[row], score[row]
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
