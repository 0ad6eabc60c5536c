"""The two parts of a fitted `dose` model: what all users share, and what each has."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.catalog import Catalog, Membership, extend_groups
from upliftrec.data.impressions import Impressions
from upliftrec.dose.curves import Curves
from upliftrec.dose.diagnostics import Diagnostics
from upliftrec.dose.preferences.model import Response
from upliftrec.dose.preferences.users import Users
from upliftrec.dose.ranker import Ranker
from upliftrec.dose.settings import DoseSettings
from upliftrec.dose.weights import RowWeights, exposure
from upliftrec.errors import require


@dataclass(frozen=True)
class UserStates:
    """One row per user."""

    response: Users
    share: Floats
    """Users by groups: each group's share of what the user was served (float32)."""
    beside_ranker: Users | None = None
    """What the logged ranker misses, where it misses anything."""

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        beside = [part.beside_ranker for part in parts if part.beside_ranker is not None]
        return cls(
            Users.join([part.response for part in parts]),
            np.concatenate([part.share for part in parts]),
            Users.join(beside) if beside else None,
        )

    def take(self, users: Ints) -> Self:
        beside = None if self.beside_ranker is None else self.beside_ranker.take(users)
        return type(self)(self.response.take(users), self.share[users], beside)

    def check(self) -> None:
        interest = self.response.interest
        require(self.share.shape == interest[:, 0].shape, "users' shares")
        require(
            self.beside_ranker is None or self.beside_ranker.interest.shape == interest.shape,
            "users",
        )


@dataclass(frozen=True)
class Shared:
    settings: DoseSettings
    catalog: Catalog
    group: Ints
    """Each category's group. Up to `max_categories`, every category is its own."""
    reading: RowWeights
    curves: Curves
    response: Response
    ranker: Ranker | None
    notes: tuple[str, ...]
    diagnostics: Diagnostics | None = None

    @property
    def n_groups(self) -> int:
        return len(self.curves.average)

    def population(self) -> UserStates:
        """The row that unknown users get."""
        share = self.curves.usual_share.astype(np.float32)[None]
        beside = None if self.ranker is None else Users.unseen(self.ranker.response.prior, 1)
        return UserStates(Users.unseen(self.response.prior, 1), share, beside)

    def whole_group(self, n_categories: int) -> Ints:
        """`group`, with a group of its own for each category added since the fit."""
        added = n_categories - len(self.group)
        if added <= 1:  # Every online request adds one, for items without a category.
            return self._group_and_one if added == 1 else self.group
        return extend_groups(self.group, n_categories)

    @cached_property
    def _group_and_one(self) -> Ints:
        return extend_groups(self.group, len(self.group) + 1)

    def fold_in(self, log: Impressions, earlier: UserStates, catalog: Catalog) -> UserStates:
        """Update `earlier` with each user's rows of `log`, whose items are coded by `catalog`."""
        # The few items in play are renumbered, so the cost does not depend on the catalogue.
        items, local = np.unique(log.item, return_inverse=True)
        log = replace(log, item=local.astype(np.int32), n_items=len(items))
        sets = catalog.categories.take(items).per_item()
        group = self.whole_group(catalog.categories.n_categories)
        groups = Membership(np.arange(len(items), dtype=np.int32), sets, len(group))
        groups = groups.regroup(group, int(group.max()) + 1)
        rows = self.reading.rows(log, groups, self.curves, earlier.response.group)
        share = exposure(log, groups)[:, : self.n_groups]
        share = np.where(np.diff(log.indptr)[:, None] > 0, share, earlier.share)

        # A category that the fit never saw has no level to update: its rows only set shares.
        known = np.maximum.reduceat(groups.sets.values, sets.indptr[:-1]) < self.n_groups
        rows = rows._replace(weight=rows.weight * known[log.item])
        groups = groups.regroup(
            np.minimum(np.arange(groups.n_categories), self.n_groups - 1), self.n_groups
        )
        vectors = self.response.vectors_of(items, catalog)
        users = self.response.fold_in(rows, groups, vectors, earlier.response)
        beside = earlier.beside_ranker
        if self.ranker is not None and beside is not None and log.score is not None:
            response = self.ranker.response
            scored = self.ranker.scale.adjust(rows, log)
            beside = response.fold_in(scored, groups, response.vectors_of(items, catalog), beside)
        return UserStates(users, share, beside)

    def check(self) -> None:
        n, group = self.n_groups, self.group
        require(
            group.dtype == np.int32 and group.shape == (self.catalog.categories.n_categories,),
            "groups",
        )
        require(((group >= 0) & (group < n)).all(), "groups")
        require(self.diagnostics is None or self.diagnostics.n_groups == n, "diagnostics")
        for response in (self.response, *([self.ranker.response] if self.ranker else [])):
            require(len(response.prior.covariance) == n, "the prior's size")
            require(len(response.vectors) == self.catalog.n_items + 1, "item counts")
            require(len(self.curves.acted_on) in (1, len(self.response.prior.weights)), "curves")
