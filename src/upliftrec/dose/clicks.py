"""The fitted model of a click, which the curves, the lists and the forecast all come from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged
from upliftrec.dose import recency, showings
from upliftrec.dose.baseline import Baseline
from upliftrec.dose.layout import Weights
from upliftrec.dose.memory import BOREDOM, NOTHING_RECALLED, Memory, Recalled
from upliftrec.dose.multiplier import NO_TABLE, Tables, place_tables
from upliftrec.dose.page import Page
from upliftrec.dose.ranker import Ranker
from upliftrec.dose.regression import Estimate
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.slates import SlateDefinition, Slates
from upliftrec.dose.support import Support
from upliftrec.dose.terms.base import Specification, Term
from upliftrec.dose.terms.place import Context, Position
from upliftrec.dose.terms.score import Score
from upliftrec.dose.terms.share import GRID, WIDTH, Share, basis
from upliftrec.dose.totals import Totals
from upliftrec.dose.valuation import Valuation
from upliftrec.errors import require

_SKILL = 0.75
"""Taking candidates to differ half as much as they do would just break even, so it is over half."""


@dataclass(frozen=True)
class Curves:
    """Log-multipliers of an item's weight: each category, then new ones, by `WIDTH`."""

    acted_on: Floats
    """What lists are filled by. A category's curve is 0 at its best supported share."""
    estimates: dict[str, Floats]
    """By each fit that the log gives no reason to dismiss, the best first."""
    root: Floats
    """With a last axis of k. Its product with k standard normals is an error of the best."""
    length: int
    """That of the log's usual slate."""
    by_segment: Floats | None = None
    """`acted_on` for each segment of users, where they differ."""

    @property
    def segments(self) -> Floats:
        return self.acted_on[None] if self.by_segment is None else self.by_segment

    @cached_property
    def knots(self) -> Floats:
        """Its product with a curve is that curve at each share of `GRID`, in the usual slate."""
        return basis(GRID * self.length, self.length)

    def check(self) -> None:
        shape = (len(self.acted_on), WIDTH)
        require(len(self.segments) and len(self.estimates) and self.length > 0, "curves")
        for table in (self.acted_on, *self.segments, *self.estimates.values()):
            require(table.shape == shape and np.abs(table).max() < 100, "curves")
        require(self.root.shape[:-1] == shape and np.isfinite(self.root).all(), "curve errors")


@dataclass(frozen=True)
class Place:
    """What position and context do to a click rate, for the preference model to divide out."""

    weights: Weights
    best: float
    """The log-multiplier of a prominent place, which counts as 1."""
    typical: float
    """The multiplier of the log's average place."""
    usual_context: tuple[float, ...] = ()
    """For each context column, the log of its mean multiplier."""

    def check(self) -> None:
        require(self.weights.keys() <= {Position.name, Context.name}, "places")
        require(
            np.isfinite([self.best, *self.usual_context]).all() and 0 < self.typical <= 1, "places"
        )


