"""Read an items table into a catalogue."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.catalog import Catalog
from upliftrec.data.columns import ITEM_ID, Columns
from upliftrec.data.facets import NO_VALUE, read_facet
from upliftrec.data.features import Feature, one_hot
from upliftrec.data.ids import Ids
from upliftrec.data.labels import Labels, label_ids, membership, read_labels, with_default
from upliftrec.data.limits import MAX_CATEGORIES, at_most
from upliftrec.data.ragged import Ragged
from upliftrec.data.tables import Column, Source, Table
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")

_Names = Sequence[str | None]


class ItemRows(NamedTuple):
    """A table that describes items. An item may have several rows, and gets the labels of all."""

    table: Table
    ids: Ids
    codes: Ints
    """Each row's item, among `ids`."""
    category: Column | None
    features: list[Column | None]
    facets: list[Column | None]

    def labels(self, items: Ids, separator: str | None) -> Labels:
        """The categories of each of `items`. Those that the table lacks have none."""
        if self.category is None:
            return Labels(label_ids([])[0], Ragged.empty(len(items)))
        labels = read_labels(self.category, items.find(self.ids)[self.codes], len(items), separator)
        remedy = f"Name a coarser column with {spelled('category')}."
        at_most(len(labels.names), MAX_CATEGORIES, f"Categories in {self.category}", remedy)
        return labels

    def feature_values(self, items: Ids, features: Sequence[Feature]) -> Ragged:
        if not features:
            return Ragged.empty(len(items))
        return one_hot(features, self.features, items.find(self.ids)[self.codes], len(items))

    def facet_values(self, items: Ids) -> list[tuple[Ids, Ints]]:
        """For each facet, its values and the place among them of each of `items`, or -1."""
        blank = label_ids([])[0], np.full(len(items), NO_VALUE, np.int32)
        return [
            blank if x is None else read_facet(x, items.find(self.ids)[self.codes], len(items))
            for x in self.facets
        ]


class Items(NamedTuple):
    """Every item of a fit."""

    ids: Ids
    catalog: Catalog
    categories: Ids
    """The categories' names, by code."""
    features: tuple[Feature, ...]
    facets: tuple[Ids, ...]
    """Each facet's values, by code."""


def read_items(source: Source, columns: Columns, known: Ids, strict: bool = False) -> ItemRows:
    """`known` are the log's items. If `strict`, it must have some, and every column named."""
    table = columns.open(source, "the items table")
    item = table.need(columns.item, ITEM_ID)
    category, features, facets = _described(table, columns, strict)
    table.prefetch([item, category, *features, *facets])
    column = table.column(item)
    ids, codes = Ids.read(column)
    if not len(ids):
        raise InputError(f"{table.name} has no rows. It should list every item.")
    if strict:
        known.require_overlap(ids, table.name)
    if not table.typed and len(ids.words) == 1 and not len(known.words):
        is_word = codes == len(ids.numbers)
        if is_word[-1] and is_word.sum() == 1:
            column.fail(is_word, "text among integer ids", "If it is a total or a note, remove it.")
    return _item_rows(table, ids, codes, category, features, facets)


def build_items(
    columns: Columns, logged: Ids, item: Ints, log: Table, source: Source | None
) -> Items:
    """The log's items and the table's. `item` codes the rows of `log` among `logged`.

    The log's own columns describe the items where there is no table, or it has no categories.
    """
    ids, listed = logged, None
    if source is not None:
        table = columns.open(source, "the items table")
        if columns.category and columns.find(log, "category") is None:
            columns.need(table, "category", strict=True)
        listed = read_items(table, columns, logged, strict=True)
        ids = logged.union(listed.ids)
    if listed is None:
        columns.find(log, "category", strict=True)
        described = categorised = _item_rows(log, logged, item, *_described(log, columns, True))
    elif listed.category is None:
        described = listed
        categorised = _item_rows(log, logged, item, columns.find(log, "category"), [], [])
    else:
        described = categorised = listed
        if missing := len(ids) - len(listed.ids):
            logger.warning(
                f"{listed.table.name} lacks {missing:,} of the log's {len(logged):,} items. "
                "They share one category."
            )
    labels = categorised.labels(ids, columns.category_sep)
    has_categories = len(labels.names) > 0
    names, rows = with_default(labels)
    features = tuple(
        Feature.learn(name, column, several=True)
        for name, column in zip(columns.features, described.features, strict=True)
        if column is not None
    )
    facets = described.facet_values(ids)
    catalog = Catalog(
        membership(rows, len(names)),
        described.feature_values(ids, features),
        sum(map(len, features)),
        np.ones(len(ids), bool),
        has_categories,
        np.column_stack([codes for _, codes in facets]) if facets else None,
        columns.facets,
    )
    return Items(ids, catalog, names, features, tuple(values for values, _ in facets))


def _described(table: Table, columns: Columns, strict: bool) -> tuple[str | None, _Names, _Names]:
    """The table's columns for the category, the features and the facets."""
    features, facets = (
        [table.need(x, keyword=word) if strict else table.find(x) for x in getattr(columns, word)]
        for word in ("features", "facets")
    )
    return columns.find(table, "category"), features, facets


def _item_rows(
    table: Table, ids: Ids, codes: Ints, category: str | None, features: _Names, facets: _Names
) -> ItemRows:
    def read(name: str | None) -> Column | None:
        return None if name is None else table.column(name, repetitive=True)

    return ItemRows(table, ids, codes, read(category), [*map(read, features)], [*map(read, facets)])
