"""Why one user gets their list."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.candidates import read_users
from upliftrec.data.catalog import Membership
from upliftrec.data.columns import ITEM_ID
from upliftrec.data.ids import plain_id
from upliftrec.data.lists import NO_ITEM, shares_of
from upliftrec.data.tables import Source
from upliftrec.data.visitors import is_anonymous
from upliftrec.methods.protocol import SHARES, Effects
from upliftrec.model import batch
from upliftrec.model.compare import compare, group_names
from upliftrec.model.inventory import Inventory
from upliftrec.model.recipients import Recipients
from upliftrec.model.state import State
from upliftrec.ranking.plan import Plan

_NEW = "(new since the fit)"


class Explanation(NamedTuple):
    user: int | str | None
    is_known: bool
    table: pl.DataFrame
    """As `UpliftRec.explain` describes it."""
    groups: Ints
    """The group of each row of `table`. One past the fitted groups holds new categories."""
    effects: Effects
    before: pl.DataFrame
    after: pl.DataFrame
    """Each list's `item_id` and `category` in order, and whether the other list `shares` it.

    Each effect of the past that is acted on adds a column of multipliers, such as `age`.
    """


def explain(
    state: State, inventory: Inventory, user: Any, plan: Plan, candidates: Source | None,
    slate: object = None,
) -> Explanation:  # fmt: skip
    user = None if is_anonymous(user) else plain_id(user)
    person = read_users([user], state.shared.columns)[0]
    recipients = Recipients.of(state, person)
    lists, item_ids, categories = compare(state, inventory, plan, candidates, person, slate)
    batch.report_unknown(recipients)
    method = state.method
    contexts = lists.plan.contexts if lists.pool.context is None else lists.pool.context[0]
    effects = method.effects(recipients.users, state.users.clicked, contexts)
    names, groups = [*group_names(state), _NEW], lists.groups(method.group)
    fitted = method.catalog.categories.regroup(method.group, len(names))
    history = {kind: _counts(fitted, recipients.history(kind)[0]) for kind in ("seen", "clicked")}
    columns: dict[str, Any] = {"category": names, **history}
    columns["logged_share"] = np.append(effects.current_share[0], 0)

    multipliers = method.multipliers(lists)
    curves, frames = effects.ctr[0].astype(float), []
    for side, rows in (("before", lists.before), ("after", lists.after)):
        share, listed = shares_of(rows, groups)[0], rows[rows != NO_ITEM]
        ctr = [np.interp(x, SHARES, y) if x else None for x, y in zip(share, curves, strict=False)]
        members = groups.take(listed).per_item()
        inside = [listed[np.unique(members.rows[members.values == g])] for g in range(len(names))]
        columns[f"share_{side}"] = share
        columns[f"{state.shared.columns.rate}_{side}"] = pl.Series([*ctr, None], dtype=pl.Float64)
        columns[f"items_{side}"] = pl.Series([item_ids.gather(x) for x in inside])
        for effect, values in multipliers.items():
            by_group = [values[x].tolist() for x in inside]
            columns[f"{effect}_{side}"] = pl.Series(by_group, dtype=pl.List(pl.Float64))
        labels = categories.labels.gather(lists.pool.categories.set_of[listed])
        frames.append(
            pl.DataFrame(
                {ITEM_ID: item_ids.gather(listed), "category": labels}
                | {effect: values[listed] for effect, values in multipliers.items()}
            )
        )
    columns["curve"] = pl.Series([*curves.tolist(), None], dtype=pl.List(pl.Float64))

    weight = columns["share_after"] + columns["share_before"]
    order = np.lexsort((-history["seen"], -history["clicked"], -weight))
    order = order[(weight + history["seen"])[order] > 0]
    before, after = (
        own.with_columns(shares=pl.col(ITEM_ID).is_in(other[ITEM_ID].implode()))
        for own, other in (frames, frames[::-1])
    )
    table = pl.DataFrame(columns)[order]
    is_known = not recipients.unknown[0]
    return Explanation(user, is_known, table, order, effects, before, after)


def _counts(groups: Membership, items: Ints) -> Floats:
    members = groups.take(items).per_item()
    counts = np.bincount(members.values, 1 / members.lengths[members.rows], groups.n_categories)
    return counts.astype(float)
