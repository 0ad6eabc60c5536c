"""Move one slot by the toss of a coin, so that a later fit can tell cause from confounding."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec._native.seeds import mix, uniform
from upliftrec.data.catalog import extend_groups
from upliftrec.data.lists import NO_ITEM, Candidates, Lists


def jitter(
    lists: Lists, candidates: Candidates, group: Ints, probability: float, keys: Ints
) -> tuple[Lists, Ints]:
    """Jitter each list with this probability. Returns the lists and the marks to log.

    Two categories are drawn that each hold two or more slots and have a candidate to spare. A coin
    picks which gives its last slot to the other. The rows that both sides of the coin would show
    are marked +1 in the category that gained and -1 in the one that lost. Items in several
    categories never move. The draws depend on `keys` (one per user) and the candidates' scores.
    """
    sets, pinned = candidates.categories, candidates.pinned
    categories = sets.sets.values[sets.sets.indptr[:-1]]
    whole = extend_groups(group, sets.n_categories)
    sole_group = np.where(sets.sets.lengths == 1, whole[categories], -1)
    rows, score = lists.index.copy(), lists.score.astype(float)
    marks = np.zeros(rows.shape, np.int8)
    _jitter(
        rows, score, marks, candidates.indptr, candidates.score, candidates.score.view(np.int64),
        sole_group[sets.set_of], np.zeros(0, bool) if pinned is None else pinned,
        float(probability), keys,
    )  # fmt: skip
    return Lists(rows, score), marks


@kernel
def _jitter(
    lists: Ints, list_scores: Floats, marks: Ints, indptr: Ints, score: Floats, score_bits: Ints,
    group: Ints, pinned: Bools, probability: float, keys: Ints,
) -> None:  # fmt: skip
    n = lists.shape[1]
    last, spare = np.empty(n, np.int64), np.empty(n, np.int64)
    for user in range(len(lists)):
        rows, state = lists[user], np.int64(keys[user])
        for row in range(indptr[user], min(indptr[user] + n, indptr[user + 1])):
            state = mix(state, score_bits[row])
        if rows[n - 1] == NO_ITEM or uniform(state, np.int64(0)) >= probability:
            continue

        eligible = 0
        for place in range(n):
            g, before, after = group[rows[place]], 0, 0
            for other in range(n):
                before += other < place and group[rows[other]] == g
                after += other > place and group[rows[other]] == g
            if g < 0 or before == 0 or after > 0 or (len(pinned) and pinned[rows[place]]):
                continue
            for row in range(indptr[user], indptr[user + 1]):
                listed = False
                for other in range(n if group[row] == g else 0):
                    listed |= rows[other] == row
                if group[row] == g and not listed:
                    last[eligible], spare[eligible] = place, row
                    eligible += 1
                    break
        if eligible < 2:
            continue

        # An ordered pair drawn uniformly is an unordered pair and a fair coin.
        winner = int(uniform(state, np.int64(1)) * eligible)
        loser = (winner + 1 + int(uniform(state, np.int64(2)) * (eligible - 1))) % eligible
        for side, mark in ((winner, 1), (loser, -1)):
            for place in range(last[side]):
                if group[rows[place]] == group[rows[last[side]]]:
                    marks[user, place] = mark
        place = last[loser]
        while place < n - 1 and rows[place + 1] < spare[winner]:
            _shift(rows, list_scores[user], marks[user], place, place + 1)
            place += 1
        while place > 0 and rows[place - 1] > spare[winner] and place <= last[loser]:
            _shift(rows, list_scores[user], marks[user], place, place - 1)
            place -= 1
        rows[place], list_scores[user, place], marks[user, place] = (
            spare[winner],
            score[spare[winner]],
            0,
        )


@step
def _shift(rows: Ints, scores: Floats, marks: Ints, to: int, source: int) -> None:
    rows[to], scores[to], marks[to] = rows[source], scores[source], marks[source]
