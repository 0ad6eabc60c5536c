"""A method's curves as a table."""

from typing import Literal, get_args

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Ints
from upliftrec.data.columns import USER_ID
from upliftrec.data.tables import shown
from upliftrec.errors import InputError
from upliftrec.methods.curves import PastEffect
from upliftrec.methods.protocol import SHARES, Effects
from upliftrec.model.state import State
from upliftrec.spelling import spelled

Effect = Literal["share"] | PastEffect
_POINTS = ("x", "multiplier", "low", "high", "applied")


def past_table(state: State, of: Effect, users: object = None) -> pl.DataFrame:
    """One row for each point of each series. There are none where the log cannot show any."""
    if of not in get_args(PastEffect):
        names = ", ".join(("share", *get_args(PastEffect)))
        raise InputError(f"There is no effect of {shown(of)}. Give {spelled('of')} one of {names}.")
    if users is not None:
        raise InputError(f"The curves of {of} are the same for everyone. Leave the users out.")
    schema = {"series": pl.String, "unit": pl.String} | dict.fromkeys(_POINTS, pl.Float64)
    rows = [
        (curve.series, curve.unit, *point, curve.acted_on)
        for curve in state.method.past_curves()
        if curve.effect == of
        for point in zip(*(getattr(curve, name).tolist() for name in _POINTS), strict=True)
    ]
    return pl.DataFrame(rows, schema | {"acted_on": pl.Boolean}, orient="row")


def average_effects(state: State, contexts: Ints | None = None) -> Effects:
    """The users' average, or the population's curves if all were anonymous visitors."""
    users = None if len(state.users.ids) else np.array([-1])
    return state.method.effects(users, state.users.clicked, contexts)


def effects_table(state: State, effects: Effects, users: pl.Series | None) -> pl.DataFrame:
    """One row per user, category and share. A category reports the curve of its group."""
    group, rate = state.method.group, state.shared.columns.rate
    shape = (len(effects.ctr), len(group), len(SHARES))

    def rows(values: Array) -> Array:
        return np.broadcast_to(values, shape).ravel()

    names = pl.Series(state.shared.categories, dtype=pl.String)
    columns = {
        "category": names.gather(rows(np.arange(len(group))[:, None])),
        "share": rows(SHARES),
        rate: rows(effects.ctr[:, group]),
        f"{rate}_low": rows(effects.low[:, group]),
        f"{rate}_high": rows(effects.high[:, group]),
        "supported": rows(effects.supported[:, group]),
        "current_share": rows(effects.current_share[:, group, None]),
        "recommended_share": rows(effects.recommended_share[:, group, None]),
    }
    if users is None:
        return pl.DataFrame(columns)
    user = users.gather(rows(np.arange(len(users))[:, None, None]))
    return pl.DataFrame({USER_ID: user} | columns)
