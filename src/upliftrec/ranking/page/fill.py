"""The one way to a list: the allocator, and then a search if the page asks for more."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.lists import NO_CODES, NO_FACETS, NO_ITEM, NONE_PINNED, Candidates, Lists
from upliftrec.ranking.allocate import NO_LIMITS, Rules, allocate
from upliftrec.ranking.page.search import Rows, search
from upliftrec.ranking.places import at_places
from upliftrec.ranking.plan import Plan

_NO_CAPS = np.zeros(0, np.int64)


class PageEffects(NamedTuple):
    """Multipliers of an item's value, none of which is above 1."""

    by_slots: Floats
    """Facets by the slots that the item's value of the facet holds, from 0. It may have no rows."""
    near: Floats
    """For a category and then for any facets: by how far above, from 1 place, a like item lies."""
    falloff: float
    """Where `near` has columns, place p counts for p to the power of minus this."""
    from_the_top: bool = False
    """Whether to fill places one by one, which is a quicker start where no curve ever rises."""


NO_EFFECTS = PageEffects(np.ones((0, 1)), np.ones((1, 0)), 0.0)


def fill(
    candidates: Candidates, value: Floats, group: Ints, segment: Ints, rules: Rules, plan: Plan,
    effects: PageEffects = NO_EFFECTS, window: int = 0,
) -> Lists:  # fmt: skip
    """As `allocate`, but in the order to show, and under every rule of the plan and the candidates.

    The last `window` rows above each list count toward its effects, and `rules` has the curves of a
    list that is longer by so many. Without an effect of neighbours, the candidates' order stands.
    """
    doses: Floats
    if effects.from_the_top:
        shape = len(segment), plan.n
        rows, doses, unsettled = np.full(shape, NO_ITEM), np.empty(shape), np.empty(shape[0], bool)
    else:
        rows, doses, unsettled = allocate(candidates, value, group, segment, rules, plan.n)
    lists = Lists(rows, doses)
    above, facets, sets = candidates.above, candidates.facets, candidates.categories
    is_plain = effects is NO_EFFECTS and plan.per is None and not window
    if is_plain and plan.slots is None:
        return lists if candidates.place is None else at_places(lists, candidates)
    if is_plain and above is None and len(rules.slots) > len(group):  # No categories share a group.
        lists = at_places(lists, candidates)
        if not unsettled.any():
            return lists
    else:
        unsettled[:] = True
    if facets is None:
        facets, effects = NO_FACETS, effects._replace(by_slots=NO_EFFECTS.by_slots)
        effects = effects._replace(near=effects.near[:1])
    on_top: Rows = np.zeros_like(candidates.indptr), NO_CODES, NO_FACETS
    if above is not None:
        theirs = above.facets
        if theirs is None:
            theirs = np.full((len(above.set_of), facets.shape[1]), -1, np.int32)
        on_top = above.indptr, above.set_of, theirs
    slots = NO_LIMITS if plan.slots is None else plan.slots
    search(
        *lists, unsettled, value, NONE_PINNED if candidates.pinned is None else candidates.pinned,
        NO_CODES if candidates.place is None else candidates.place,
        (candidates.indptr, sets.set_of, facets), on_top, window,
        (sets.sets.indptr, sets.sets.values, group),
        (slots, _NO_CAPS if plan.per is None else plan.per), segment, rules.curves, rules.crowding,
        (rules.supported, rules.max_shift, rules.may_stay, rules.soft_cap), effects[:3],
    )  # fmt: skip
    return lists
