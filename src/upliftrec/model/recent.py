"""Read the impressions that came after a fit, whose items may be new."""

import logging
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.categories import Combinations
from upliftrec.data.cells import read_combinations
from upliftrec.data.ids import Ids
from upliftrec.data.impressions import Impressions
from upliftrec.data.labels import NO_CATEGORY
from upliftrec.data.ragged import Ragged
from upliftrec.data.request import read_request
from upliftrec.data.rows import LogReader
from upliftrec.data.tables import Source
from upliftrec.data.visitors import counted, recoded
from upliftrec.model.inventory import Inventory
from upliftrec.model.state import Shared
from upliftrec.ranking.arrange import CODE

logger = logging.getLogger("upliftrec")

_WHAT = "the recent log"


class NewItems(NamedTuple):
    """Items that only the recent rows know. For one call, they get codes after the catalogue's."""

    ids: Ids
    """Every item of the rows."""
    code: Ints
    """The code of each, and last -1."""
    categories: Ragged
    """Those of each new item, in the order of their codes."""
    first: int
    """The lowest of those codes."""

    def name(self, entries: Ints, found: Ints) -> None:
        """Give unknown `entries` their codes, in place. `found` holds their places in `ids`."""
        entries[:, CODE] = np.where(entries[:, CODE] < 0, self.code[found], entries[:, CODE])


def read_for_one(
    source: Source, shared: Shared, inventory: Inventory, user: object
) -> tuple[Impressions, NewItems | None]:
    """Rows of other users are passed over. None stands for the rows with no user."""
    if type(source) is dict:
        quick = read_request(source, shared.columns, user, inventory.ids, inventory.code)
        if quick is not None:
            return quick, None
    reader = LogReader(source, shared.columns, _WHAT, quiet=True)
    known = inventory.entries[reader.item_codes(inventory.ids), CODE]
    owner = reader.rows_of(user) if reader.has_users else np.zeros(len(known), np.int32)
    if known.min(initial=0) >= 0:
        return reader.impressions(owner, 1, known, inventory.catalog.n_items, shared.contexts), None
    items, item = reader.items()
    code = np.empty(len(items), np.int32)
    code[item] = known
    return _read(reader, shared, inventory, items, code, item, owner, 1)


def read_for_many(
    source: Source, shared: Shared, inventory: Inventory, ids: Ids, n_users: int
) -> tuple[Impressions, NewItems | None]:
    """Rows of other users than `ids` are passed over, and so are rows with no user."""
    reader = LogReader(source, shared.columns, _WHAT)
    items, item = reader.items()
    inventory.ids.require_same_kind(items, reader.table.name)
    users, user = reader.users()
    if anonymous := int(np.count_nonzero(user < 0)):
        logger.warning(
            f"{reader.table.name}: passed over {counted(anonymous, 'row')} with no user."
        )
    code, user = inventory.encode(items), recoded(user, users, ids)
    return _read(reader, shared, inventory, items, code, item, user, n_users)


def _read(
    reader: LogReader, shared: Shared, inventory: Inventory, items: Ids, code: Ints, item: Ints,
    user: Ints, n_users: int,
) -> tuple[Impressions, NewItems | None]:  # fmt: skip
    """`item` holds places in `items`, and `code` their codes in the inventory, or -1."""
    n_items, new = inventory.catalog.n_items, None
    if count := int(np.count_nonzero(code < 0)):
        code[code < 0] = n_items + np.arange(count)
        named = Combinations([[NO_CATEGORY]], np.zeros(count, np.int32))
        if shared.categorised and (column := shared.columns.find(reader.table, "category")):
            cells, owner = reader.table.column(column, True), np.maximum(code - n_items, -1)[item]
            named = read_combinations(cells, owner, count, shared.columns.category_sep)
        categories, sets = inventory.categories.adopt(named)
        new = NewItems(items, np.append(code, -1), categories.sets.take(sets), n_items)
    return reader.impressions(user, n_users, code[item], n_items + count, shared.contexts), new
