"""A method's lists beside the lists that it would replace, and how they differ."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.lists import NO_ITEM, Candidates, Lists, shares_of
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.ranking.plan import Plan


class ListMaker(Protocol):
    """The part of `Method` that makes lists."""

    def recommend(self, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan) -> Lists:
        """Lists from today's `catalog`. `exclude` has one sorted row for each of `users`."""

    def rerank(self, users: Ints, candidates: Candidates, plan: Plan) -> Lists:
        """Lists from someone else's candidates, which have one run of rows for each of `users`."""


class Comparison(NamedTuple):
    """Two lists for each of `users`, as rows of `pool`: at strength 0, and as planned."""

    users: Ints
    pool: Candidates
    before: Ints
    after: Ints
    plan: Plan
    ranked: bool
    """Whether the pool is someone else's ranking. Otherwise it only holds the two lists."""

    @classmethod
    def recommended(
        cls, method: ListMaker, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan
    ) -> Self:
        both = [method.recommend(users, catalog, exclude, x) for x in (_idle(plan), plan)]
        lists = Lists(*map(np.hstack, zip(*both, strict=True)))
        listed = lists.index != NO_ITEM
        rows = np.where(listed, listed.cumsum().reshape(listed.shape) - 1, NO_ITEM)
        before, after = np.hsplit(rows, 2)
        return cls(users, as_candidates(lists, catalog), before, after, plan, False)

    @classmethod
    def reranked(cls, method: ListMaker, users: Ints, pool: Candidates, plan: Plan) -> Self:
        before, after = (method.rerank(users, pool, x).index for x in (_idle(plan), plan))
        return cls(users, pool, before, after, plan, True)

    def of_lists(self, lists: Ints) -> Self:
        pool, _ = self.pool.of_lists(lists)
        moved = (pool.indptr[:-1] - self.pool.indptr[lists])[:, None]
        before, after = (
            np.where(x[lists] == NO_ITEM, NO_ITEM, x[lists] + moved)
            for x in (self.before, self.after)
        )
        return self._replace(users=self.users[lists], pool=pool, before=before, after=after)

    @property
    def valued(self) -> bool:
        """Whether the pool's scores are expected values."""
        return self.ranked and self.plan.score_kind == "value"

    def groups(self, group: Ints) -> Membership:
        """The pool's groups. A last one holds every category added since the fit."""
        categories, new = self.pool.categories, int(group.max()) + 1
        whole = np.append(group, np.full(max(categories.n_categories - len(group), 0), new))
        return categories.regroup(whole, new + 1)

    def kept(self) -> Ints:
        """How many of each user's items are in both lists."""
        both = np.sort(self._names()[np.hstack([self.before, self.after])])
        return ((both[:, 1:] == both[:, :-1]) & (both[:, 1:] != NO_ITEM)).sum(1)

    def differ(self) -> Bools:
        """Whether each user's lists differ, if only in order."""
        names = self._names()
        return (names[self.before] != names[self.after]).any(1)

    def _names(self) -> Ints:
        """For each row of the pool, and last for padding, what makes two items the same."""
        # Candidates that the model does not know share a code, but each has a row of its own.
        return np.append(np.arange(len(self.pool.item)) if self.ranked else self.pool.item, NO_ITEM)


def as_candidates(lists: Lists, catalog: Catalog) -> Candidates:
    listed = lists.index != NO_ITEM
    item, score = lists.index[listed].astype(np.int32), lists.score[listed].astype(float)
    return Candidates.of(catalog, offsets(listed.sum(1)), item, score)


def _idle(plan: Plan) -> Plan:
    return replace(plan, strength=0.0)


@dataclass(frozen=True)
class Change:
    """Averages over users. Each table has a row for the lists before, and one for after."""

    n_users: int
    share: Floats
    """Each group's share of the lists."""
    hidden: Floats
    """For each group, the fraction of users whose list holds it as a hidden interest."""
    any_hidden: Floats
    """The fraction of users whose list holds any."""
    replaced: Floats
    """The fraction of lists in which 0, 1, ... n items are replaced."""
    changed: float
    """The fraction of lists that differ in their items or their order."""
    largest: Floats
    """The mean share of a list's largest group."""

    @classmethod
    def of(cls, lists: Comparison, group: Ints, logged: Floats, interest: Floats) -> Self:
        """`logged` and `interest` are users by groups: shares in the log, and rising with liking.

        A hidden interest is in the top third of a user's groups, yet the log showed it to them less
        than half as much as to the average user.
        """
        groups, n = lists.groups(group), lists.plan.n
        served = (lists.before != NO_ITEM).any(1)
        count = max(int(served.sum()), 1)
        shares = np.array([shares_of(x, groups)[:, :-1] for x in (lists.before, lists.after)])
        liked = interest > np.quantile(interest, 2 / 3, axis=1, keepdims=True)
        found = (shares > 0) & liked & (logged < logged.mean(0) / 2)
        replaced = (lists.after != NO_ITEM).sum(1) - lists.kept()
        share, hidden, any_hidden = (x.sum(1) / count for x in (shares, found, found.any(2)))
        histogram = np.bincount(replaced[served], minlength=n + 1) / count
        changed, largest = lists.differ().sum() / count, shares.max(2).sum(1) / count
        return cls(int(served.sum()), share, hidden, any_hidden, histogram, changed, largest)

    @property
    def mean_replaced(self) -> float:
        return float(self.replaced @ np.arange(self.n + 1))

    @property
    def n(self) -> int:
        return len(self.replaced) - 1
