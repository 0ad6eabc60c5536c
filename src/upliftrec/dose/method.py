"""A fitted `dose` model: lists from its own predictions or from anyone's candidates."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import map_threads, spans
from upliftrec.backends.factors import Factors
from upliftrec.backends.protocol import Scorer
from upliftrec.backends.top import top_items
from upliftrec.data.arms import Arm
from upliftrec.data.catalog import Catalog
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import NO_ITEM, Candidates, Lists
from upliftrec.data.ragged import Ragged, owners
from upliftrec.dose import assessment, confirmed, discovery, past
from upliftrec.dose.folding import fold_in
from upliftrec.dose.freshness import describe
from upliftrec.dose.preferences.ratings import with_new_items
from upliftrec.dose.preferences.scoring import predict, row_means, shifted
from upliftrec.dose.preferences.shortlist import ItemIndex, index_items, shortlist
from upliftrec.dose.preferences.users import VARIANCE
from upliftrec.dose.rules import rules_for
from upliftrec.dose.state import Shared, UserStates
from upliftrec.dose.suggested import acting_on_suggestion
from upliftrec.dose.summary import category_vectors, effects_of, usual_dose
from upliftrec.dose.terms.base import Offer
from upliftrec.errors import InputError, require
from upliftrec.methods.change import Comparison, as_candidates
from upliftrec.methods.curves import PastCurve
from upliftrec.methods.diagnosis import Diagnosis
from upliftrec.methods.protocol import Effects, Judgement
from upliftrec.progress import track
from upliftrec.ranking.allocate import Rules, allocate
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import spelled

_MOST_CACHED, _MOST_TIMES = 32, 3
_POPULATION = np.array([-1])
_BLOCK_ROWS = 400_000
_USERS_IN_AVERAGE = 5000


@dataclass(frozen=True)
class Dose:
    shared: Shared
    people: UserStates
    """The last row is the population's."""
    backend: Scorer | None = None
    """Someone else's ranker, whose candidates `recommend` then re-ranks."""
    chooser: Factors | None = None
    """For a rating log: how likely each user is to choose each item."""
    origin: Ints | None = None
    """After `fold_in`, each user's code in the backend or the chooser."""
    until: Floats | None = None
    """After `fold_in`, the latest time in the log or in each user's recent rows."""

    @property
    def catalog(self) -> Catalog:
        return self.shared.catalog

    @property
    def group(self) -> Ints:
        return self.shared.group

    @property
    def n_users(self) -> int:
        return len(self.people.share) - 1

    @property
    def notes(self) -> tuple[str, ...]:
        return self.shared.notes

    @property
    def user_rows(self) -> UserStates | None:
        return self.people if self.backend is None and self.chooser is None else None

    def with_user_rows(self, rows: UserStates) -> Self:
        return replace(self, people=rows)

    def recommend(self, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan) -> Lists:
        if self.backend is not None or not self.shared.freshness.acts or not len(users):
            return self._recommend(users, catalog, exclude, plan, None)
        times = self.times(users, plan)
        lists = Lists(np.empty((len(users), plan.n), np.int64), np.empty((len(users), plan.n)))
        for time in np.unique(times):
            some = np.flatnonzero(times == time)
            part = self._recommend(users[some], catalog, exclude.take(some), plan, float(time))
            lists.index[some], lists.score[some] = part
        return lists

    def times(self, users: Ints, plan: Plan) -> Floats:
        """The time by which the items of each user's list are aged."""
        if plan.at is None and self.until is not None:
            return self.shared.freshness.rounded(self.until[users])
        time = self.shared.weights.latest if plan.at is None else plan.at
        return self.shared.freshness.rounded(np.full(len(users), time))

    def _recommend(
        self, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan, time: float | None
    ) -> Lists:
        own = self.backend is None and self.chooser is None
        item_index = self._item_index(catalog, time) if own else None
        if item_index and not plan.strength and plan.min_slots is None and plan.max_slots is None:
            item_index = item_index.as_one()  # The best n of all are the list.
        width = (self.shared.n_groups * plan.n) if own else self.shared.settings.candidates
        tilt = self.shared.discovery if own else 0.0

        def fill(span: slice) -> Lists:
            barred = Ragged(exclude.indptr[span.start : span.stop + 1], exclude.values)
            pool = self._pool(users[span], catalog, item_index, barred, plan)
            if self.backend is not None:
                rows, score = self.rerank(users[span], pool, replace(plan, score_kind="rank"))
            else:
                rows, dose = self._fill(users[span], pool, pool.score, plan, True, tilt)
                score = np.append(pool.score, 0)[rows] * dose * self.shared.clicks.place.typical
                order = np.argsort(np.where(rows == NO_ITEM, 1, -score), 1, kind="stable")
                rows, score = (
                    np.take_along_axis(rows, order, 1),
                    np.take_along_axis(score, order, 1),
                )
            return Lists(np.append(pool.item, NO_ITEM)[rows], score)

        blocks = spans(len(users), max(1, _BLOCK_ROWS // width)) or [slice(0, 0)]
        parts = track(map_threads(fill, blocks), "Filling lists", len(blocks))
        return Lists(*map(np.concatenate, zip(*parts, strict=True)))

    def rerank(self, users: Ints, candidates: Candidates, plan: Plan) -> Lists:
        rows, _ = self._fill(users, candidates, self.values(users, candidates, plan), plan, False)
        score = candidates.score
        return Lists(rows, score[rows] if len(score) else np.zeros(rows.shape))

    def values(self, users: Ints, candidates: Candidates, plan: Plan) -> Floats:
        """What each of someone else's candidates is taken to be worth, before the dose."""
        value = self._as_ranked(users, candidates, plan)
        if not (self.shared.clicks.remembers and plan.strength):
            return value
        found = past.log_multipliers(self.shared, self.people, users, candidates, plan.at)
        return value * np.exp(plan.strength * reduce(np.add, found.values()))

    def _as_ranked(self, users: Ints, candidates: Candidates, plan: Plan) -> Floats:
        shared, people = self.shared, self.people
        if plan.score_kind == "value":
            if candidates.score.min(initial=0) < 0:
                raise InputError(
                    f"A candidate's score is {candidates.score.min():g}, but expected values "
                    f"cannot be negative. For other scales, use {spelled('score_kind', 'rank')}."
                )
            return candidates.score
        group = shared.whole_group(candidates.categories.n_categories)
        model = shared.clicks
        scored = model.ranker is not None and shared.acts and plan.strength
        known = model.score.recognises(candidates) if scored else None
        if known is not None and people.history is not None:
            theirs = model.values(Offer(candidates, people.history[users]), group, plan.strength)
            if shared.missed.acts:
                time = self.times(users, plan).repeat(np.diff(candidates.indptr))
                theirs *= np.exp(plan.strength * shared.missed.shift(candidates.item, time))
            if known.all():
                return theirs
        value = shared.borrowed(people, users, candidates)
        return value if known is None else np.where(known[owners(candidates.indptr)], theirs, value)

    def suggested(self) -> Self:
        if (found := self._cache.get("suggested")) is None:
            found = self._cache["suggested"] = acting_on_suggestion(self.shared), {}
        acting = replace(self, shared=found[0])
        acting.__dict__["_cache"] = found[1]
        return acting

    def keeping(self, earlier: Self, category: Ints, arm: Arm) -> Self:
        return replace(self, shared=confirmed.keeping(self.shared, earlier.shared, category, arm))

    def predict(self, users: Ints, pairs: Candidates, catalog: Catalog, plan: Plan) -> Floats:
        group = self.shared.whole_group(pairs.categories.n_categories)
        usual = row_means(
            usual_dose(self.shared.clicks)[None], pairs.indptr[[0, -1]], pairs.categories, group
        )
        found = past.log_multipliers(self.shared, self.people, users, pairs, plan.at, False)
        value = self._rates(users, pairs, catalog, plan) * usual * np.exp(sum(found.values()))
        return np.minimum(value, 1) if self.shared.response.bounded else value

    def multipliers(self, lists: Comparison) -> dict[str, Floats]:
        shared, plan, found = self.shared, lists.plan, self._by_age(lists)
        if shared.clicks.remembers:
            logs = past.log_multipliers(shared, self.people, lists.users, lists.pool, plan.at)
            found |= {name: np.exp(plan.strength * x) for name, x in logs.items()}
        return found

    def _by_age(self, lists: Comparison) -> dict[str, Floats]:
        shared, pool, plan = self.shared, lists.pool, lists.plan
        time = self.times(lists.users, plan).repeat(np.diff(pool.indptr))
        if not lists.ranked:
            return describe.multipliers(shared.freshness, pool.item, time)
        if lists.valued or not shared.missed.acts:
            return {}
        power = plan.strength * shared.clicks.score.recognises(pool)[owners(pool.indptr)]
        found = describe.multipliers(shared.missed, pool.item, time)
        return {name: x**power for name, x in found.items()}

    def past_curves(self) -> list[PastCurve]:
        shared = self.shared
        return past.curves(shared.clicks) + describe.age_curves(shared.freshness, shared.missed)

    def off_scale(self, candidates: Candidates, plan: Plan) -> int:
        model = self.shared.clicks
        if (
            model.ranker is None
            or not self.shared.acts
            or plan.score_kind == "value"
            or not plan.strength
        ):
            return 0
        return int(
            np.count_nonzero(
                ~model.score.recognises(candidates) & (np.diff(candidates.indptr) > plan.n)
            )
        )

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

    def expected(self, users: Ints, log: Impressions) -> Floats:
        return self.shared.expected(self.people, users, log)

    def effects(self, users: Ints | None, exclude: Ragged) -> Effects:
        average = users is None
        if users is None:
            users = np.unique(np.linspace(0, self.n_users - 1, _USERS_IN_AVERAGE).astype(np.int64))
        lists = self.recommend(users, self.catalog, exclude.take(users), Plan())
        return effects_of(self.shared, self.people.take(users), lists.index, average)

    def fold_in(
        self, users: Ints, recent: Impressions, catalog: Catalog, added: Ragged | None = None
    ) -> Self:
        rows = np.concatenate((users, _POPULATION))
        people = fold_in(self.shared, self.people, rows, recent, catalog, added)
        origin, until = rows if self.origin is None else self.origin[rows], None
        if recent.time is not None and (self.shared.freshness.acts or self.shared.missed.acts):
            until = np.full(len(users) + 1, self.shared.weights.latest)
            np.maximum.at(until, recent.user, recent.time)
        folded = type(self)(self.shared, people, self.backend, self.chooser, origin, until)
        folded.__dict__["_cache"] = self._cache
        return folded

    def item_vectors(self) -> Floats:
        for scorer in (self.backend, self.chooser):
            if scorer is not None and (vectors := scorer.item_vectors()) is not None:
                return vectors
        if "vectors" not in self._cache:
            self._cache["vectors"] = category_vectors(self.shared)
        return self._cache["vectors"]

    def compare(self, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan) -> Comparison:
        if self.backend is None:
            return Comparison.recommended(self, users, catalog, exclude, plan)
        every = Plan(n=max(plan.n, self.shared.settings.candidates), strength=0.0)
        pool = as_candidates(self.recommend(users, catalog, exclude, every), catalog)
        return Comparison.reranked(self, users, pool, replace(plan, score_kind="rank"))

    def worth(self, lists: Comparison) -> Floats:
        if lists.ranked:
            return self.values(lists.users, lists.pool, lists.plan)
        found = past.log_multipliers(self.shared, self.people, lists.users, lists.pool, None)
        rates = self._rates(lists.users, lists.pool, self.catalog, lists.plan)
        return rates * np.exp(sum(found.values()))

    def judge(self, lists: Comparison, against: str) -> Judgement:
        return assessment.judge(self.shared, self.people, lists, against)

    def diagnose(self, log: Impressions | None, seed: int) -> Diagnosis:
        return assessment.diagnosis(self.shared, self.people, log)

    def check(self) -> None:
        users = self.people.response
        require(len(users.group) and users.interest.shape[2] == self.shared.n_groups, "users")
        require((users.group < len(self.shared.response.prior.weights)).all(), "user groups")
        require((self.people.history is None) == (self.shared.clicks.ranker is None), "histories")
        require((self.people.traces is not None) == self.shared.clicks.keeps_traces, "exposure")
        require((self.people.showings is not None) == self.shared.clicks.keeps_showings, "showings")

    @cached_property
    def _cache(self) -> dict[Any, Any]:
        """Things derived from the shared state alone."""
        return {}

    def _rules(self, plan: Plan, own: bool) -> Rules:
        if plan.strength not in (0, 1) or plan.slots is not None or plan.max_shift is not None:
            return rules_for(self.shared, plan, own)
        key = plan.n, own, plan.strength, plan.arm
        if (rules := self._cache.get(key)) is None:
            rules = rules_for(self.shared, plan, own)
            if len(self._cache) < _MOST_CACHED:
                self._cache[key] = rules
        return rules

    def _item_index(self, catalog: Catalog, time: float | None = None) -> ItemIndex:
        """With a `time`, the items' qualities are those that they have then."""
        indexed_for, by_time = self._cache.get("item_index", (None, {}))
        if indexed_for is not catalog or len(by_time) > _MOST_TIMES:
            by_time = {}
            self._cache["item_index"] = catalog, by_time
        if (item_index := by_time.get(time)) is None:
            shared, every = self.shared, np.arange(catalog.n_items)
            group = shared.whole_group(catalog.categories.n_categories)
            groups = catalog.categories.regroup(group, int(group.max()) + 1).merged()
            added = None if time is None else shared.freshness.change(every, time)
            item_index = by_time[time] = index_items(shared.response, catalog, groups, added)
        return item_index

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

    def _pool(
        self, users: Ints, catalog: Catalog, item_index: ItemIndex | None, exclude: Ragged,
        plan: Plan,
    ) -> Candidates:  # fmt: skip
        """The items that lists may be made of, best first."""
        shared, people, n = self.shared, self.people, plan.n
        if item_index is not None:
            memory = shared.clicks.memory if plan.strength else None
            repeats: tuple[Any, ...] = ()
            if memory is not None and people.showings is not None:
                repeats = people.showings, plan.strength * memory.discounts
            pool = shortlist(
                shared.response, people.response, users, item_index, exclude, catalog, n, *repeats
            )
            if memory is None or not memory.bores:
                return pool
            bored = past.log_multipliers(shared, people, users, pool, plan.at)["boredom"]
            return pool._replace(score=pool.score * np.exp(plan.strength * bored))
        scorer = self.backend or self._chooser(catalog)
        count = max(n, shared.settings.candidates)
        top = top_items(scorer, self._origins(users), count, exclude, catalog.available)
        pool = top.candidates(catalog.categories)
        if self.backend is not None:
            return pool
        score = np.maximum(pool.score, 1e-6) * self._rates(users, pool, catalog, Plan())
        order = np.lexsort((-score, owners(pool.indptr)))
        return Candidates(pool.indptr, pool.item[order], score[order], pool.categories.take(order))

    def _fill(
        self, users: Ints, candidates: Candidates, value: Floats, plan: Plan, own: bool,
        tilt: float = 0,
    ) -> tuple[Ints, Floats]:  # fmt: skip
        people = self.people.response
        group = self.shared.whole_group(candidates.categories.n_categories)
        if (plan.explore or tilt) and plan.strength:
            boost = np.minimum(plan.explore * np.sqrt(people.interest[users, VARIANCE]), 20)
            boost = np.exp(boost + tilt * discovery.rarity(self.people, users))
            value = value * row_means(boost, candidates.indptr, candidates.categories, group)
        rules = self._rules(plan, own)
        return allocate(candidates, value, group, people.group[users], rules, plan.n)
