"""Items as arrays: their categories, features and availability."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Ints
from upliftrec.data.ragged import Ragged
from upliftrec.errors import require


def extend_groups(group: Ints, n_categories: int) -> Ints:
    """`group`, with a group of its own for each category added since the fit.

    >>> extend_groups(np.array([1, 0, 1]), 5).tolist()
    [1, 0, 1, 2, 3]
    """
    added = np.arange(n_categories - len(group), dtype=np.int32)
    return np.concatenate([group, group.max() + 1 + added])


@dataclass(frozen=True)
class Membership:
    """The categories of some items. An item in m categories counts 1/m in each.

    Many items share one combination of categories, so each combination is stored once.
    """

    set_of: Ints
    """For each item, its row of `sets` (int32)."""
    sets: Ragged
    """Each combination's category codes. None is empty."""
    n_categories: int

    @classmethod
    def single(cls, category: Ints, n_categories: int) -> Self:
        """One category per item."""
        sets = Ragged(np.arange(n_categories + 1), np.arange(n_categories, dtype=np.int32))
        return cls(category.astype(np.int32), sets, n_categories)

    def __len__(self) -> int:
        return len(self.set_of)

    def __getitem__(self, item: int) -> Ints:
        """The codes of one item's categories."""
        return self.sets[self.set_of[item]]

    def take(self, items: Ints) -> Self:
        return type(self)(self.set_of[items], self.sets, self.n_categories)

    def per_item(self) -> Ragged:
        return self.sets.take(self.set_of)

    def regroup(self, group: Ints, n_groups: int) -> Self:
        """Replace each category by its group. Two categories in one group count twice there."""
        sets = Ragged(self.sets.indptr, group[self.sets.values].astype(np.int32))
        return type(self)(self.set_of, sets, n_groups)

    def merged(self) -> Self:
        """The same membership, with equal combinations stored once."""
        salts = np.random.default_rng(0).integers(1 << 62, size=self.n_categories)
        keys = np.add.reduceat(salts[self.sets.values], self.sets.indptr[:-1])
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        return type(self)(
            which.astype(np.int32)[self.set_of], self.sets.take(first), self.n_categories
        )

    def check(self) -> None:
        require(self.set_of.dtype == np.int32 and self.set_of.ndim == 1, "category types")
        require(((self.set_of >= 0) & (self.set_of < len(self.sets))).all(), "item categories")
        require(self.sets.lengths.all(), "category sets")
        require((self.sets.values < self.n_categories).all(), "category codes")


@dataclass(frozen=True)
class Catalog:
    """Every item, by code. Items and categories added after a fit take the next codes."""

    categories: Membership
    features: Ragged
    """Each item's feature values, one-hot coded below `n_features`."""
    n_features: int
    available: Bools
    """Whether each item may be recommended."""
    categorised: bool = True
    """False when nobody gave categories. All items then share one, until a method clusters them."""
    facets: Ints | None = None
    """Items by facets: the code of each one's value, or -1 where it has none (int32)."""
    facet_names: tuple[str, ...] = ()
    """The column that each facet came from."""

    @classmethod
    def plain(cls, categories: Membership, categorised: bool = True) -> Self:
        """All items available, and no features."""
        n_items = len(categories.set_of)
        return cls(categories, Ragged.empty(n_items), 0, np.ones(n_items, bool), categorised)

    @property
    def n_items(self) -> int:
        return len(self.available)

    def check(self) -> None:
        require(self.available.dtype == bool and self.available.ndim == 1, "availability")
        require(len(self.categories.set_of) == len(self.features) == self.n_items, "item counts")
        require((self.features.values < self.n_features).all(), "feature codes")
        facets = np.zeros((self.n_items, 0), np.int32) if self.facets is None else self.facets
        require(facets.shape == (self.n_items, len(self.facet_names)), "facets")
        require(facets.dtype == np.int32 and facets.min(initial=0) >= -1, "facet codes")
