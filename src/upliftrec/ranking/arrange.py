"""Turn raw candidates into `Candidates`, the same way for a batch and for one request."""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.hashtable import find_slot, slots_for
from upliftrec._native.jit import kernel, step
from upliftrec._native.sort import best_first, workspace
from upliftrec.data.scores import RULED_OUT

CODE, SET, LIVE = range(3)
"""The columns of a table of entries."""
DROPPED, PINNED = -1, 1
"""What `arrange` may be told about a row. One pinned at a rank, from 1, has `PINNED + rank`."""
NO_MARKS: Ints = np.zeros(0, np.int32)


@kernel
def arrange(
    indptr: Ints, key: Ints, entry: Ints, score: Floats, marks: Ints, entries: Ints
) -> tuple[Ints, Ints, Ints, Floats, Ints, Ints, int]:
    """Keep each user's distinct, live candidates, best score first and ties in order of `key`.

    `key` identifies a row's item and sorts as its id does (int64). `entry` is its row of `entries`,
    a table like `Inventory.entries`. `marks` may be empty. A repeated item keeps its best score,
    and the highest mark of its rows.

    Returns the new offsets; the source row, item code, score, category set and mark of each row
    kept; and -1, or else the first row whose score is NaN or plus infinity.
    """
    n_rows, n_users, longest = len(key), len(indptr) - 1, 0
    for user in range(n_users):
        longest = max(longest, indptr[user + 1] - indptr[user])
    kept_indptr, source = np.zeros(n_users + 1, np.int64), np.empty(n_rows, np.int64)
    item, set_of = np.empty(n_rows, np.int32), np.empty(n_rows, np.int32)
    kept_score, kept_mark = np.empty(n_rows, np.float64), np.zeros(len(marks), np.int32)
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
            if mark >= PINNED:
                kept_mark[slots[slot]] = max(kept_mark[slots[slot]], mark)
        kept_indptr[user + 1] = kept
    return (
        kept_indptr,
        source[:kept],
        item[:kept],
        kept_score[:kept],
        set_of[:kept],
        kept_mark[:kept],
        broken,
    )


@kernel
def mark_named(
    indptr: Ints, key: Ints, marks: Ints, named: Ints, named_marks: Ints, above_ptr: Ints,
    above_key: Ints,
) -> tuple[Ints, Ints, int]:  # fmt: skip
    """Mark, in place, the rows whose keys are `named` for all lists or are above their own.

    Pins come first among `named`. `above_ptr` may be empty. Returns how many distinct items each
    list is asked to pin, less those above it; for each key above a row that has it, or -1; and the
    highest mark.
    """
    common, n_pins = np.full(slots_for(2 * len(named)), -1, np.int32), 0
    for k in range(len(named)):
        slot = find_slot(common, named, named[k])
        if common[slot] < 0 or named_marks[k] != PINNED:
            common[slot] = k
        n_pins += named_marks[k] >= PINNED
    asked, twin = np.zeros(len(indptr) - 1, np.int32), np.full(len(above_key), -1, np.int64)
    for u in range(len(asked)):
        first, count = (above_ptr[u], above_ptr[u + 1] - above_ptr[u]) if len(above_ptr) else (0, 0)
        room = count + n_pins
        for row in range(indptr[u], indptr[u + 1]):
            room += marks[row] >= PINNED
        # The keys above, and after them those of the pins.
        held, table = np.empty(room, np.int64), np.full(slots_for(2 * room), -1, np.int32)
        for k in range(count):
            held[k] = above_key[first + k]
            table[find_slot(table, held, held[k])] = k
        for k in range(n_pins):
            asked[u] += _add(table, held, count + asked[u], named[k])
        for row in range(indptr[u], indptr[u + 1]):
            if marks[row] >= PINNED:
                asked[u] += _add(table, held, count + asked[u], key[row])
            name = common[find_slot(common, named, key[row])]
            if name >= 0 and (named_marks[name] != PINNED or marks[row] < PINNED):
                marks[row] = named_marks[name]
            shown = table[find_slot(table, held, key[row])]
            if 0 <= shown < count:
                marks[row], twin[first + shown] = DROPPED, row
        for k in range(count):
            twin[first + k] = twin[first + table[find_slot(table, held, held[k])]]
    highest = 0
    for mark in marks:
        highest = max(highest, mark)
    return asked, twin, highest


@step
def _add(table: Ints, keys: Ints, at: int, key: int) -> bool:
    """Whether `key` is new. It then becomes `keys[at]`."""
    slot = find_slot(table, keys, key)
    is_new = table[slot] < 0
    if is_new:
        table[slot], keys[at] = at, key
    return is_new


@kernel
def describe_above(
    twin: Ints, entry: Ints, entries: Ints, facets: Ints, set_of: Ints, above_facets: Ints
) -> None:
    """An item above that is also a candidate takes that row's categories and any missing facet."""
    for k in range(len(twin)):
        if twin[k] >= 0:
            set_of[k] = entries[entry[twin[k]], SET]
            for column in range(facets.shape[1]):
                if above_facets[k, column] < 0:
                    above_facets[k, column] = facets[twin[k], column]
