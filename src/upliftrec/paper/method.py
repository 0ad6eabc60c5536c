"""A fitted `mtef` or `adrf` model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import spans
from upliftrec.backends.als import AlsFactors
from upliftrec.backends.factors import Factors
from upliftrec.backends.popularity import ItemScores
from upliftrec.backends.protocol import Scorer
from upliftrec.backends.top import BLOCK_CELLS, Top, checked_scores, top_items
from upliftrec.data.arms import Arm
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import NO_ITEM, Candidates, Lists, shares_of
from upliftrec.data.ragged import Ragged, offsets, owners
from upliftrec.errors import require
from upliftrec.methods.change import Comparison
from upliftrec.methods.curves import PastCurve
from upliftrec.methods.diagnosis import Diagnosis
from upliftrec.methods.protocol import SHARES, Effects
from upliftrec.paper.adrf import Curves, Pool
from upliftrec.paper.diagnostics import diagnosis
from upliftrec.paper.lists import check_plan, choose
from upliftrec.paper.propensity import discretize
from upliftrec.paper.settings import AdrfSettings, MtefSettings
from upliftrec.progress import report_progress, track
from upliftrec.ranking.plan import Plan

_BLOCK_ROWS = 1 << 20
"""The most candidates held at once."""
_USERS_IN_AVERAGE = 2000
_RAREST_SHARE = 0.01
"""A bin that fewer of the samples fall in is reported as unsupported: they are freaks."""


@dataclass(frozen=True)
class PaperMethod:
    """Curves are estimated at the fit, so that serving needs no search for neighbours."""

    settings: MtefSettings | AdrfSettings
    catalog: Catalog
    group: Ints
    notes: tuple[str, ...]
    scorer: Scorer
    placer: Scorer | None
    """What places a history among the pool's vectors. None means `scorer`."""
    pool: Pool
    curves: Curves
    """One row per user and a last one, which is also row -1, for the population."""
    logged_share: Floats
    """The same rows, by groups."""
    clicked: Ragged
    unit: float
    """The mean positive outcome. Dividing by it puts rewards on the scale of click rates."""
    ceiling: float
    """The highest outcome."""
    source: Ints | None = None
    """After `fold_in`, the code under which `scorer` knows each user."""

    @property
    def n_users(self) -> int:
        return len(self.clicked)

    @property
    def user_rows(self) -> None:
        """The backend and the pool hold users too."""

    def with_user_rows(self, rows: object) -> Self:
        raise TypeError("The paper's methods cannot be divided by user.")

    def recommend(self, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan) -> Lists:
        check_plan(plan)
        depth = max(self.settings.candidates, plan.n)
        lists = Lists(np.full((len(users), plan.n), NO_ITEM), np.zeros((len(users), plan.n)))
        # Inner products have no scale, even for a user whose own happen to lie in [0, 1].
        unbounded = isinstance(self.scorer, Factors) and not self.scorer.logistic
        blocks = spans(len(users), max(1, _BLOCK_ROWS // depth))
        for span in track(blocks, "Recommending", len(blocks)):
            with report_progress(None):
                skip = exclude.take(np.arange(span.start, span.stop))
                top = self._top(users[span], depth, skip, catalog)
            rows, lists.score[span] = self._choose(
                users[span], top.candidates(catalog.categories), plan, unbounded
            )
            lists.index[span] = np.append(top.item, NO_ITEM)[rows]
        return lists

    def rerank(self, users: Ints, candidates: Candidates, plan: Plan) -> Lists:
        check_plan(plan)
        rows = self._choose(users, candidates, plan).index
        return Lists(rows, np.append(candidates.score, -np.inf)[rows])

    def effects(self, users: Ints | None, exclude: Ragged, contexts: Ints | None = None) -> Effects:
        n_users = self.n_users
        served = np.arange(0, n_users, -(-n_users // _USERS_IN_AVERAGE)) if users is None else users
        lists = self.recommend(served, self.catalog, exclude.take(served), Plan())
        recommended = shares_of(lists.index, self._grouped(self.catalog.categories))[:, :-1]
        if users is None:
            with_list = max(recommended.any(1).sum(), 1)
            users, recommended = np.array([-1]), recommended.sum(0, keepdims=True) / with_list

        at = discretize(SHARES, self.settings.bins)
        curves, observed = self.curves.take(users), self.pool.outcome[self.pool.bin > 0]
        spread = float(observed.var()) if len(observed) else 0.0
        margin = curves.margin(spread or self.unit**2 / 4)[..., at]
        estimated = curves.size[..., at] > 0
        supported = estimated & ((self.pool.bin[..., None] == at).mean(0) >= _RAREST_SHARE)
        # An empty bin shows its group's mean. Bin 0 is 0 by definition, not from data.
        mean = self.pool.outcome.sum(0, where=self.pool.bin > 0)
        mean /= np.maximum((self.pool.bin > 0).sum(0), 1)
        ctr = np.where(estimated | (at == 0), curves.ctr[..., at], mean[:, None])
        ctr, low, high = np.clip([ctr, ctr - margin, ctr + margin], 0, self.ceiling)
        return Effects(ctr, low, high, supported, self.logged_share[users], recommended)

    def past_curves(self) -> list[PastCurve]:
        return []

    def multipliers(self, lists: Comparison) -> dict[str, Floats]:
        return {}

    def predict(self, users: Ints, pairs: Candidates, catalog: Catalog, plan: Plan) -> Floats:
        """The backend's score. These methods have curves for groups, and no rates for items."""
        n_items, user = self.catalog.n_items, owners(pairs.indptr)
        scores = np.full(len(user), np.nan)
        for span in spans(len(users), max(1, BLOCK_CELLS // n_items)):
            rows = np.arange(pairs.indptr[span.start], pairs.indptr[span.stop])
            rows = rows[(pairs.item[rows] >= 0) & (pairs.item[rows] < n_items)]
            table = checked_scores(self.scorer, self._known_as(users[span]))
            scores[rows] = table[user[rows] - span.start, pairs.item[rows]]
        return np.where(np.isfinite(scores), scores, np.nan)

    def ignores_recent(self, users: Ints, recent: Impressions) -> bool:
        return False

    def fold_in(
        self, users: Ints, recent: Impressions, catalog: Catalog, added: Ragged | None = None,
        interests: bool = True,
    ) -> Self:  # fmt: skip
        past = self.clicked.take(users)
        fresh = (recent.outcome > 0) & (recent.item >= 0) & (recent.item < self.catalog.n_items)
        clicked = Ragged.from_pairs(
            np.append(past.rows, recent.user[fresh]),
            np.append(past.values, recent.item[fresh]),
            len(users),
        )
        changed = np.flatnonzero(clicked.lengths > past.lengths)
        placer = self.placer or self.scorer
        vectors = placer.embed(clicked.take(changed))
        assert vectors is not None
        kept = np.append(users, -1)
        order = np.arange(len(kept))
        order[changed] = len(kept) + np.arange(len(changed))
        updated = self.pool.curves(vectors, self.settings.neighbors)
        scorer, source = self.scorer, self._known_as(users)
        if isinstance(scorer, AlsFactors) and scorer is placer:
            user = scorer.rows(source)
            user[changed] = vectors
            scorer = Factors(user, scorer.item, population=scorer.average_user)
            source = np.arange(len(users))
        return replace(
            self,
            scorer=scorer,
            placer=placer,
            curves=self.curves.take(kept).join(updated).take(order),
            logged_share=self.logged_share[kept],
            clicked=clicked,
            source=source,
        )

    def item_vectors(self) -> Floats:
        vectors = (self.placer or self.scorer).item_vectors()
        assert vectors is not None
        return vectors

    def compare(self, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan) -> Comparison:
        return Comparison.recommended(self, users, catalog, exclude, plan)

    def suggested(self) -> Self:
        """The paper's methods act on their curves as they are."""
        return self

    def keeping(self, earlier: Self, category: Ints, arm: Arm) -> Self:
        """Its curves belong to the users and groups of one fit."""
        return self

    def off_scale(self, candidates: Candidates, plan: Plan) -> int:
        return 0

    def worth(self, lists: Comparison) -> None:
        """A backend's scores need not be expected values."""

    def judge(self, lists: Comparison, against: str) -> None:
        """Curves that compare different users cannot predict a gain."""

    def diagnose(self, log: Impressions | None, seed: int) -> Diagnosis:
        return diagnosis(self.pool, self.curves, self.settings, seed)

    def _known_as(self, users: Ints) -> Ints:
        return users if self.source is None else np.append(self.source, -1)[users]

    def _top(self, users: Ints, depth: int, exclude: Ragged, catalog: Catalog) -> Top:
        """The backend's best items and then, where there is room, those added since the fit."""
        top = top_items(self.scorer, self._known_as(users), depth, exclude, catalog.available)
        lengths, n_fitted = np.diff(top.indptr), self.catalog.n_items
        if (lengths == depth).all() or not catalog.available[n_fitted:].any():
            return top
        is_new = ItemScores(np.where(np.arange(catalog.n_items) < n_fitted, -np.inf, 0))
        new = top_items(is_new, users, depth, exclude, catalog.available)
        owner = owners(new.indptr)
        room = np.arange(len(owner)) - new.indptr[owner] < (depth - lengths)[owner]
        owner, ends = owner[room], top.indptr[1:]
        lowest = np.where(lengths > 0, np.append(top.score, 0)[ends - 1], 0)
        return Top(
            offsets(lengths + np.bincount(owner, minlength=len(users))),
            np.insert(top.item, ends[owner], new.item[room]),
            np.insert(top.score, ends[owner], lowest[owner]),
        )

    def _grouped(self, categories: Membership) -> Membership:
        """Categories as their groups, with one more group for all that are new."""
        n_groups = self.curves.ctr.shape[1]
        new = np.full(max(categories.n_categories - len(self.group), 0), n_groups)
        return categories.regroup(np.append(self.group, new), n_groups + 1)

    def _choose(
        self, users: Ints, candidates: Candidates, plan: Plan, rescale: bool = False
    ) -> Lists:
        curves = self.curves.take(users)
        curves = replace(curves, ctr=curves.ctr / self.unit)
        groups = self._grouped(candidates.categories)
        return choose(candidates, groups, curves, plan, self.settings, rescale)

    def check(self) -> None:
        n_users, n_groups, n_items = self.n_users, self.pool.bin.shape[1], self.catalog.n_items
        require(n_users and self.source is None and self.pool.bins == self.settings.bins, "model")
        require(self.curves.ctr.shape == (n_users + 1, n_groups, self.pool.bins + 1), "curves")
        require(self.logged_share.shape == (n_users + 1, n_groups), "logged shares")
        require(self.group.shape == (self.catalog.categories.n_categories,), "groups")
        require(((self.group >= 0) & (self.group < n_groups)).all(), "groups")
        require((self.clicked.values < n_items).all(), "clicked items")
        require(0 < self.unit < np.inf and 0 < self.ceiling < np.inf, "outcome scale")
        users = self.scorer.user_vectors()
        require(users is None or len(users) == n_users, "backend users")
        require(self.scorer.score(np.array([-1])).shape == (1, n_items), "backend items")
        require(self.item_vectors().shape == (n_items, self.pool.vectors.shape[1]), "item vectors")
