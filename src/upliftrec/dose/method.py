"""A fitted `dose` model as a `Method`: its lists, its users, and what it says of itself."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.arms import Arm
from upliftrec.data.catalog import Catalog
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged, owners
from upliftrec.dose import assessment, confirmed, page_curves, past_curves
from upliftrec.dose.folding import fold_in
from upliftrec.dose.freshness import describe
from upliftrec.dose.lately import Lately
from upliftrec.dose.recommending import Recommender
from upliftrec.dose.state import UserStates
from upliftrec.dose.suggested import acting_on_suggestion
from upliftrec.dose.summary import category_vectors, effects_of
from upliftrec.dose.valuation import PAST
from upliftrec.errors import require
from upliftrec.methods.change import Comparison, as_candidates
from upliftrec.methods.curves import PastCurve
from upliftrec.methods.diagnosis import Diagnosis
from upliftrec.methods.protocol import Effects, Judgement
from upliftrec.ranking.plan import Plan

_USERS_IN_AVERAGE = 5000


@dataclass(frozen=True)
class Dose(Recommender):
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

    def suggested(self) -> Self:
        return self._variant("suggested", acting_on_suggestion)

    def keeping(self, earlier: Self, category: Ints, arm: Arm) -> Self:
        return replace(self, shared=confirmed.keeping(self.shared, earlier.shared, category, arm))

    def multipliers(self, lists: Comparison) -> dict[str, Floats]:
        if self.shared.surfaces is not None:  # They are asked for one list at a time.
            return self.on(int(self.surfaces(1, lists.pool.context, lists.plan)[0])).multipliers(
                lists
            )
        model, found = self.shared.clicks, self._by_age(lists)
        if model.memory is not None and model.remembers:
            for name, acts in zip(PAST, (model.memory.repeats, model.memory.bores), strict=True):
                if acts:
                    found[name] = self._by(
                        model.valuation(name), lists.users, lists.pool, lists.plan
                    )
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
        found = past_curves.curves(shared.clicks) + page_curves.curves(shared)
        return found + describe.age_curves(shared.freshness, shared.missed)

    def expected(self, users: Ints, log: Impressions) -> Floats:
        return self.shared.expected(self.people, users, log)

    def effects(self, users: Ints | None, exclude: Ragged, contexts: Ints | None = None) -> Effects:
        if contexts is not None and self.shared.surfaces is not None:
            return self.on(int(self.shared.surfaces.of(contexts[None])[0])).effects(users, exclude)
        average = users is None
        if users is None:
            users = np.unique(np.linspace(0, self.n_users - 1, _USERS_IN_AVERAGE).astype(np.int64))
        lists = self.recommend(users, self.catalog, exclude.take(users), Plan(contexts=contexts))
        return effects_of(self.shared, self.people.take(users), lists.index, average)

    def ignores_recent(self, users: Ints, recent: Impressions) -> bool:
        shared = self.shared
        corrects = shared.clicks.misses_interests and recent.score is not None
        return not (
            corrects or shared.clicks.remembers or shared.missed.acts or self._learns(users)
        )

    def fold_in(
        self, users: Ints, recent: Impressions, catalog: Catalog, added: Ragged | None = None,
        interests: bool = True,
    ) -> Self:  # fmt: skip
        shared, people, lately, until = self.shared, self.people, None, None
        if interests or added or self._learns(users):
            users, interests = np.append(users, -1), interests or shared.clicks.is_old
            people = fold_in(shared, people, users, recent, catalog, added, interests)
        else:
            lately = Lately.of(shared, people, users, recent, catalog)
        if recent.time is not None and (shared.freshness.acts or shared.missed.acts):
            until = np.full(len(users), shared.freshness.latest)
            np.maximum.at(until, recent.user, recent.time)
        origin = self._origins(users)
        return self._having(
            people=people, origin=origin, until=until, lately=lately, _cache=self._cache
        )

    def _learns(self, users: Ints) -> bool:
        """Whether re-ranking depends on what recent rows say of the model's own preferences.

        Another ranker's order says more of a known user than a few more rows do.
        """
        return self.shared.clicks.is_old or -1 in users.tolist()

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
        return self._foreseen(lists.users, lists.pool, self.catalog, lists.plan)

    def judge(self, lists: Comparison, against: str) -> Judgement:
        surface = self.surfaces(len(lists.users), lists.pool.context, lists.plan)
        return assessment.judge(self.shared, self.people, lists, surface, against)

    def diagnose(self, log: Impressions | None, seed: int) -> Diagnosis:
        return assessment.diagnosis(self.shared, self.people, log)

    def check(self) -> None:
        users = self.people.response
        require(len(users.group) and users.interest.shape[2] == self.shared.n_groups, "users")
        require((users.group < len(self.shared.response.prior.weights)).all(), "user groups")
        require((self.people.history is None) == (self.shared.clicks.ranker is None), "histories")
        require((self.people.traces is not None) == self.shared.clicks.keeps_traces, "exposure")
        require((self.people.showings is not None) == self.shared.clicks.keeps_showings, "showings")
