"""Each user's best items in every category, without scoring most of the catalogue."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec._native.simd import WIDTH, largest, load, store, total
from upliftrec._native.sort import best_first, workspace
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.dose.preferences.model import Response
from upliftrec.dose.preferences.scoring import prepare_user, rate
from upliftrec.dose.preferences.users import Users
from upliftrec.dose.showings import NOBODY, run_of, times_shown

_NO_DISCOUNTS = np.zeros((0, 0))
_SHORT = 64  # Lists up to this long are kept in order. Longer ones pile up between sorts.


class ItemIndex(NamedTuple):
    """The available items in trays of `WIDTH`, by first group, set and falling quality."""

    group_ptr: Ints
    """Each group's run of trays."""
    item: Ints
    """Trays by `WIDTH`. The last of a group is padded with items of no quality."""
    which: Ints
    """Trays by `WIDTH`: each item's set."""
    lanes: Floats
    """Trays by lanes in use by `WIDTH`."""
    bounds: Floats
    """Trays by 3: the best quality, and the longest taste vector there and in its whole run."""
    run_end: Ints
    """Where each tray's run ends. A run's trays hold one set alone, so their quality only falls."""
    set_ptr: Ints
    members: Ints

    def as_one(self) -> "ItemIndex":
        return self._replace(group_ptr=self.group_ptr[[0, -1]])


