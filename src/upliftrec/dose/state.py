"""The two parts of a fitted `dose` model: what all users share, and what each has."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.catalog import Catalog, Membership, extend_groups
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged
from upliftrec.dose import history, recency
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.freshness.model import Freshness
from upliftrec.dose.preferences.model import Response
from upliftrec.dose.preferences.scoring import predict, shifted
from upliftrec.dose.preferences.users import Users
from upliftrec.dose.rewards import Amounts
from upliftrec.dose.settings import DoseSettings
from upliftrec.dose.slates import find_slates
from upliftrec.dose.surfaces import Surfaces
from upliftrec.dose.terms.neighbours import Neighbours
from upliftrec.dose.weights import RowWeights
from upliftrec.errors import require
from upliftrec.stats.calibration import Calibration


@dataclass(frozen=True)
class UserStates:
    """One row per user."""

    response: Users
    share: Floats
    """Users by groups: each group's share of what the user was served (float32)."""
    history: Floats | None = None
    """As `dose.history` keeps it, where the log has a score to measure interests against."""
    traces: Floats | None = None
    showings: Ragged | None = None
    """As `dose.recency` and `dose.showings` keep them, where the model needs them."""

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        def joined(name: str, join: Callable[[list[Any]], Any] = np.concatenate) -> Any:
            found = [getattr(part, name) for part in parts]
            return None if found[0] is None else join(found)

        tables = map(joined, ("share", "history", "traces"))
        return cls(joined("response", Users.join), *tables, joined("showings", Ragged.join))  # type: ignore[call-arg]

    def take(self, users: Ints) -> Self:
        shown = None if self.showings is None else self.showings.take(users)
        return type(self)(*self.tables(users), shown)

    def tables(self, users: Ints) -> tuple[Users, Floats, Floats | None, Floats | None]:
        """A copy of some users' rows of every field but the last."""
        past, traces = self.history, self.traces
        return (
            self.response.take(users),
            self.share.take(users, 0),
            None if past is None else past.take(users, 0),
            None if traces is None else traces.take(users, 0),
        )

    def check(self) -> None:
        require(self.share.shape == self.response.interest[:, 0].shape, "users' shares")
        if self.history is not None:
            shape = len(self.share), history.PARTS, self.share.shape[1]
            require(self.history.shape == shape and self.history.dtype == np.float32, "histories")
            require(np.isfinite(self.history).all(), "histories")
        if self.traces is not None:
            shape = len(self.share), 2, self.share.shape[1] + 1
            require(self.traces.shape == shape and self.traces.dtype == float, "recent exposure")
            require(np.isfinite(self.traces).all(), "recent exposure")
        require(self.showings is None or len(self.showings) == len(self.share), "showings")


@dataclass(frozen=True)
class Validation:
    """What a sample of users says of the fit. None of it is about one user."""

    calibration: Calibration | None
    spread: float
    """How much users' rates vary over `test_days`, or over the whole log if that is None."""
    test_days: int | None
    n_users: int
    """In the whole log, anonymous visitors included."""
    rows: int
    informative_rows: int
    """Rows whose category the user was also shown at another share, and ever clicked."""
    informative_users: float
    """The effective number of users behind those rows, as a fraction of all users."""

    def check(self) -> None:
        require(self.spread >= 0 and 0 <= self.informative_users < 1.001, "the validation")
        require(0 <= self.informative_rows <= self.rows and self.rows, "the validation")


