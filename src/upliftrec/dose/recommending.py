"""Lists and predictions from the model's own preferences."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import map_threads, spans
from upliftrec.backends.factors import Factors
from upliftrec.backends.top import top_items
from upliftrec.data.catalog import Catalog
from upliftrec.data.lists import NO_ITEM, Candidates, Lists
from upliftrec.data.ragged import Ragged, offsets, owners
from upliftrec.dose import discovery
from upliftrec.dose.preferences.ratings import with_new_items
from upliftrec.dose.preferences.scoring import predict, row_means, shifted
from upliftrec.dose.preferences.shortlist import ItemIndex, index_items, shortlist
from upliftrec.dose.reranking import Reranker
from upliftrec.dose.summary import usual_dose
from upliftrec.dose.surfaces import UNKNOWN
from upliftrec.dose.valuation import PAST
from upliftrec.progress import track
from upliftrec.ranking.parts import Some, rows_by
from upliftrec.ranking.plan import Plan

_MOST_TIMES, _BLOCK_ROWS = 3, 400_000


@dataclass(frozen=True)
class Recommender(Reranker):
    def recommend(self, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan) -> Lists:
        if self.shared.surfaces is not None:
            surface = int(self.surfaces(1, None, plan)[0])
            return self.on(surface).recommend(users, catalog, exclude, plan)
        if self.backend is not None or not self.shared.freshness.acts or not len(users):
            return self._recommend(users, catalog, exclude, plan, None)
        times = self.times(users, plan)
        lists = Lists(np.empty((len(users), plan.n), np.int64), np.empty((len(users), plan.n)))
        for time in np.unique(times):
            some = np.flatnonzero(times == time)
            part = self._recommend(users[some], catalog, exclude.take(some), plan, float(time))
            lists.index[some], lists.score[some] = part
        return lists

    def predict(self, users: Ints, pairs: Candidates, catalog: Catalog, plan: Plan) -> Floats:
        def typical(surface: int, some: Some, part: Candidates) -> Floats:
            own = self if surface == UNKNOWN else self.on(surface)
            group = self.shared.whole_group(part.categories.n_categories)
            dose = usual_dose(own.shared.clicks)[None]
            usual = row_means(dose, part.indptr[[0, -1]], part.categories, group)
            return own._foreseen(users[some], part, catalog, plan) * usual

        value = rows_by(self.surfaces(len(users), pairs.context, plan), pairs, typical)
        if pairs.context is not None:
            value *= self.shared.clicks.in_context(pairs.context)[owners(pairs.indptr)]
        elif plan.contexts is not None:
            value *= self.shared.clicks.in_context(np.reshape(plan.contexts, (1, -1)))
        return np.minimum(value, 1) if self.shared.response.bounded else value

    def affordable_discovery(self, users: Ints, exclude: Ragged, bias: float) -> float:
        """The largest tilt within the budget, allowing for `discovery.worst_bias`."""
        plan, catalog = Plan(), self.catalog
        pool = self._pool(users, catalog, self._item_index(catalog), exclude, plan)
        error = np.exp(bias * discovery.rarity(self.people, users))
        value = pool.score * row_means(error, pool.indptr, pool.categories, self.group)

        def clicks(tilt: float) -> float:
            rows, dose = self._fill(users, pool, pool.score, plan, True, tilt)
            return float((np.append(value, 0)[rows] * dose).sum())

        return discovery.affordable(clicks)

    def _recommend(
        self, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan, time: float | None
    ) -> Lists:
        own = self.backend is None and self.chooser is None
        item_index = self._item_index(catalog, time) if own else None
        if item_index and not plan.strength and plan.slots is None:
            item_index = item_index.as_one()  # The best n of all are the list.
        width = (self.shared.n_groups * plan.n) if own else self.shared.settings.candidates
        tilt = self.shared.discovery if own else 0.0
        # A category that must have slots may be no group's best, so it gets a search of its own.
        wanted = [] if plan.slots is None or not own else np.flatnonzero(plan.slots[:, 0]).tolist()
        more = [self._item_index(catalog, time, category) for category in wanted]

        def fill(span: slice) -> Lists:
            barred = Ragged(exclude.indptr[span.start : span.stop + 1], exclude.values)
            pool = self._pool(users[span], catalog, item_index, barred, plan)
            if more:
                others = (self._pool(users[span], catalog, x, barred, plan) for x in more)
                pool = _merged([pool, *others], catalog)
            if self.backend is not None:
                rows, score = self.rerank(users[span], pool, replace(plan, score_kind="rank"))
            else:
                rows, dose = self._fill(users[span], pool, pool.score, plan, True, tilt)
                score = np.append(pool.score, 0)[rows] * dose * self.shared.clicks.typical
                rows, score = self._filler.best_first(Lists(rows, score), plan)
            return Lists(np.append(pool.item, NO_ITEM)[rows], score)

        blocks = spans(len(users), max(1, _BLOCK_ROWS // width)) or [slice(0, 0)]
        parts = track(map_threads(fill, blocks), "Filling lists", len(blocks))
        return Lists(*map(np.concatenate, zip(*parts, strict=True)))

    def _pool(
        self, users: Ints, catalog: Catalog, item_index: ItemIndex | None, exclude: Ragged,
        plan: Plan,
    ) -> Candidates:  # fmt: skip
        """The items that lists may be made of, best first."""
        shared, people, n = self.shared, self.people, plan.n
        if item_index is not None:
            memory = shared.clicks.memory if plan.strength else None
            repeats: tuple[Any, ...] = ()
            if memory is not None and memory.repeats:
                repeats = people.showings, plan.strength * memory.discounts
            pool = shortlist(
                shared.response, people.response, users, item_index, exclude, catalog, n, *repeats
            )
            if memory is None or not memory.bores:
                return pool
            bored = self._by(shared.clicks.valuation("boredom"), users, pool, plan)
            return pool._replace(score=pool.score * bored)
        scorer = self.backend or self._chooser(catalog)
        count = max(n, shared.settings.candidates)
        top = top_items(scorer, self._origins(users), count, exclude, catalog.available)
        pool = Candidates.of(catalog, top.indptr, top.item, top.score)
        if self.backend is not None:
            return pool
        score = np.maximum(pool.score, 1e-6) * self._rates(users, pool, catalog, Plan())
        order = np.lexsort((-score, owners(pool.indptr)))
        return Candidates.of(catalog, pool.indptr, pool.item[order], score[order])

    def _item_index(
        self, catalog: Catalog, time: float | None = None, category: int | None = None
    ) -> ItemIndex:
        """With a `time`, the items' qualities are those that they have then."""
        indexed_for, by_time = self._cache.get("item_index", (None, {}))
        if indexed_for is not catalog or len(by_time) > _MOST_TIMES:
            by_time = {}
            self._cache["item_index"] = catalog, by_time
        indexes = by_time.setdefault(time, {})
        if (item_index := indexes.get(category)) is None:
            shared, every = self.shared, np.arange(catalog.n_items)
            group = shared.whole_group(catalog.categories.n_categories)
            groups = catalog.categories.regroup(group, int(group.max()) + 1).merged()
            added = None if time is None else shared.freshness.change(every, time)
            if category is not None:
                sets = catalog.categories.sets
                inside = np.isin(catalog.categories.set_of, sets.rows[sets.values == category])
                catalog = replace(catalog, available=catalog.available & inside)
            item_index = index_items(shared.response, catalog, groups, added)
            item_index = indexes[category] = item_index if category is None else item_index.as_one()
        return item_index

    def _foreseen(self, users: Ints, pairs: Candidates, catalog: Catalog, plan: Plan) -> Floats:
        """`_rates`, given what each user has been shown."""
        valuation = self.shared.clicks.valuation(*PAST, for_lists=False)
        past = self._by(valuation, users, pairs, Plan(at=plan.at))
        return self._rates(users, pairs, catalog, plan) * past

    def _rates(self, users: Ints, pairs: Candidates, catalog: Catalog, plan: Plan) -> Floats:
        """Each row's expected outcome in a prominent place, before its share."""
        shared, response, rows = self.shared, self.shared.response, pairs
        if pairs.item.max(initial=0) >= self.catalog.n_items:  # Their features say what they can.
            items, local = np.unique(pairs.item, return_inverse=True)
            response = response.with_items(items, catalog)
            rows = pairs._replace(item=local.astype(np.int32))
        group = shared.whole_group(pairs.categories.n_categories)
        rates = predict(response, self.people.response, users, rows, group)
        if not shared.freshness.acts:
            return rates
        time = self.times(users, plan).repeat(np.diff(pairs.indptr))
        return shifted(rates, shared.freshness.change(pairs.item, time), response.bounded)

    def _chooser(self, catalog: Catalog) -> Factors:
        assert self.chooser is not None
        made_for, chooser = self._cache.get("chooser", (None, self.chooser))
        if made_for is not catalog:
            chooser = with_new_items(self.chooser, catalog)
            self._cache["chooser"] = catalog, chooser
        return chooser

    def _origins(self, users: Ints) -> Ints:
        return users if self.origin is None else self.origin[users]


def _merged(pools: list[Candidates], catalog: Catalog) -> Candidates:
    """Each user's distinct items from all the pools, best first."""
    rows = ((owners(x.indptr), x.item, x.score) for x in pools)
    user, item, score = map(np.concatenate, zip(*rows, strict=True))
    kept = np.unique(user.astype(np.int64) * catalog.n_items + item, return_index=True)[1]
    kept = kept[np.lexsort((-score[kept], user[kept]))]
    indptr = offsets(np.bincount(user[kept], minlength=len(pools[0].indptr) - 1))
    return Candidates.of(catalog, indptr, item[kept], score[kept])
