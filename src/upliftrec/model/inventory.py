"""The items on offer: those of the fit, or today's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.catalog import Catalog
from upliftrec.data.categories import Categories, Combinations
from upliftrec.data.facets import NO_VALUE, Facet
from upliftrec.data.ids import Ids
from upliftrec.data.items import read_items
from upliftrec.data.labels import NO_CATEGORY, Labels, membership
from upliftrec.data.lists import NO_ITEM
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.tables import Source
from upliftrec.model.related import check_catalogue
from upliftrec.model.state import Shared
from upliftrec.ranking.arrange import CODE


@dataclass(frozen=True)
class Inventory:
    """Fitted items keep their codes, and items added since take the next ones."""

    ids: Ids
    code: Ints
    """The item code of each of `ids` (int32)."""
    catalog: Catalog
    categories: Categories
    facets: tuple[Facet, ...] = ()

    @classmethod
    def fitted(cls, shared: Shared, catalog: Catalog) -> Self:
        code = np.arange(len(shared.items), dtype=np.int32)
        categories = Categories(shared.categories, catalog.categories.sets)
        facets = tuple(map(Facet.fitted, catalog.facet_names, shared.facets))
        return cls(shared.items, code, catalog, categories, facets)

    @classmethod
    def today(cls, shared: Shared, catalog: Catalog, source: Source) -> Self:
        """The catalogue of the fit, with the items that `source` adds, and without those it lacks.

        An item follows the table's categories where it gives any, unless the fit had none, and
        likewise its facets.
        """
        listed = read_items(source, shared.columns, shared.items)
        check_catalogue(shared, listed)
        ids = shared.items.union(listed.ids)
        code = shared.items.find(ids)
        is_new = code < 0
        code[is_new] = np.arange(catalog.n_items, len(ids))

        labels = listed.labels(ids, shared.columns.category_sep)
        changed = np.flatnonzero(is_new | (shared.categorised & (labels.rows.lengths > 0)))
        fitted = cls.fitted(shared, catalog)
        given = Combinations.of(Labels(labels.names, labels.rows.take(changed)))
        categories, sets = fitted.categories.adopt(given)
        set_of = np.resize(catalog.categories.set_of, len(ids))
        set_of[code[changed]] = sets
        categories, set_of = _without_repeats(categories, set_of)

        added = listed.feature_values(ids, shared.features).take(np.flatnonzero(is_new))
        features = Ragged(
            offsets(np.r_[catalog.features.lengths, added.lengths]),
            np.r_[catalog.features.values, added.values],
        )
        available = np.zeros(len(ids), bool)
        available[code[ids.find(listed.ids)]] = True
        today = replace(
            catalog, categories=categories.members(set_of), features=features, available=available
        )
        if catalog.facets is None:
            return cls(ids, code, today, categories)
        facets = list(fitted.facets)
        held = np.pad(catalog.facets, ((0, is_new.sum()), (0, 0)), constant_values=NO_VALUE)
        for k, (values, place) in enumerate(listed.facet_values(ids)):
            facets[k] = facets[k].extended(values)
            held[code[place >= 0], k] = facets[k].encode(values)[place[place >= 0]]
        return cls(ids, code, replace(today, facets=held), categories, tuple(facets))

    @cached_property
    def open_categories(self) -> Categories:
        """`categories`, and last the combination that unknown items share."""
        return self.categories.extend([[NO_CATEGORY]])[0]

    @cached_property
    def entries(self) -> Ints:
        """`CODE`, `SET` and `LIVE` for each of `ids`, and last for an unknown item (int32)."""
        known = [
            self.code,
            self.catalog.categories.set_of[self.code],
            self.catalog.available[self.code],
        ]
        unknown = [[NO_ITEM, len(self.categories.sets), True]]
        return np.concatenate([np.column_stack(known), unknown]).astype(np.int32, order="C")

    @cached_property
    def facet_codes(self) -> Ints | None:
        """The facets of each of `entries`, if the model has any (int32)."""
        if self.catalog.facets is None:
            return None
        return np.pad(self.catalog.facets[self.code], ((0, 1), (0, 0)), constant_values=NO_VALUE)

    def facets_of(self, entry: Ints, width: int) -> Ints:
        """Those rows of `facet_codes`, with empty columns added up to `width`."""
        codes = np.full((len(entry), width), NO_VALUE, np.int32)
        if self.facet_codes is not None:
            codes[:, : len(self.facets)] = self.facet_codes.take(entry, 0)
        return codes

    def encode(self, ids: Ids) -> Ints:
        """The item code of each of `ids`, or -1."""
        return self.entries[self.ids.find(ids), CODE]

    def decode(self, items: Ints) -> pl.Series:
        return self.ids.decode(self.position[items])

    @cached_property
    def position(self) -> Ints:
        """Where each item code stands among `ids`."""
        return np.argsort(self.code, kind="stable")


def _without_repeats(categories: Categories, set_of: Ints) -> tuple[Categories, Ints]:
    """Point items at the first of equal combinations, and drop the later ones."""
    same = membership(categories.sets, len(categories.names)).set_of
    first = np.unique(same, return_index=True)[1]
    kept = np.sort(first)
    row = np.searchsorted(kept, first[same]).astype(np.int32)
    return Categories(categories.names, categories.sets.take(kept)), row[set_of]