@dataclass(frozen=True)
class ClickModel:
    slates: SlateDefinition
    unit: float
    """Outcomes are divided by it, which makes rewards in any unit count like clicks."""
    terms: tuple[Term, ...]
    curves: Curves
    support: Support
    place: Place
    ranker: Ranker | None
    """None unless the log has a score that predicts clicks."""
    totals: Totals | None
    """None unless the log has whole slates."""
    estimates: dict[str, Estimate]
    findings: tuple[str, ...]
    """Figures and conclusions by name, which `dose.wording` puts into sentences."""
    memory: Memory | None = None
    """None unless the log says what each user was shown before what."""
    page: Page | None = None
    """None unless the log has whole slates, with positions or facets."""

    @cached_property
    def spec(self) -> Specification:
        return Specification(self.terms)

    @cached_property
    def n_categories(self) -> int:
        return len(self.support.rows)

    @property
    def score(self) -> Score:
        return self.spec[Score.name]  # type: ignore[return-value]

    @property
    def share(self) -> Share:
        return self.spec[Share.name]  # type: ignore[return-value]

    @cached_property
    def page_weights(self) -> Weights:
        """The established effects of neighbours and facets."""
        return self.page.weights if self.page else {}

    @cached_property
    def usual_page(self) -> float:
        """The mean multiplier of those effects in the log."""
        return float(np.exp(self.page.usual)) if self.page and self.page.weights else 1.0

    @property
    def typical(self) -> float:
        """The multiplier of the log's average place, on its average page."""
        return self.place.typical * self.usual_page

    @cached_property
    def crowds(self) -> bool:
        """Whether one crowded category costs a whole list clicks, or later lists."""
        return self.totals is not None and bool(self.totals.long_run.any())

    @cached_property
    def is_flat(self) -> bool:
        return not (self.curves.segments.any() or self.crowds)

    @cached_property
    def acts(self) -> bool:
        """Whether any effect is established. If not, a ranker's list stands."""
        return (
            not self.is_flat or self.misses_interests or self.remembers or bool(self.page_weights)
        )

    @cached_property
    def is_old(self) -> bool:
        """Whether it comes from format 1, whose lists it keeps."""
        return "format 1" in self.findings

    @cached_property
    def misses_interests(self) -> bool:
        return "missed interests" in self.findings

    @cached_property
    def remembers(self) -> bool:
        """Whether lists depend on repeats or on boredom."""
        return self.memory is not None and self.memory.falls

    @property
    def keeps_traces(self) -> bool:
        """Lists need them for boredom, and forecasts for a ranker's reaction to clicks."""
        return self.memory is not None and (self.memory.bores or self.ranker is not None)

    @property
    def keeps_showings(self) -> bool:
        return self.memory is not None and bool(self.memory.by_count.any())

    @cached_property
    def decline(self) -> float:
        """The least that a ranker's candidates are taken to lose for each log of their rank.

        Without a score, clicks that fall with position may be the ranker's skill. Its log holds
        only items that it liked, so our own predictions understate how far its candidates differ.
        """
        return _SKILL * self.falloff if self.ranker is None else 0.0

    @cached_property
    def falloff(self) -> float:
        """Clicks fall about as the position does to the power of minus this, which is 0 or more."""
        position = self.tables.position
        if not len(position):
            return 0.0
        top = position[self.spec[Position.name].first :][: self.curves.length]  # type: ignore[attr-defined]
        slope = np.polyfit(np.log1p(np.arange(len(top))), top, 1)[0] if len(top) > 1 else 0.0
        return max(-float(slope), 0.0)

    def rows(self, log: Impressions, groups: Membership) -> SlateRows:
        log = log if self.unit == 1 else replace(log, outcome=log.outcome / np.float32(self.unit))
        return SlateRows.of(log, groups, self.slates, self.n_categories)

    def on_the_page(self, log: Impressions, slates: Slates, facets: Ints | None) -> Floats | float:
        """What its neighbours and its facets' slots did to each row."""
        if self.page is None or not self.page.weights:
            return 1.0
        rows = SlateRows(log, slates, self.n_categories, True, facets=facets)
        return np.exp(self.spec.log_weight(rows, self.page.weights))

    @cached_property
    def tables(self) -> Tables:
        place, memory, n = self.place, self.memory, self.n_categories
        crowding = NO_TABLE
        if self.totals is not None and self.crowds:
            length = self.totals.length
            crowding = self.totals.crowding[self.totals.level(np.arange(length + 1), length)]
        weights, curves = memory.weights if memory else {}, np.array(self.curves.segments, float)
        return Tables(
            *place_tables(self.spec, place.weights), float(place.best),
            float(np.log(place.typical)), curves if curves.any() else curves[:0],
            self.share.out_of, crowding,
            memory.divided_out if memory else np.zeros((2, 0)),
            np.array([weights.get(name, 0) + np.zeros(n + 1) for name in BOREDOM]),
        )  # fmt: skip

    def in_context(self, context: Ints) -> Floats:
        """For each row of context codes, its multiplier against the log's mean."""
        usual, weights = self.place.usual_context, self.tables.context
        if not usual:
            return np.ones(len(context))
        return np.exp(np.where(context < 0, 0, weights[context] - usual).sum(1))

    def recall(
        self, log: Impressions, slates: Slates, traces: Floats | None, shown: Ragged | None,
        users: Ints | None = None,
    ) -> Recalled:  # fmt: skip
        """What came before each row, as far as it matters. With no past, users start blank.

        `traces` has a row for each user of `log`, and is advanced. `users` are theirs in `shown`.
        """
        memory, found = self.memory, NOTHING_RECALLED
        if memory is not None and memory.bores:
            traces = recency.blank(log.n_users, self.n_categories) if traces is None else traces
            found = Recalled(memory.clock.advance(log, slates, traces))
        if memory is not None and (memory.repeats or shown is not None):
            found = Recalled(found.recency, *showings.advance(log, slates.stop, shown, users))
        return found

    @cached_property
    def baseline(self) -> Baseline:
        assert self.ranker is not None
        ranker = self.ranker
        return Baseline.of(self.spec, ranker.baseline, ranker.covariance, self.unit, self.slates)

    def valuation(self, *effects: str, for_lists: bool = True) -> Valuation:
        """By the named effects: "score", "repeats" and "boredom", as far as each is established.

        Lists never act on a rise, and count what a slot costs later visits. Predictions do neither.
        """
        if (found := self._valuations.get((effects, for_lists))) is None:
            memory, past, discounts = self.memory, {}, None
            if memory is not None and "boredom" in effects:
                past = memory.long_run if for_lists else memory.weights
            if memory is not None and "repeats" in effects and self.keeps_showings:
                discounts = memory.discounts if for_lists else memory.by_count
            ranker = self.ranker.acted_on if self.ranker and "score" in effects else {}
            clock = memory.clock if memory else None
            found = Valuation.of(self.spec, self.n_categories, ranker, past, discounts, clock)
            self._valuations[effects, for_lists] = found
        return found

    @cached_property
    def _valuations(self) -> dict[tuple[tuple[str, ...], bool], Valuation]:
        return {}

    def check(self) -> None:
        n, ranker, memory = self.n_categories, self.ranker, self.memory
        require(0 < self.unit < np.inf and Share.name in self.spec, "the click model")
        require(len(self.curves.acted_on) == n + 1, "the number of curves")
        require(all(getattr(x, "n_categories", n) == n for x in self.terms), "terms")
        require(ranker is None or ranker.covariance.shape == (n, n), "interests")
        tables: tuple[Weights, ...] = (
            (ranker.baseline, ranker.acted_on, ranker.weights) if ranker else ()
        )
        tables += (memory.weights, memory.estimates) if memory else ()
        tables += (self.page.weights, self.page.estimates) if self.page else ()
        roots = (x.root for x in (ranker, memory, self.page) if x)
        for weights in (self.place.weights, *tables):
            require(all(x.ndim == 1 for x in weights.values()), "weights")
        for weights in (self.place.weights, *tables, *roots):
            for name, values in weights.items():
                require(len(values) == len(self.spec.priors[name]), "the number of weights")
                require(np.abs(values).max(initial=0) < 1e4, "weights")
