"""Update some users with rows that came after the fit. Each step here is paid for by a request."""

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec._native.hashtable import find_slot, slots_for
from upliftrec._native.jit import kernel
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged
from upliftrec.dose.slates import find_slates
from upliftrec.dose.state import Shared, UserStates

_NONE_ADDED = Ragged.empty(0)


def fold_in(
    shared: Shared, people: UserStates, users: Ints, log: Impressions, catalog: Catalog,
    added: Ragged | None = None, interests: bool = True,
) -> UserStates:  # fmt: skip
    """The states of `users`, the k-th after user k of `log`. Any further `users` are only copied.

    Items are coded by `catalog`. Those beyond it have their categories in `added`.
    Without `interests`, the preferences of users whom the fit knew stay as they are.
    """
    model, sets, added = shared.clicks, catalog.categories, added or _NONE_ADDED
    response, share, past, traces = people.tables(users)
    learns = interests or -1 in users[: log.n_users].tolist()
    corrects = past is not None and log.score is not None and model.misses_interests
    # The few items in play are renumbered, so the cost does not depend on the catalogue.
    items, local, each, indptr, group, fitted = _in_play(
        log.item, sets.set_of, sets.sets.indptr, sets.sets.values, added.indptr, added.values,
        shared.group, shared.n_groups,
    )  # fmt: skip
    groups = Membership(each, Ragged(indptr, group), model.n_categories + 1)
    slates = find_slates(log, groups, model.slates, local)
    recalled = model.recall(log, slates, traces, people.showings, users)
    if (learns or corrects) and shared.amounts is not None:
        log = shared.amounts.shrink(log)

    if learns:
        multiplier, weight = model.tables.multiply(log, slates, response.group, recalled)
        multiplier *= model.usual_page  # A request cannot afford each row's own.
        if not interests:
            weight *= users[log.user] < 0
        offset = shared.freshness.as_logged(log.item, log.time)
        rows = shared.weights.graded(log, local, multiplier, weight, offset)
        # Rows of a category that the fit never saw only set shares, and have no weight.
        known = Membership(each, Ragged(indptr, fitted), model.n_categories)
        shared.response.fold_in(rows, known, shared.response.vectors_of(items, catalog), response)
    if corrects and past is not None:
        model.baseline.advance(log, groups, model.slates, past, local, is_recent=True)
    return UserStates(response, share, past, traces, recalled.showings)


@kernel
def _in_play(
    item: Ints, set_of: Ints, set_ptr: Ints, members: Ints, added_ptr: Ints, added: Ints,
    group: Ints, n_groups: int,
) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints]:  # fmt: skip
    """The distinct items, each row's place among them, and those places in order.

    Then the offsets and values of the items' groups, twice: with every category added since the
    fit as one further group, and with the last fitted group in its place.
    """
    items, local = np.empty(len(item), np.int32), np.empty(len(item), np.int32)
    slots, count = np.empty(slots_for(len(item)), np.int32), 0
    slots[:] = -1
    for row in range(len(item)):
        slot = find_slot(slots, items, item[row])
        if slots[slot] < 0:
            slots[slot], items[count], count = count, item[row], count + 1
        local[row] = slots[slot]
    each, indptr = np.empty(count, np.int32), np.zeros(count + 1, np.int64)
    first = np.empty(count, np.int64)
    for k in range(count):
        new = items[k] - len(set_of)
        which, ends = (new, added_ptr) if new >= 0 else (set_of[items[k]], set_ptr)
        each[k], first[k], indptr[k + 1] = k, ends[which], indptr[k] + ends[which + 1] - ends[which]
    groups, fitted = np.empty(indptr[count], np.int32), np.empty(indptr[count], np.int32)
    for k in range(count):
        source = added if items[k] >= len(set_of) else members
        for entry in range(indptr[k], indptr[k + 1]):
            c = source[first[k] + entry - indptr[k]]
            groups[entry] = group[c] if c < len(group) else n_groups
            fitted[entry] = min(groups[entry], n_groups - 1)
    return items[:count], local, each, indptr, groups, fitted
