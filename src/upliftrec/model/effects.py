"""A method's curves as a table."""

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array
from upliftrec.data.columns import USER_ID
from upliftrec.methods.protocol import SHARES, Effects
from upliftrec.model.state import State


def average_effects(state: State) -> Effects:
    """The users' average, or the population's curves if all were anonymous visitors."""
    users = None if len(state.users.ids) else np.array([-1])
    return state.method.effects(users, state.users.clicked)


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