@dataclass(frozen=True)
class Shared:
    settings: DoseSettings
    catalog: Catalog
    group: Ints
    """Each category's group. Up to `max_categories`, every category is its own."""
    weights: RowWeights
    clicks: ClickModel
    response: Response
    notes: tuple[str, ...]
    amounts: Amounts | None = None
    """In a log of rewards, what each is shrunk to before anything learns from it."""
    ranker_knows: float = 1.0
    """The part of our uncertainty about a candidate that another ranker is taken to know."""
    discovery: float = 0.0
    validation: Validation | None = None
    confirmed: Floats | None = None
    """The suggested curves of an earlier fit, which a trial tried."""
    freshness: Freshness = field(default_factory=Freshness)
    """`response` holds the items' qualities as of the log's end. This says how they move."""
    missed: Freshness = field(default_factory=Freshness)
    """The freshness that the logged score misses."""
    surfaces: Surfaces | None = None
    """Where effects differ by context, these fill lists, and `clicks` is their average."""

    @property
    def n_groups(self) -> int:
        return self.clicks.n_categories

    @cached_property
    def acts(self) -> bool:
        """Whether any effect is established. If not, a ranker's list stands."""
        return any(x.acts for x in self.models) or self.missed.acts

    @property
    def models(self) -> tuple[ClickModel, ...]:
        """Those that lists are filled by."""
        return (self.clicks,) if self.surfaces is None else self.surfaces.models

    def on(self, surface: int) -> Self:
        if self.surfaces is None:
            return self
        return replace(self, clicks=self.surfaces.model(surface), surfaces=None)

    def with_models(self, change: Callable[[ClickModel], ClickModel]) -> Self:
        """A copy with that change to `clicks`, and to each surface's model."""
        surfaces = self.surfaces and replace(self.surfaces, models=tuple(map(change, self.models)))
        return replace(self, clicks=change(self.clicks), surfaces=surfaces)

    def population(self) -> UserStates:
        """The row that unknown users get."""
        share = self.clicks.support.usual_share.astype(np.float32)[None]
        past = None if self.clicks.ranker is None else history.blank(1, self.n_groups)
        traces = recency.blank(1, self.n_groups) if self.clicks.keeps_traces else None
        shown = Ragged.empty(1) if self.clicks.keeps_showings else None
        return UserStates(Users.unseen(self.response.prior, 1), share, past, traces, shown)

    def whole_group(self, n_categories: int) -> Ints:
        """`group`, with a group of its own for each category added since the fit."""
        added = n_categories - len(self.group)
        if added <= 1:  # Every online request adds one, for items without a category.
            return self._group_and_one if added == 1 else self.group
        return extend_groups(self.group, n_categories)

    @cached_property
    def _group_and_one(self) -> Ints:
        return extend_groups(self.group, len(self.group) + 1)

    def groups_of(self, catalog: Catalog) -> Membership:
        """The groups of today's items. All categories added since the fit are one further group."""
        made_for, groups = self.__dict__.get("_groups", (None, None))
        if made_for is not catalog:
            group = np.minimum(self.whole_group(catalog.categories.n_categories), self.n_groups)
            groups = catalog.categories.regroup(group, self.n_groups + 1)
            self.__dict__["_groups"] = catalog, groups
        return groups

    def borrowed(self, people: UserStates, users: Ints, candidates: Candidates) -> Floats:
        """What candidates are worth, from their order alone: the j-th gets our j-th best rate."""
        group = self.whole_group(candidates.categories.n_categories)
        credit = self.ranker_knows, self.ranker_knows * self.clicks.decline
        return predict(self.response, people.response, users, candidates, group, *credit)

    def expected(self, people: UserStates, users: Ints, log: Impressions) -> Floats:
        """The expected outcome of each row of `log`, whose user k is `users[k]`."""
        categories = self.catalog.categories
        rows = Candidates(log.indptr, log.item, np.zeros(len(log)), categories.take(log.item))
        groups = categories.regroup(self.group, self.n_groups)
        value = predict(self.response, people.response, users, rows, self.group)
        value = shifted(value, self.freshness.as_logged(log.item, log.time), self.response.bounded)
        model, slates = self.clicks, find_slates(log, groups, self.clicks.slates)
        traces = shown = None
        if log.time is not None and log.time.min(initial=np.inf) > self.weights.latest:
            traces, shown = people.tables(users)[3], people.showings  # The rows follow the fit's.
        past = model.recall(log, slates, traces, shown, users)
        value *= model.tables.multiply(log, slates, people.response.group[users], past)[0]
        value *= model.on_the_page(log, slates, self.catalog.facets)
        return np.minimum(value, 1) if self.response.bounded else value

    def check(self) -> None:
        n, group = self.n_groups, self.group
        require(
            group.dtype == np.int32 and group.shape == (self.catalog.categories.n_categories,),
            "groups",
        )
        require(((group >= 0) & (group < n)).all(), "groups")
        require(len(self.response.prior.covariance) == n, "the prior's size")
        require(len(self.response.vectors) == self.catalog.n_items + 1, "item counts")
        segments = len(self.clicks.curves.segments)
        require(segments in (1, len(self.response.prior.weights)), "curves")
        if self.confirmed is not None:
            require(self.confirmed.shape == self.clicks.curves.acted_on.shape, "confirmed curves")
            require(np.abs(self.confirmed).max() < 100, "confirmed curves")
        for model in self.models:
            require(
                model.n_categories == n and len(model.curves.segments) in (1, segments), "curves"
            )
            require((model.ranker is None) == (self.clicks.ranker is None), "surfaces")
            require(model.keeps_traces <= self.clicks.keeps_traces, "surfaces")
            sizes = {getattr(x, "n_facets", None) for x in model.terms}
            sizes |= {x.n_kinds - 1 for x in model.terms if isinstance(x, Neighbours)}
            require(sizes <= {None, len(self.catalog.facet_names)}, "facets")
        require(0 <= self.discovery <= 1, "discovery")
        require(0 <= self.ranker_knows <= 1, "the credit to a ranker")
        for part in (self.freshness, self.missed):
            require(not part.acts or part.n_items == self.catalog.n_items, "freshness")
