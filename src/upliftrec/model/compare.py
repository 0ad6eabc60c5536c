"""Some users' lists with the model and without it, from ids and tables."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.candidates import CandidateRows, read_candidates
from upliftrec.data.categories import Categories
from upliftrec.data.tables import Source, shown
from upliftrec.data.visitors import Roster
from upliftrec.errors import InputError
from upliftrec.methods.change import Comparison
from upliftrec.methods.protocol import Method
from upliftrec.model import batch
from upliftrec.model.arms import as_served
from upliftrec.model.inventory import Inventory
from upliftrec.model.related import require_related
from upliftrec.model.state import State
from upliftrec.ranking.plan import Plan

_USERS, _ROWS = 2000, 2_000_000
_NAMES_IN_A_LABEL = 3


class Compared(NamedTuple):
    lists: Comparison
    item_ids: pl.Series
    """One for each row of the pool."""
    categories: Categories


def compare(
    state: State,
    inventory: Inventory,
    plan: Plan,
    candidates: Source | None,
    user: Roster | None = None,
) -> Compared:
    """The lists that are served to `user`, or else to a bounded sample of users."""
    compared = comparer(state, inventory, plan, candidates, user)
    return compared(*as_served(state, state.method, plan))


def comparer(
    state: State,
    inventory: Inventory,
    plan: Plan,
    candidates: Source | None,
    user: Roster | None = None,
) -> Callable[[Method, Plan], Compared]:
    """As `compare`, for any arm's method and plan. It reads the candidates once."""
    if candidates is not None:
        return _reranker(state, inventory, plan, candidates, user)
    known = state.users.ids
    if user is not None:
        users = user.codes_in(known)
    else:  # A model of anonymous visitors alone has only the population's list.
        users = _sample(len(known), state) if len(known) else np.array([-1])
    exclude = state.users.clicked.take(users)

    def compared(method: Method, plan: Plan) -> Compared:
        lists = method.compare(users, inventory.catalog, exclude, plan.coded(inventory.categories))
        return Compared(lists, inventory.decode(lists.pool.item), inventory.categories)

    return compared


def group_names(state: State) -> list[str]:
    """Each group's category, or else the names of its largest categories."""
    group, names = state.method.group, state.shared.categories
    sizes = np.bincount(state.method.catalog.categories.per_item().values, minlength=len(group))
    order = np.lexsort((-sizes, group))
    labels = []
    for members in np.split(order, np.cumsum(np.bincount(group))[:-1]):
        named = members if len(members) <= _NAMES_IN_A_LABEL else members[: _NAMES_IN_A_LABEL - 1]
        label, more = ", ".join(names[code] for code in named), len(members) - len(named)
        labels.append(f"{label} and {more:,} more" if more > 0 else label)
    return labels


def _sample(n_users: int, state: State) -> Ints:
    rng = np.random.default_rng(state.shared.seed)
    return rng.choice(n_users, min(n_users, _USERS), replace=False)


def _find(user: Roster, rows: CandidateRows) -> Ints:
    people = rows.people
    if len(user.visitors):
        if len(people.visitors) != 1:
            raise InputError(
                f"{rows.table.name} has {len(people.visitors):,} anonymous visitors. "
                "Give the rows of one, or leave the candidates out."
            )
        return np.array([len(people.users)])
    chosen = user.codes_in(people.users)
    if chosen[0] < 0:
        raise InputError(
            f"{rows.table.name} has no row for user {shown(user.series[0])}. "
            "Name a user that it has, or leave the candidates out."
        )
    return chosen


def _reranker(
    state: State, inventory: Inventory, plan: Plan, source: Source, user: Roster | None
) -> Callable[[Method, Plan], Compared]:
    rows = read_candidates(source, state.shared.columns)
    require_related(state.shared, inventory.ids, rows.offered, rows.category, rows.table.name)
    if not len(rows.people):
        raise InputError(f"{rows.table.name} has no rows. Give one for each user and candidate.")
    chosen = _sample(len(rows.people), state) if user is None else _find(user, rows)
    pool = batch.read_pool(state, inventory, rows, plan)
    chosen = chosen[: np.searchsorted(np.diff(pool.indptr)[chosen].cumsum(), _ROWS) + 1]
    candidates, kept = pool.prepare(chosen)
    users = rows.people.codes_in(state.users.ids)[chosen]
    item_ids, categories = rows.items.decode(rows.item[kept]), pool.categories

    def compared(method: Method, plan: Plan) -> Compared:
        lists = Comparison.reranked(method, users, candidates, plan.coded(categories))
        return Compared(lists, item_ids, categories)

    return compared
