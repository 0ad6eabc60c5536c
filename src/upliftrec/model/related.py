"""Whether a table's items have anything to do with the model's."""

import logging
from collections.abc import Callable

import numpy as np

from upliftrec.data.ids import Ids
from upliftrec.data.items import ItemRows
from upliftrec.data.labels import read_labels
from upliftrec.data.tables import Column, shown
from upliftrec.model.state import Shared

logger = logging.getLogger("upliftrec")


def in_known_categories(shared: Shared, category: Column) -> bool:
    """Whether the column names any of the model's categories."""
    owner = np.zeros(len(category.values), np.int32)
    names = read_labels(category, owner, 1, shared.columns.category_sep).names
    return shared.categorised and not set(shared.categories).isdisjoint(names.series)


def require_related(
    shared: Shared, known: Ids, items: Ids, category: Callable[[], Column] | None, place: str
) -> None:
    """Refuse a table in which the model knows neither an item nor a category."""
    if (known.find(items) < 0).all() and not (category and in_known_categories(shared, category())):
        known.require_overlap(items, place)


def check_catalogue(shared: Shared, listed: ItemRows) -> None:
    """As `require_related`, for today's items. If all are new, that is said."""
    if (shared.items.find(listed.ids) >= 0).any():
        return
    if listed.category is None or not in_known_categories(shared, listed.category):
        shared.items.require_overlap(listed.ids, listed.table.name)
    logger.warning(
        f"{listed.table.name}: every item is new to the model. It has "
        f"{shown(listed.ids.series[0])}, say, where the log has {shown(shared.items.series[0])}."
    )
