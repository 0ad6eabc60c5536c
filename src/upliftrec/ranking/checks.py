"""Hold finished lists against the rules: which they break, and what they could still take.

A page is what `above` holds and then the list. An item counts whole in each of its categories.
"""

import logging
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Ints
from upliftrec._native.hashtable import find_slot, slots_for
from upliftrec._native.jit import kernel, step
from upliftrec.data.catalog import Catalog
from upliftrec.data.categories import Categories
from upliftrec.data.lists import NO_CODES, NO_FACETS, NONE_PINNED, Candidates
from upliftrec.ranking.options import EVERY_CATEGORY
from upliftrec.ranking.plan import UNLIMITED, Plan
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")

RULES = {
    "pinned": "a pinned item is missing or out of place",
    "max_slots": "pinned items break a maximum",
    "max_per": "pinned items break a maximum",
    "min_slots": "a category has too few slots",
    "n": "the maxima leave the list short",
}
"""Each option that a list can fail to meet, and what has then happened."""
_PINNED, _MAX_SLOTS, _MAX_PER, MIN_SLOTS, _SHORT = range(len(RULES))
FITS, NEEDED, HELD = 1, 2, 4
"""An item could join its page within every maximum; it is in a category that is below its minimum;
it is in one that has no slot to spare."""
_NO_SLOTS, _NONE = np.zeros((0, 2), np.int64), np.zeros(0, np.int64)


class Unmet(NamedTuple):
    """How many lists there are, and how many fail to meet each of `RULES`."""

    lists: int = 0
    counts: tuple[int, ...] = (0,) * len(RULES)

    @classmethod
    def of(cls, broken: Bools | None, lists: int) -> Self:
        return cls(lists) if broken is None else cls(lists, tuple(broken.sum(0).tolist()))

    def plus(self, other: "Unmet") -> Self:
        counts = tuple(map(sum, zip(self.counts, other.counts, strict=True)))
        return type(self)(self.lists + other.lists, counts)

    @property
    def rules(self) -> list[str]:
        return [rule for rule, count in zip(RULES, self.counts, strict=True) if count]

    def warn(self, so_far: bool = False) -> None:
        parts = [
            f"{spelled(rule)} in {count:,} of {self.lists:,} lists, where {cause}"
            for (rule, cause), count in zip(RULES.items(), self.counts, strict=True)
            if count
        ]
        if parts:
            when = " so far" if so_far else ""
            logger.warning(f"The rules cannot all be met. Not met{when}: {'; '.join(parts)}.")


def required_categories(plan: Plan, categories: Categories, n_listed: int) -> Ints:
    """The codes of those with a minimum, and -1 for a name that is no category.

    A minimum for every category is asked only of the first `n_listed`, which are the catalogue's.
    """
    if not isinstance(plan.min_slots, dict):
        return _NONE
    named = [name for name, count in plan.min_slots.items() if count]
    codes = [categories.code.get(name, -1) for name in named if name != EVERY_CATEGORY]
    return np.array([*codes, *range(n_listed if EVERY_CATEGORY in named else 0)], np.int64)


def broken_rules(
    lists: Ints, candidates: Candidates, plan: Plan, required: Ints, offered: Ints | None = None
) -> Bools | None:
    """Lists by `RULES`, or None if there are none to break. `lists` holds rows of `candidates`.

    `offered` is how many items each list was chosen from, if that is more than its candidates.
    """
    pinned, place, asked = candidates.pinned, candidates.place, candidates.pins_asked
    if plan.slots is None and plan.per is None and asked is None:
        return None
    indptr = candidates.indptr
    return _broken(
        lists, _pages(candidates, plan), required,
        indptr[1:] - indptr[:-1] if offered is None else offered,
        NONE_PINNED if pinned is None else pinned, NO_CODES if place is None else place,
        NO_CODES if asked is None else asked,
    )  # fmt: skip


def leeway(lists: Ints, candidates: Candidates, plan: Plan) -> Ints:
    """`FITS`, `NEEDED` and `HELD` for each candidate, given its list."""
    pages, indptr = _pages(candidates, plan), candidates.indptr
    return _leeway(lists, pages, indptr[:-1], indptr[1:], pages.set_of, pages.facets)


def catalogue_leeway(lists: Ints, candidates: Candidates, plan: Plan, catalog: Catalog) -> Ints:
    """As `leeway`, as lists by the items of the catalogue that the candidates came from."""
    starts, facets = np.zeros(len(lists), np.int64), catalog.facets
    flags = _leeway(
        lists, _pages(candidates, plan), starts, starts + catalog.n_items,
        catalog.categories.set_of, NO_FACETS if facets is None else facets,
    )  # fmt: skip
    return flags.reshape(len(lists), catalog.n_items)


@kernel
def first_clash(indptr: Ints, place: Ints, n: int) -> int:
    """The first row that is pinned at the same place as another of its list, or -1."""
    holder = np.full(n, -1, np.int64)
    for u in range(len(indptr) - 1):
        for row in range(indptr[u], indptr[u + 1]):
            if place[row] >= 0:
                if holder[place[row]] >= indptr[u]:
                    return row
                holder[place[row]] = row
    return -1


class _Pages(NamedTuple):
    """What the kernels count. An empty array stands for None."""

    set_of: Ints
    facets: Ints
    above_ptr: Ints
    above_set_of: Ints
    above_facets: Ints
    set_ptr: Ints
    members: Ints
    slots: Ints
    per: Ints


