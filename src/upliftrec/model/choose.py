"""Choose lists from arranged candidates: by the method or a policy, and then the jitter."""

from functools import partial

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.lists import NO_ITEM, Candidates, Lists
from upliftrec.data.ragged import owners
from upliftrec.data.tables import shown
from upliftrec.errors import InputError
from upliftrec.methods.protocol import Method
from upliftrec.model.arms import by_arm
from upliftrec.model.recipients import Recipients
from upliftrec.ranking.checks import first_clash, leeway
from upliftrec.ranking.places import at_places
from upliftrec.ranking.plan import Plan
from upliftrec.ranking.policies.protocol import Knowledge, Policy


def choose(recipients: Recipients, candidates: Candidates, plan: Plan) -> tuple[Lists, Ints | None]:
    """The lists, and their jitter marks if any were asked for."""
    if candidates.pinned is not None:
        _check_pins(recipients, candidates, plan.n)
    if plan.rule is None:
        if plan.trial or plan.arm or recipients.state.shared.trial:
            lists = by_arm(recipients, plan, partial(_rerank, recipients.users, candidates))
        else:
            lists = recipients.method.rerank(recipients.users, candidates, plan)
    else:
        lists = _by_policy(plan.rule, recipients, candidates, plan.n, _seed(recipients, plan))
    if not plan.jitter:
        return lists, None
    return with_jitter(lists, recipients, candidates, plan)


def with_jitter(
    lists: Lists, recipients: Recipients, candidates: Candidates, plan: Plan
) -> tuple[Lists, Ints]:
    from upliftrec.ranking.jitter import jitter

    group, keys = recipients.method.group, recipients.keys(_seed(recipients, plan))
    is_free = plan.slots is None and plan.per is None
    room = None if is_free else leeway(lists.index, candidates, plan)
    return jitter(lists, candidates, group, plan.jitter, keys, room)


def _rerank(
    users: Ints, candidates: Candidates, method: Method, some: Ints | None, plan: Plan
) -> Lists:
    if some is None:
        return method.rerank(users, candidates, plan)
    own, rows = candidates.of_lists(some)
    index, score = method.rerank(users[some], own, plan)
    return Lists(np.append(rows, NO_ITEM)[index], score)


def _seed(recipients: Recipients, plan: Plan) -> int:
    return recipients.state.shared.seed if plan.seed is None else plan.seed


def _check_pins(recipients: Recipients, candidates: Candidates, n: int) -> None:
    indptr, pinned, place = candidates.indptr, candidates.pinned, candidates.place
    if np.count_nonzero(pinned) > n and (pins := np.bincount(owners(indptr)[pinned])).max() > n:  # type: ignore[arg-type]
        raise InputError(
            f"{_whose(recipients, int(pins.argmax()))} has {pins.max():,} pinned items, and the "
            f"list has room for {n}. Pin fewer, or raise n."
        )
    if place is not None and (row := first_clash(indptr, place, n)) >= 0:
        raise InputError(
            f"{_whose(recipients, int(owners(indptr)[row]))} has two items pinned at rank "
            f"{place[row] + 1}. Move one."
        )


def _whose(recipients: Recipients, k: int) -> str:
    name, slate = recipients.ids[k], "" if recipients.slates is None else recipients.slates[k]
    who = "An anonymous visitor" if name is None else f"User {shown(name)}"
    return f"{who}, in slate {shown(slate)}," if slate else who


def _by_policy(
    policy: Policy, recipients: Recipients, candidates: Candidates, n: int, seed: int
) -> Lists:
    fitted = recipients.state.method
    histories = recipients.history("clicked"), recipients.history("seen")
    knowledge = Knowledge(fitted.item_vectors(), fitted.catalog.categories, *histories, seed)
    rows = np.asarray(policy.select(candidates, knowledge, n))
    if not _are_lists(rows, candidates.indptr, n):
        raise InputError(
            f"{type(policy).__name__}.select must return users by n integers: for each user, "
            "distinct rows of that user's candidates, padded at the end with -1."
        )
    rows = rows.astype(np.int64)
    if candidates.pinned is not None:
        _add_pins(rows, candidates)
    return at_places(Lists(rows, np.append(candidates.score, np.nan)[rows]), candidates)


def _are_lists(rows: Ints, indptr: Ints, n: int) -> bool:
    if rows.shape != (len(indptr) - 1, n) or rows.dtype.kind != "i":
        return False
    padding, ascending = rows == NO_ITEM, np.sort(rows, axis=1)
    is_own = (rows >= indptr[:-1, None]) & (rows < indptr[1:, None])
    is_repeat = (ascending[:, 1:] == ascending[:, :-1]) & (ascending[:, 1:] != NO_ITEM)
    is_gap = padding[:, :-1] & ~padding[:, 1:]
    return bool((is_own | padding).all() and not is_repeat.any() and not is_gap.any())


def _add_pins(rows: Ints, candidates: Candidates) -> None:
    """Put the pinned rows that a policy passed over in place of its last picks."""
    pinned = np.append(candidates.pinned, False)  # type: ignore[arg-type]
    missed = pinned.copy()
    missed[rows] = False
    for user in np.unique(owners(candidates.indptr)[missed[:-1]]):
        start, stop = candidates.indptr[user : user + 2]
        missing, picks = start + np.flatnonzero(missed[start:stop]), rows[user][rows[user] >= 0]
        room = rows.shape[1] - len(missing) - pinned[picks].sum()
        picks = np.r_[picks[pinned[picks] | (np.cumsum(~pinned[picks]) <= room)], missing]
        rows[user, : len(picks)] = picks
