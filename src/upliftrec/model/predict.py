"""The expected outcome of any given users and items."""

from typing import Any

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import map_threads
from upliftrec.data.columns import ITEM_ID, USER_ID
from upliftrec.data.contexts import read_contexts
from upliftrec.data.ids import Ids
from upliftrec.data.lists import Candidates
from upliftrec.data.order import group_rows, user_blocks
from upliftrec.data.pairs import Pairs, read_pairs
from upliftrec.data.tables import Source
from upliftrec.model.inventory import Inventory
from upliftrec.model.pools import read_entries
from upliftrec.model.recipients import Recipients
from upliftrec.model.state import Shared, State
from upliftrec.progress import track
from upliftrec.ranking.arrange import CODE, SET
from upliftrec.ranking.plan import Plan


def predict(recipients: Recipients, inventory: Inventory, pairs: Pairs, plan: Plan) -> Floats:
    """One for each row of the table. `recipients` is `pairs.people`."""
    shared = recipients.state.shared
    entries, categories = read_entries(shared, inventory, pairs, recipients.new)
    plan = plan.coded(categories, (), shared.contexts)
    group, person, context = _by_context(shared, pairs, plan)
    indptr, order = group_rows(group, len(person))
    order = np.arange(len(pairs.item)) if order is None else order
    values = np.empty(len(order))

    def work(span: slice) -> None:
        rows = order[indptr[span.start] : indptr[span.stop]]
        item, set_of = (entries[pairs.item[rows], column] for column in (CODE, SET))
        starts = indptr[span.start : span.stop + 1] - indptr[span.start]
        some = Candidates(starts, item, np.zeros(len(rows)), categories.members(set_of))
        some = some._replace(context=None if context is None else context[span])
        users = recipients.users[person[span]]
        values[rows] = recipients.method.predict(users, some, inventory.catalog, plan)

    blocks = user_blocks(indptr)
    list(track(map_threads(work, blocks), "Predicting", len(blocks)))
    return values


def _by_context(shared: Shared, pairs: Pairs, plan: Plan) -> tuple[Ints, Ints, Ints | None]:
    """The rows of one person in one context are a group: each row's, and each one's own two."""
    rows, found = np.arange(len(pairs.user)), (pairs.table.find(x.name) for x in shared.contexts)
    columns = [None if name is None else pairs.table.column(name, True) for name in found]
    codes = read_contexts(shared.contexts, columns, rows, len(rows), plan.contexts)
    if codes is None:
        return pairs.user, np.arange(len(pairs.people)), None
    group, width = pairs.user, int(codes.max(initial=0)) + 2
    for column in codes.T:
        group = Ids.of(group.astype(np.int64) * width + column + 1)[1]
    sample = np.empty(group.max(initial=-1) + 1, np.int64)
    sample[group] = rows
    return group, pairs.user[sample], codes[sample]


def predict_one(
    state: State, inventory: Inventory, user: object, item_ids: list[Any], plan: Plan,
    recent: Source | None = None, categories: list[Any] | None = None,
) -> tuple[Floats, bool, int]:  # fmt: skip
    """For one request: the predictions, whether the user is unknown, and how many items are."""
    table = {USER_ID: [user] * len(item_ids), ITEM_ID: item_ids}
    table |= {} if categories is None else {"category": categories}
    pairs = read_pairs(table, state.shared.columns)
    recipients = Recipients.of(state, pairs.people)
    if recent is not None:
        recipients = recipients.with_recent(recent, inventory)
    unknown = np.count_nonzero(inventory.encode(pairs.items)[pairs.item] < 0)
    return predict(recipients, inventory, pairs, plan), bool(recipients.unknown[0]), int(unknown)