def _pages(candidates: Candidates, plan: Plan) -> _Pages:
    categories, facets = candidates.categories, candidates.facets
    indptr, set_of, theirs = candidates.above or (_NONE, NO_CODES, None)
    return _Pages(
        categories.set_of, NO_FACETS if facets is None else facets,
        indptr, set_of, NO_FACETS if theirs is None else theirs,
        categories.sets.indptr, categories.sets.values,
        _NO_SLOTS if plan.slots is None else plan.slots, _NONE if plan.per is None else plan.per,
    )  # fmt: skip


@kernel
def _broken(
    lists: Ints, pages: _Pages, required: Ints, offered: Ints, pinned: Bools, place: Ints,
    asked: Ints,
) -> Bools:  # fmt: skip
    broken, width = np.zeros((len(lists), _SHORT + 1), np.bool_), len(pages.per) + 1
    for u in range(len(lists)):
        table, keys, counts, first = _tally(lists[u], u, pages)
        size = pins = 0
        for row in lists[u]:
            if row >= 0:
                is_in_place = not len(place) or place[row] < 0 or place[row] == size
                pins += len(pinned) > 0 and pinned[row] and is_in_place
                size += 1
        broken[u, _PINNED] = len(asked) > 0 and pins < asked[u]
        # A maximum that the page above breaks by itself is not the list's doing.
        for key in keys[first:]:
            if _held(table, keys, counts, key) > _most(key, pages.slots, pages.per):
                broken[u, _MAX_PER if key % width else _MAX_SLOTS] = True
        for code in required:
            if code < 0 or _held(table, keys, counts, code * width) < pages.slots[code, 0]:
                broken[u, MIN_SLOTS] = True
        broken[u, _SHORT] = size < min(lists.shape[1], offered[u])
    return broken


@kernel
def _leeway(
    lists: Ints, pages: _Pages, starts: Ints, stops: Ints, set_of: Ints, facets: Ints
) -> Ints:
    set_ptr, members, slots, per = pages.set_ptr, pages.members, pages.slots, pages.per
    total = longest = 0
    for u in range(len(lists)):
        total += stops[u] - starts[u]
    for which in range(len(set_ptr) - 1):
        longest = max(longest, set_ptr[which + 1] - set_ptr[which])
    flags, own, at = np.empty(total, np.int8), np.empty(longest + len(per), np.int64), 0
    for u in range(len(lists)):
        table, keys, counts, _ = _tally(lists[u], u, pages)
        for row in range(starts[u], stops[u]):
            flag = FITS
            for k in range(_write_keys(own, 0, row, set_of, facets, set_ptr, members, per)):
                held, code = _held(table, keys, counts, own[k]), own[k] // (len(per) + 1)
                if held >= _most(own[k], slots, per):
                    flag &= ~FITS
                if own[k] % (len(per) + 1) == 0 and code < len(slots) and slots[code, 0]:
                    flag |= NEEDED * (held < slots[code, 0]) | HELD * (held <= slots[code, 0])
            flags[at] = flag
            at += 1
    return flags


@kernel
def _tally(rows: Ints, u: int, pages: _Pages) -> tuple[Ints, Ints, Ints, int]:
    """Page u's keys, those of the list from the last number on, with a table and counts of them."""
    set_of, above_set_of, set_ptr, per = pages.set_of, pages.above_set_of, pages.set_ptr, pages.per
    start, stop = (pages.above_ptr[u], pages.above_ptr[u + 1]) if len(pages.above_ptr) else (0, 0)
    room = (stop - start + len(rows)) * len(per)
    for row in range(start, stop):
        room += set_ptr[above_set_of[row] + 1] - set_ptr[above_set_of[row]]
    for row in rows:
        room += set_ptr[set_of[row] + 1] - set_ptr[set_of[row]] if row >= 0 else 0
    keys, at = np.empty(room, np.int64), 0
    for row in range(start, stop):
        at = _write_keys(
            keys, at, row, above_set_of, pages.above_facets, set_ptr, pages.members, per
        )
    first = at
    for row in rows:
        if row >= 0:
            at = _write_keys(keys, at, row, set_of, pages.facets, set_ptr, pages.members, per)
    table, counts = np.full(slots_for(at), -1, np.int32), np.zeros(at, np.int64)
    for k in range(at):
        slot = find_slot(table, keys, keys[k])
        table[slot] = k if table[slot] < 0 else table[slot]
        counts[table[slot]] += 1
    return table, keys[:at], counts, first


@step
def _write_keys(
    keys: Ints, at: int, row: int, set_of: Ints, facets: Ints, set_ptr: Ints, members: Ints,
    per: Ints,
) -> int:  # fmt: skip
    """Add a key for each of a row's categories and capped facets. Returns where they end."""
    for k in range(set_ptr[set_of[row]], set_ptr[set_of[row] + 1]):
        keys[at] = np.int64(members[k]) * (len(per) + 1)
        at += 1
    for k in range(len(per)):
        if per[k] < UNLIMITED and facets[row, k] >= 0:
            keys[at] = np.int64(facets[row, k]) * (len(per) + 1) + k + 1
            at += 1
    return at


@step
def _held(table: Ints, keys: Ints, counts: Ints, key: int) -> int:
    found = table[find_slot(table, keys, key)]
    return counts[found] if found >= 0 else 0


@step
def _most(key: int, slots: Ints, per: Ints) -> int:
    code, facet = divmod(key, len(per) + 1)
    if facet:
        return per[facet - 1]
    return slots[code, 1] if code < len(slots) else UNLIMITED
