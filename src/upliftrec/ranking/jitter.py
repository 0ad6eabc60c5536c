"""Move one slot by the toss of a coin, so that a later fit can tell cause from confounding."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec._native.seeds import mix, uniform
from upliftrec.data.catalog import extend_groups
from upliftrec.data.lists import NO_ITEM, Candidates, Lists
from upliftrec.ranking.checks import FITS, HELD


def jitter(
    lists: Lists, candidates: Candidates, group: Ints, probability: float, keys: Ints,
    leeway: Ints | None = None,
) -> tuple[Lists, Ints]:  # fmt: skip
    """Jitter each list with this probability. Returns the lists and the marks to log.

    Two categories are drawn that each hold two or more slots and have a candidate to spare. A coin
    picks which gives its worst item's slot to the other. The rows that both sides of the coin would
    show are marked +1 in the category that gained and -1 in the one that lost. Items in several
    categories never move. The draws depend on `keys` (one per list) and the candidates' scores.

    `leeway` is that of `checks`. The coin is fair because a category is drawn only if the rules
    would let it take either side.
    """
    sets, pinned, place = candidates.categories, candidates.pinned, candidates.place
    stays = np.zeros(len(candidates.item), bool) if pinned is None else pinned
    fits = np.ones(len(stays), bool) if leeway is None else leeway & FITS > 0
    stays = stays if leeway is None else stays | (leeway & HELD > 0)
    is_placed = np.zeros(len(stays), bool) if place is None else place >= 0
    categories = sets.sets.values[sets.sets.indptr[:-1]]
    whole = extend_groups(group, sets.n_categories)
    sole_group = np.where(sets.sets.lengths == 1, whole[categories], -1)
    rows, score = lists.index.copy(), lists.score.astype(float)
    marks = np.zeros(rows.shape, np.int8)
    _jitter(
        rows, score, marks, candidates.indptr, candidates.score, candidates.score.view(np.int64),
        sole_group[sets.set_of], stays, fits, is_placed, float(probability), keys,
    )  # fmt: skip
    return Lists(rows, score), marks


@kernel
def _jitter(
    lists: Ints, list_scores: Floats, marks: Ints, indptr: Ints, score: Floats, score_bits: Ints,
    group: Ints, stays: Bools, fits: Bools, is_placed: Bools, probability: float, keys: Ints,
) -> None:  # fmt: skip
    n = lists.shape[1]
    worst, spare = np.empty(n, np.int64), np.empty(n, np.int64)
    for user in range(len(lists)):
        rows, state = lists[user], np.int64(keys[user])
        for row in range(indptr[user], min(indptr[user] + n, indptr[user + 1])):
            state = mix(state, score_bits[row])
        if rows[n - 1] == NO_ITEM or uniform(state, np.int64(0)) >= probability:
            continue

        eligible = 0
        for place in range(n):
            g, better, worse = group[rows[place]], 0, 0
            for other in rows:
                better += other < rows[place] and group[other] == g
                worse += other > rows[place] and group[other] == g
            if g < 0 or better == 0 or worse > 0 or stays[rows[place]]:
                continue
            for row in range(indptr[user], indptr[user + 1]):
                is_spare = group[row] == g and fits[row]
                for other in range(n if is_spare else 0):
                    is_spare &= rows[other] != row
                if is_spare:
                    worst[eligible], spare[eligible] = place, row
                    eligible += 1
                    break
        if eligible < 2:
            continue

        # An ordered pair drawn uniformly is an unordered pair and a fair coin.
        winner = int(uniform(state, np.int64(1)) * eligible)
        loser = (winner + 1 + int(uniform(state, np.int64(2)) * (eligible - 1))) % eligible
        for side, mark in ((winner, 1), (loser, -1)):
            for place in range(n):
                if place != worst[side] and group[rows[place]] == group[rows[worst[side]]]:
                    marks[user, place] = mark
        row, scores = spare[winner], list_scores[user]
        place = _slide(rows, scores, marks[user], is_placed, worst[loser], row, 1)
        if place == worst[loser]:
            place = _slide(rows, scores, marks[user], is_placed, place, row, -1)
        rows[place], scores[place], marks[user, place] = row, score[row], 0


@step
def _slide(
    rows: Ints, scores: Floats, marks: Ints, is_placed: Bools, gap: int, row: int, way: int
) -> int:
    """Move the gap for `row` down past better rows, or up past worse ones. Placed rows stay."""
    other = gap + way
    while 0 <= other < len(rows):
        if not is_placed[rows[other]]:
            if (row - rows[other]) * way < 0:
                break
            rows[gap], scores[gap], marks[gap] = rows[other], scores[other], marks[other]
            gap = other
        other += way
    return gap
