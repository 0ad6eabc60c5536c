"""Some users' lists with the model and without it, from ids and tables."""

from typing import NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.candidates import read_candidates
from upliftrec.data.ids import Ids
from upliftrec.data.limits import MAX_CANDIDATES, at_most
from upliftrec.data.lists import Candidates
from upliftrec.data.order import group_rows
from upliftrec.data.ragged import gather
from upliftrec.data.tables import Source, shown
from upliftrec.dose.forecast import own_lists
from upliftrec.dose.method import Dose
from upliftrec.errors import InputError
from upliftrec.methods.change import Comparison
from upliftrec.model import batch
from upliftrec.model.arrange import NO_MARKS, PINNED, arrange
from upliftrec.model.inventory import Categories, Inventory
from upliftrec.model.options import ListOptions
from upliftrec.model.state import State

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
    options: ListOptions,
    candidates: Source | None,
    user: Ids | None = None,
) -> Compared:
    """The lists of `user`, or else of a bounded sample of users."""
    if candidates is not None:
        return _reranked(state, inventory, options, candidates, user)
    known, method = state.users.ids, state.method
    users = _sample(len(known), state) if user is None else known.find(user).astype(np.int64)
    lists_of = own_lists if isinstance(method, Dose) else Comparison.recommended
    exclude, plan = state.users.clicked.take(users), options.plan(inventory.categories)
    lists = lists_of(method, users, inventory.catalog, exclude, plan)  # type: ignore[arg-type]
    return Compared(lists, inventory.decode(lists.pool.item), inventory.categories)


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


def _reranked(
    state: State, inventory: Inventory, options: ListOptions, source: Source, user: Ids | None
) -> Compared:
    rows = read_candidates(source, state.shared.columns)
    inventory.ids.require_overlap(rows.items, rows.table.name)
    if not len(rows.users):
        raise InputError(f"{rows.table.name} has no rows. Give one for each user and candidate.")
    chosen = _sample(len(rows.users), state) if user is None else rows.users.find(user)
    if user is not None and chosen[0] < 0:
        raise InputError(
            f"{rows.table.name} has no row for user {shown(user.series[0])}. "
            "Name a user that it has, or leave the candidates out."
        )
    entries, categories = batch.candidate_entries(state, inventory, rows, options)
    indptr, order = group_rows(rows.user, len(rows.users))
    lengths = np.diff(indptr)
    at_most(int(lengths.max()), MAX_CANDIDATES, "Candidates of one user", "Keep the best.")
    chosen = chosen[: np.searchsorted(lengths[chosen].cumsum(), _ROWS) + 1]
    indptr, taken = gather(indptr, chosen)
    taken = taken if order is None else order[taken]
    entry = rows.item[taken].astype(np.int32)
    marks = NO_MARKS if rows.pinned is None else rows.pinned[taken] * np.int8(PINNED)
    indptr, kept, item, score, set_of, pinned, _ = arrange(
        indptr, entry.astype(np.int64), entry, rows.score[taken], marks, entries
    )
    members = categories.members(set_of)
    pool = Candidates(indptr, item, score, members, pinned if pinned.any() else None)
    users = state.users.ids.find(rows.users)[chosen].astype(np.int64)
    lists = Comparison.reranked(state.method, users, pool, options.plan(categories))
    return Compared(lists, rows.items.decode(entry[kept]), categories)
