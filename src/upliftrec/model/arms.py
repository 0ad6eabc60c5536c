"""Give each user their arm of a trial, and fill each arm's lists in its own way."""

from collections.abc import Callable, Iterable
from hashlib import sha256

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.arms import ARMS, COLUMN, MODEL, NO_ARM, OUTSIDE, RANKER, SUGGESTED, Arm
from upliftrec.data.ids import plain_id
from upliftrec.data.lists import NO_ITEM, Lists
from upliftrec.data.visitors import is_anonymous
from upliftrec.methods.protocol import Method
from upliftrec.model.recipients import Recipients
from upliftrec.model.state import State
from upliftrec.ranking.plan import Plan

_NAMES = (*ARMS, OUTSIDE)  # `NO_ARM` is -1.


def arm_of(user: object, share: float) -> str:
    """A user's arm in a trial of `share` of all users. It depends on nothing else.

    >>> arm_of(7, 1.0), arm_of("7", 1.0)
    ('model-with-suggested-curves', 'model-with-suggested-curves')
    >>> arm_of(7, 0.01), arm_of(None, 1.0)
    ('not-in-trial', 'not-in-trial')
    """
    return _NAMES[_code(user, share)]


def arms_column(users: Iterable[object], share: float) -> pl.Series:
    return pl.Series(COLUMN, _NAMES).gather(_codes(users, share))


def as_served(state: State, method: Method, plan: Plan) -> tuple[Method, Plan]:
    """What fills lists outside a trial: the arm asked for, or else the one that a trial chose."""
    trial = state.shared.trial
    return _under(plan.arm or (MODEL if trial is None else trial.served), method, plan)


def by_arm(
    recipients: Recipients, plan: Plan, fill: Callable[[Method, Ints | None, Plan], Lists]
) -> Lists:
    """Everyone's lists. `fill` makes those of some of the recipients, or with None of all."""
    state, method = recipients.state, recipients.method
    outside = as_served(state, method, plan)
    if not plan.trial:
        return fill(outside[0], None, outside[1])
    # At strength 0 the arms would all be alike, so that holds only for the users outside.
    inside = plan if plan.strength else plan.having(strength=1.0)
    codes = _codes(recipients.ids, plan.trial)
    lists = Lists(np.full((len(codes), plan.n), NO_ITEM), np.zeros((len(codes), plan.n)))
    present = sorted(set(codes.tolist()))
    for code in present:
        own_method, own_plan = outside if code == NO_ARM else _under(ARMS[code], method, inside)
        if len(present) == 1:
            return fill(own_method, None, own_plan)
        some = np.flatnonzero(codes == code)
        lists.index[some], lists.score[some] = fill(own_method, some, own_plan)
    return lists


def _under(arm: Arm, method: Method, plan: Plan) -> tuple[Method, Plan]:
    if arm == MODEL and plan.arm is None:
        return method, plan
    plan = plan.having(arm=arm, strength=0.0 if arm == RANKER else plan.strength)
    return method.suggested() if arm == SUGGESTED and plan.strength else method, plan


def _codes(users: Iterable[object], share: float) -> Ints:
    return np.array([_code(user, share) for user in users], np.int8)


def _code(user: object, share: float) -> int:
    """Separate bits say who is in and in which arm, so that a larger share moves nobody."""
    if is_anonymous(user):
        return NO_ARM
    digest = sha256(f"trial:{plain_id(user)}".encode(errors="replace")).digest()
    is_in = int.from_bytes(digest[:4]) < share * 2**32
    return int.from_bytes(digest[4:8]) % len(ARMS) if is_in else NO_ARM
