"""Lists from anyone's candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.backends.factors import Factors
from upliftrec.backends.protocol import Scorer
from upliftrec.data.catalog import Catalog
from upliftrec.data.lists import Candidates, Lists
from upliftrec.data.ragged import owners
from upliftrec.dose import discovery
from upliftrec.dose.filling import Filler
from upliftrec.dose.lately import Lately
from upliftrec.dose.preferences.scoring import row_means
from upliftrec.dose.preferences.users import VARIANCE
from upliftrec.dose.state import Shared, UserStates
from upliftrec.dose.surfaces import UNKNOWN
from upliftrec.dose.valuation import PAST, Valuation
from upliftrec.errors import InputError
from upliftrec.ranking.parts import lists_by, rows_by
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import spelled


@dataclass(frozen=True)
class Reranker:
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
    lately: Lately | None = None
    """After a `fold_in` only for re-ranking, which leaves `people` as they were."""

    @property
    def catalog(self) -> Catalog:
        return self.shared.catalog

    @property
    def group(self) -> Ints:
        return self.shared.group

    def on(self, surface: int) -> Self:
        """The model as it serves one of `shared.surfaces`."""
        return self._variant(surface, lambda shared: shared.on(surface))

    def surfaces(self, n_lists: int, context: Ints | None, plan: Plan) -> Ints:
        """Each list's, by its own row of `context` or else by the plan's."""
        surfaces = self.shared.surfaces
        if surfaces is not None and context is not None:
            return surfaces.of(context)
        if surfaces is not None and plan.contexts is not None:
            return surfaces.of(plan.contexts.reshape(1, -1)).repeat(n_lists)
        return np.full(n_lists, UNKNOWN)

    def rerank(self, users: Ints, candidates: Candidates, plan: Plan) -> Lists:
        if self.shared.surfaces is not None:
            return lists_by(
                self.surfaces(len(users), candidates.context, plan), candidates, plan.n,
                lambda surface, some, part, _: self.on(surface).rerank(users[some], part, plan),
            )  # fmt: skip
        value, score = self.values(users, candidates, plan), candidates.score
        rows, _ = self._fill(self._rows(users), candidates, value, plan, False)
        return Lists(rows, score[rows] if len(score) else np.zeros(rows.shape))

    def values(self, users: Ints, candidates: Candidates, plan: Plan) -> Floats:
        """What each of someone else's candidates is taken to be worth, before the dose."""
        shared, model = self.shared, self.shared.clicks
        if shared.surfaces is not None:
            return rows_by(
                self.surfaces(len(users), candidates.context, plan), candidates,
                lambda surface, some, part: self.on(surface).values(users[some], part, plan),
            )  # fmt: skip
        if plan.score_kind == "value" and candidates.score.min(initial=0) < 0:
            raise InputError(
                f"A candidate's score is {candidates.score.min():g}, but expected values "
                f"cannot be negative. For other scales, use {spelled('score_kind', 'rank')}."
            )
        if not self._reads_scores(plan):
            valued = plan.score_kind == "value"
            value = candidates.score if valued else self._borrowed(users, candidates)
            if model.remembers and plan.strength:
                return value * self._by(model.valuation(*PAST), users, candidates, plan)
            return value
        value, unscored = self._valued(model.valuation("score", *PAST), users, candidates, plan)
        if shared.missed.acts or unscored:
            known = model.score.recognises(candidates)[owners(candidates.indptr)]
            if shared.missed.acts:
                time = self.times(users, plan).repeat(np.diff(candidates.indptr))
                value *= np.exp(plan.strength * known * shared.missed.shift(candidates.item, time))
            if unscored:
                value *= np.where(known, 1, self._borrowed(users, candidates))
        return value

    def off_scale(self, candidates: Candidates, plan: Plan) -> int:
        if not self._reads_scores(plan):
            return 0
        has_choice = np.diff(candidates.indptr) > plan.n
        return int(np.count_nonzero(~self.shared.clicks.score.recognises(candidates) & has_choice))

    def times(self, users: Ints, plan: Plan) -> Floats:
        """The time by which the items of each user's list are aged."""
        if plan.at is None and self.until is not None:
            return self.shared.freshness.rounded(self.until[users])
        time = self.shared.freshness.latest if plan.at is None else plan.at
        return self.shared.freshness.rounded(np.full(len(users), time))

    def _reads_scores(self, plan: Plan) -> bool:
        """Whether scores on the log's scale count for what the log shows them to be worth."""
        known = self.shared.clicks.ranker is not None and self.shared.acts
        return known and plan.score_kind != "value" and plan.strength > 0

    def _by(self, valuation: Valuation, users: Ints, candidates: Candidates, plan: Plan) -> Floats:
        return self._valued(valuation, users, candidates, plan)[0]

    def _valued(
        self, valuation: Valuation, users: Ints, candidates: Candidates, plan: Plan
    ) -> tuple[Floats, int]:
        group, past = (
            self.shared.whole_group(candidates.categories.n_categories),
            self.lately or self.people,
        )
        rows, history = users, past.history
        if history is None:
            rows, history = self._rows(users), self.people.history
        return valuation.multipliers(
            candidates, group, rows, history, users, past.traces,
            past.showings, plan.strength, plan.at,
        )  # fmt: skip

    def _borrowed(self, users: Ints, candidates: Candidates) -> Floats:
        return self.shared.borrowed(self.people, self._rows(users), candidates)

    def _rows(self, users: Ints) -> Ints:
        """Theirs in `people`."""
        return users if self.lately is None else self.lately.users[users]

    def _fill(
        self, users: Ints, candidates: Candidates, value: Floats, plan: Plan, own: bool,
        tilt: float = 0,
    ) -> Lists:  # fmt: skip
        """Rows of the candidates, and the dose that each gets."""
        people = self.people.response
        if (plan.explore or tilt) and plan.strength:
            group = self.shared.whole_group(candidates.categories.n_categories)
            boost = np.minimum(plan.explore * np.sqrt(people.interest[users, VARIANCE]), 20)
            boost = np.exp(boost + tilt * discovery.rarity(self.people, users))
            value = value * row_means(boost, candidates.indptr, candidates.categories, group)
        return self._filler.lists(candidates, value, people.group[users], plan, own)

    @property
    def _filler(self) -> Filler:
        if (filler := self._cache.get("filler")) is None:
            filler = self._cache["filler"] = Filler(self.shared)
        return filler

    def _variant(self, key: str | int, change: Callable[[Shared], Shared]) -> Self:
        """A cheap copy with another shared state, which is made only once."""
        if (found := self._cache.get(key)) is None:
            found = self._cache[key] = change(self.shared), {}
        return self._having(shared=found[0], _cache=found[1])

    def _having(self, **changes: Any) -> Self:
        """As `dataclasses.replace`, which a request cannot afford."""
        changed = object.__new__(type(self))
        changed.__dict__.update(self.__dict__, **changes)
        return changed

    @cached_property
    def _cache(self) -> dict[Any, Any]:
        """Things derived from the shared state alone."""
        return {}