def index_items(
    response: Response, catalog: Catalog, groups: Membership, added: Floats | None = None
) -> ItemIndex:
    """`added` goes on the quality of each of the catalogue's items."""
    items = np.flatnonzero(catalog.available)
    vectors = response.vectors_of(items, catalog)[:, 0, : response.rank + 1]
    if added is not None:
        vectors[:, 0] += added[items]
    first_group = groups.sets.values[groups.sets.indptr[:-1]]
    # Sets are renumbered by their first group, so that a tray's sets are one short run.
    # The largest comes first: it sets a bar that spares most of the others.
    by_group = np.lexsort((-np.bincount(groups.set_of, minlength=len(first_group)), first_group))
    sets, which = groups.sets.take(by_group), np.argsort(by_group)[groups.set_of[items]]
    order = np.lexsort((-vectors[:, 0], which))
    sizes = np.bincount(first_group[groups.set_of[items]], minlength=groups.n_categories)
    group_ptr = offsets(-(-sizes // WIDTH))
    place = np.repeat(group_ptr[:-1] * WIDTH - offsets(sizes)[:-1], sizes) + np.arange(len(items))

    item, own = np.zeros((2, group_ptr[-1] * WIDTH), np.int32)
    lanes: Floats = np.zeros((len(item), vectors.shape[1]), np.float32)
    lanes[:, 0] = -1e30
    item[place], own[place], lanes[place] = items[order], which[order], vectors[order]
    lanes = lanes.reshape(-1, WIDTH, vectors.shape[1])
    reach = np.sqrt(np.einsum("tik,tik->ti", lanes[:, :, 1:], lanes[:, :, 1:])).max(1)
    own = np.maximum.accumulate(own).reshape(-1, WIDTH)
    _, starts, run = np.unique(own[:, 0] + own[:, -1], return_index=True, return_inverse=True)
    return ItemIndex(
        group_ptr,
        item.reshape(-1, WIDTH),
        own,
        np.ascontiguousarray(lanes.transpose(0, 2, 1)),
        np.column_stack([lanes[:, :, 0].max(1), reach, np.maximum.reduceat(reach, starts)[run]]),
        np.append(starts[1:], len(run))[run],
        sets.indptr,
        sets.values,
    )


def shortlist(
    response: Response, people: Users, users: Ints, item_index: ItemIndex, exclude: Ragged,
    catalog: Catalog, n: int, shown: Ragged = NOBODY, discounts: Floats = _NO_DISCOUNTS,
) -> Candidates:  # fmt: skip
    """Each user's `n` best items of each first group, best first, with their expected outcomes.

    `discounts` holds a log-multiplier for each pair of the counts that are kept in `shown`.
    """
    indptr, item, score = _shortlist(
        users, exclude.indptr, exclude.values, catalog.n_items, people.interest, people.taste,
        response.taste_scale, response.bounded, *item_index, n, shown.indptr, shown.values,
        discounts,
    )  # fmt: skip
    return Candidates.of(catalog, indptr, item, score)


@kernel
def _shortlist(
    users: Ints, exclude_ptr: Ints, excluded: Ints, n_items: int, interest: Floats, taste: Floats,
    taste_scale: float, bounded: bool, group_ptr: Ints, item: Ints, which: Ints, lanes: Floats,
    bounds: Floats, run_end: Ints, set_ptr: Ints, members: Ints, n: int, shown_ptr: Ints,
    shown: Ints, discounts: Floats,
) -> tuple[Ints, Ints, Floats]:  # fmt: skip
    n_levels, used = interest.shape[2], lanes.shape[1]
    room = min((len(group_ptr) - 1) * n, item.size) + 1
    indptr = np.zeros(len(users) + 1, np.int64)
    items, rates = np.empty(len(users) * room, np.int32), np.empty(len(users) * room)
    level, set_level = np.empty(n_levels + 1, np.float32), np.empty(len(set_ptr) - 1, np.float32)
    liking, scores = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.float32)
    most = room + min(n, item.size) + WIDTH
    eta, code = np.empty(most), np.empty(most, np.int32)
    no_ties, work, barred = np.empty(0, np.int64), workspace(most), np.zeros(n_items, np.int32)

    for user in range(len(users)):
        prepare_user(interest, taste, np.int64(users[user]), taste_scale, bounded, level, liking)
        length = np.float32(np.sqrt(max(total(load(liking, 0) * load(liking, 0)) - 1, 0)) + 1e-3)
        for k in range(exclude_ptr[user], exclude_ptr[user + 1]):
            if excluded[k] < n_items:
                barred[excluded[k]] = user + 1
        for s in range(len(set_level)):
            summed = np.float32(0)
            for j in range(np.uint64(set_ptr[s]), np.uint64(set_ptr[s + 1])):
                summed += level[np.uint64(min(members[j], n_levels))]
            set_level[s] = summed / np.float32(set_ptr[s + 1] - set_ptr[s])

        count, (first, end) = 0, run_of(shown_ptr, users[user])
        for first_group in range(len(group_ptr) - 1):
            start, floor, pile = count, np.float32(-1e20), n
            ahead = group_ptr[first_group]
            while ahead < group_ptr[first_group + 1]:
                tray, ahead = ahead, ahead + 1
                best_level = set_level[which[tray, 0]]
                for s in range(which[tray, 0] + 1, which[tray, WIDTH - 1] + 1):
                    best_level = max(best_level, set_level[s])
                if best_level + bounds[tray, 0] + length * bounds[tray, 2] <= floor:
                    ahead = run_end[tray]
                if best_level + bounds[tray, 0] + length * bounds[tray, 1] <= floor:
                    continue
                personal = load(lanes, tray * used)
                for a in range(1, used):
                    personal = personal + liking[a] * load(lanes, tray * used + a)
                if best_level + largest(personal) <= floor:
                    continue
                store(scores, 0, personal)
                for k in range(WIDTH):
                    score = scores[k] + set_level[which[tray, k]]
                    if score > floor and end > first:
                        discount = discounts[times_shown(shown, first, end, item[tray, k])]
                        score = _discounted(score, discount, bounded) if discount else score
                    if score > floor and barred[item[tray, k]] != user + 1:
                        place, count = count, count + 1
                        while n <= _SHORT and place > start and eta[place - 1] < score:
                            eta[place], code[place] = eta[place - 1], code[place - 1]
                            place -= 1
                        eta[place], code[place] = score, item[tray, k]
                        if n <= _SHORT and count >= start + n:
                            count, floor = start + n, np.float32(eta[start + n - 1])
                if n > _SHORT and count - start >= pile:
                    _keep_best(eta[start:count], code[start:count], n, work)
                    count, floor, pile = start + n, np.float32(eta[start + n - 1]), 2 * n
            if count - start > n:
                _keep_best(eta[start:count], code[start:count], n, work)
                count = start + n

        order = best_first(eta[:count], no_ties, work)
        for k in range(count):
            items[indptr[user] + k] = code[order[k]]
            rates[indptr[user] + k] = rate(eta[order[k]], bounded)
        indptr[user + 1] = indptr[user] + count
    return indptr, items[: indptr[-1]], rates[: indptr[-1]]


@step
def _discounted(eta: float, discount: float, bounded: bool) -> np.float32:
    """The log-odds, or the log, of the rate times exp(`discount`)."""
    return np.float32(eta + discount - bounded * np.log1p(-np.exp(eta) * np.expm1(discount)))


@kernel
def _keep_best(eta: Floats, code: Ints, n: int, work: Ints) -> None:
    """Move the best `n` to the front, in order."""
    order = best_first(eta, np.empty(0, np.int64), work)
    best_eta, best_code = np.empty(n), np.empty(n, np.int32)
    for k in range(n):
        best_eta[k], best_code[k] = eta[order[k]], code[order[k]]
    for k in range(n):
        eta[k], code[k] = best_eta[k], best_code[k]
