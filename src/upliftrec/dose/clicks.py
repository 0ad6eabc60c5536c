"""The fitted model of a click, which the curves, the lists and the forecast all come from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose import history, totals
from upliftrec.dose.layout import Weights
from upliftrec.dose.preferences.scoring import row_means
from upliftrec.dose.ranker import Ranker
from upliftrec.dose.regression import Estimate
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.slates import SlateDefinition
from upliftrec.dose.support import Support
from upliftrec.dose.terms.base import Offer, Specification, Term
from upliftrec.dose.terms.place import Context, Position
from upliftrec.dose.terms.score import Score
from upliftrec.dose.terms.share import GRID, WIDTH, Share, basis
from upliftrec.dose.totals import Totals
from upliftrec.errors import require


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

    def check(self) -> None:
        require(self.weights.keys() <= {Position.name, Context.name}, "places")
        require(np.isfinite(self.best) and 0 < self.typical <= 1, "places")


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

    @cached_property
    def spec(self) -> Specification:
        return Specification(self.terms)

    @property
    def n_categories(self) -> int:
        return len(self.support.rows)

    @property
    def score(self) -> Score:
        return self.spec[Score.name]  # type: ignore[return-value]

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
        return not self.is_flat or "missed interests" in self.findings

    def rows(self, log: Impressions, groups: Membership) -> SlateRows:
        log = log if self.unit == 1 else replace(log, outcome=log.outcome / np.float32(self.unit))
        return SlateRows.of(log, groups, self.slates, self.n_categories)

    def multiplier(
        self, log: Impressions, groups: Membership, segment: Ints | None = None
    ) -> Floats:
        """What the place and the share did to each row. `segment` holds each user's."""
        weights = self.place.weights
        given = {Position.name: log.position, Context.name: log.context}
        has_place = bool(weights) and all(given[name] is not None for name in weights)
        has_share = not self.is_flat and (log.slate is not None or log.time is not None)
        effect = np.full(len(log), np.log(self.place.typical), np.float32)
        if not (has_place or has_share):
            return np.exp(effect)
        rows = self.rows(log, groups)
        if has_place:
            effect = np.minimum(
                self.spec.log_weight(rows, weights) - np.float32(self.place.best), 0
            )
        if has_share:
            effect += self._share_effect(rows, segment)
        return np.exp(effect)

    def _share_effect(self, rows: SlateRows, segment: Ints | None) -> Floats:
        curves = self.curves.acted_on[None] if segment is None else self.curves.segments
        effect = self.spec.log_weight(rows, {Share.name: curves[0].ravel()})
        for k in range(1, len(curves)):
            own = (segment == k)[rows.log.user]  # type: ignore[index]
            effect[own] = self.spec.log_weight(rows, {Share.name: curves[k].ravel()})[own]
        if self.totals is not None and self.crowds and rows.conditional:
            level = self.totals.level(totals.largest(rows), np.diff(rows.slates.indptr))
            effect += self.totals.crowding[level][rows.slate]
        return effect

    def advance(self, log: Impressions, groups: Membership, earlier: Floats) -> Floats:
        """Each user's history after `log`, which must have scores."""
        assert self.ranker is not None
        rows, later = self.rows(log, groups), earlier.copy()
        rows = rows.having(
            weight=rows.weights_from(self.spec.log_weight(rows, self.ranker.baseline))
        )
        history.advance(rows, self.ranker.covariance, later)
        return later

    def values(self, offer: Offer, group: Ints, strength: float) -> Floats:
        """Each candidate's weight before its share, up to a factor for each user."""
        assert self.ranker is not None
        pool, table = offer.candidates, np.zeros((len(offer.history), self.n_categories))
        total = np.zeros(len(pool.item))
        for name, weights in self.ranker.acted_on.items():
            part = self.spec[name].log_value(weights, offer)
            if np.ndim(part) == 2:
                table += part
            else:
                total += part if name == Score.name else strength * part
        total += row_means(strength * table, pool.indptr, pool.categories, group)
        return np.exp(np.minimum(total, 300))

    def check(self) -> None:
        n, ranker = self.n_categories, self.ranker
        require(0 < self.unit < np.inf and Share.name in self.spec, "the click model")
        require(len(self.curves.acted_on) == n + 1, "the number of curves")
        require(all(getattr(x, "n_categories", n) == n for x in self.terms), "terms")
        require(ranker is None or ranker.covariance.shape == (n, n), "interests")
        tables = (ranker.baseline, ranker.acted_on, ranker.weights) if ranker else ()
        for weights in (self.place.weights, *tables):
            require(all(x.ndim == 1 for x in weights.values()), "weights")
        for weights in (self.place.weights, *tables, ranker.root if ranker else {}):
            for name, values in weights.items():
                require(len(values) == len(self.spec.priors[name]), "the number of weights")
                require(np.abs(values).max(initial=0) < 1e4, "weights")
