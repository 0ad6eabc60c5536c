"""Regress each slate's total on its items, its curves and its largest category.

As for the curves, an effect is acted on only if a sequential fit and one within users both find it.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.blocks import Blocks
from upliftrec.data.ragged import owners
from upliftrec.dose.evidence import informative, support_for
from upliftrec.dose.layout import Layout, Weights
from upliftrec.dose.recency import MEMORY
from upliftrec.dose.regression import Column, Design, Estimate, Likelihood, fit
from upliftrec.dose.rows import SlateRows, running_sums
from upliftrec.dose.shrinkage import root_of, shrink
from upliftrec.dose.terms.averages import n_periods, period
from upliftrec.dose.terms.base import Specification, Survey
from upliftrec.dose.terms.interests import Category
from upliftrec.dose.terms.place import Context
from upliftrec.dose.terms.share import Share
from upliftrec.dose.totals import LEVELS, Counts, Totals, largest, level_of

_RARE = 0.02  # Lists gain nothing by being less crowded than all but this part of the log.
_PLAUSIBLE = np.array([0.05, 0.02])  # A slope in the log of the slots, and a step between levels.


@dataclass(frozen=True)
class _Slates(Layout):
    """A regression with one row for each slate."""

    survey: Survey
    counts: Counts
    spec: Specification
    weights: Weights
    """Those of the click model."""

    @cached_property
    def priors(self) -> dict[str, Floats]:
        context, periods = Context.of(self.survey), n_periods(*self.survey.times)
        return {
            "crowding": np.tri(int(level_of(self.counts.length)) + 1)[:, 1:],
            "carried": np.eye(1),
            "curves": np.full((1, 1), 0.4),
            "items": np.diag([0.4, 0.3]),
            "level": np.diag([10.0, 1.0, 3.0]),
            "depth": 0.5 * np.eye(len(LEVELS)),
            "period": 0.3 * np.eye(periods),
            "context": np.eye(1) if context is None else context.prior(),
            "past": np.eye(3),
        }

    @property
    def start(self) -> Floats:
        return self.embed("level", np.array([np.log(self.counts.rate), 0, 0]))

    def without(self, *names: str) -> list[str]:
        return [name for name in self.priors if name not in names]

    def designs(self, rows: SlateRows) -> tuple[Design, Design]:
        """The sequential design, and the same with a free level for each user."""
        log, first, users = rows.log, rows.slates.indptr[:-1], rows.user_slates
        plain = {name: x for name, x in self.weights.items() if name != Share.name}
        items, whole = (
            np.log(rows.by_slate(rows.weights_from(self.spec.log_weight(rows, x))) + 1e-30)
            for x in (plain, self.weights)
        )
        depth, most, length = rows.by_slate(rows.viewed), largest(rows), np.diff(rows.slates.indptr)
        curves, items = whole - items, items - np.log(np.maximum(depth, 1))

        def earlier(x: Floats, decay: float = 1.0) -> Floats:
            return (running_sums(users, np.zeros(len(x), np.int32), x, decay) - x) / decay

        count, usual = np.arange(len(first)) - users[owners(users)], length == self.counts.length
        time = np.zeros(len(first)) if log.time is None else log.time[first]
        context = Context.of(self.survey)
        columns: dict[str, list[Column]] = {
            "crowding": [(level_of(most), usual)],
            "carried": [(0, (1 - MEMORY) * earlier(np.log(most / length), MEMORY))],
            "curves": [(0, curves)],
            "items": [(0, items), (1, items**2)],
            "level": [(0, 1.0), (1, usual), (2, 1 - MEMORY**count)],
            "depth": [(level_of(depth), 1.0)],
            "period": [(period(time, *self.survey.times), 1.0)],
            "context": [(np.asarray(at)[first], 1.0) for at, _ in context.columns(rows)]
            if context
            else [],
            "past": [
                (0, np.log((earlier(rows.clicks) + 3) / (count * self.counts.rate + 3))),
                (1, earlier(np.log(most)) / (count + 1)),
                (2, earlier(items) / (count + 1)),
            ],
        }
        flat = [(self.spans[name].start + at, x) for name in columns for at, x in columns[name]]
        offset = self.counts.elasticity * (items + curves)
        keep = rows.by_slate(rows.counted) > 0
        design = partial(Design.of, flat, rows.clicks, keep, users, offset=offset)
        return design(strata=None), design(strata=users)


def fit_totals(
    blocks: Blocks[SlateRows], survey: Survey, counts: Counts, spec: Specification,
    weights: Weights, significance: float, reacts: bool,
) -> tuple[Totals, Floats, bool]:  # fmt: skip
    """The totals, each context's effect on them, and whether the fits converged.

    Where the ranker `reacts` to clicks, earlier lists say how later ones were chosen, so no cost to
    later slates can be told.
    """
    layout, met = _lay_out(blocks, survey, counts, spec, weights)
    designs = blocks.map(layout.designs)
    sequential = fit(designs.map(itemgetter(0)), layout.prior(layout.priors), layout.start)
    within = fit(designs.map(itemgetter(1)), layout.prior(layout.without("past")), layout.start)
    converged = sequential.converged and within.converged

    def likelihoods(name: str, direction: Floats) -> tuple[list[Likelihood], float]:
        """By each fit that has a say, and the least support among them for a fall."""
        # Crowded slates tend to hold good items, so it must also show if those count no more
        # than competition implies.
        fits = [
            layout.likelihood(sequential.likelihood, name, layout.without()),
            layout.likelihood(sequential.likelihood, name, layout.without("items")),
            layout.likelihood(within.likelihood, name, layout.without("past")),
        ]
        slopes = [x.multiple_of(direction) for x in fits]
        if not informative(slopes[-1], slopes[0]):
            del fits[-1], slopes[-1]
        # The two kinds of crowding share the level.
        return fits, converged * float(support_for(-max(x.z for x in slopes), significance / 2))

    seen = np.diag(sequential.likelihood.information)[layout.spans["crowding"]].cumsum()
    level = np.maximum(np.arange(len(seen)), np.searchsorted(seen, _RARE * seen[-1]))
    line = np.log(LEVELS[: len(seen)])
    root: Floats = np.zeros((len(line), 0))
    crowding, later = np.zeros(len(line)), np.zeros((2, len(line)))
    fits, support = likelihoods("crowding", line)
    if support:
        shapes = np.column_stack([line, layout.priors["crowding"]])
        steps, root = shrink(fits[0], shapes, np.minimum(np.arange(len(line)), 1), _PLAUSIBLE)
        crowding, root = np.minimum.accumulate(steps[level]) - steps[level[0]], root[level]
        crowding *= support * np.clip(min(x.multiple_of(crowding).value for x in fits), 0, 1)
    fits, support = likelihoods("carried", np.ones(1))
    if support and not reacts:
        weakest = max(x.multiple_of(np.ones(1)) for x in fits)
        later = np.outer(weakest, line[level] - line[level[0]]) * support * met

    change, errors = _elasticities(layout, sequential.likelihood, crowding)
    totals = Totals(
        counts.length, counts.usual_clicks, counts.competition, counts.clicked_only,
        counts.elasticity + change, errors, crowding, root, later,
    )  # fmt: skip
    return totals, sequential.weights[layout.spans["context"]], converged


def crowding_slopes(
    blocks: Blocks[SlateRows], survey: Survey, counts: Counts, spec: Specification, weights: Weights
) -> list[Estimate]:
    """By the sequential fit, what the largest category does to its own slate, and to later ones."""
    layout, _ = _lay_out(blocks, survey, counts, spec, weights)
    designs = blocks.map(layout.designs).map(itemgetter(0))
    whole = fit(designs, layout.prior(layout.priors), layout.start).likelihood
    lines = {"crowding": np.log(LEVELS[: len(layout.priors["crowding"])]), "carried": np.ones(1)}
    return [layout.multiple(whole, {name: x}, layout.priors) for name, x in lines.items()]


def _lay_out(
    blocks: Blocks[SlateRows], survey: Survey, counts: Counts, spec: Specification, weights: Weights
) -> tuple[_Slates, float]:
    """The regression, and how much of a slate's trace later slates meet on average."""
    plain = {name: x for name, x in weights.items() if name != Share.name}
    mean, rows, met, slates = blocks.sum(partial(_sums, spec, plain))
    centred = weights | {Category.name: weights[Category.name] - mean / rows}
    return _Slates(survey, counts, spec, centred), met / slates


def _elasticities(layout: _Slates, whole: Likelihood, crowding: Floats) -> tuple[Floats, Floats]:
    """How much more than competition implies clicks follow items and curves, and the errors."""
    rest = whole.holding(layout.embed("crowding", crowding))
    prior = layout.prior(layout.without("crowding"))
    wanted = [layout.spans[name].start for name in ("items", "curves")]
    gain = (prior @ rest.solve(prior, np.eye(layout.size)))[wanted]
    return gain @ rest.score, root_of(gain @ rest.information @ gain.T * rest.dispersion())


def _sums(spec: Specification, weights: Weights, rows: SlateRows) -> Floats:
    """The rows' log-weights and their number. Then how much of each slate's trace a later slate
    met, since only users who come back pay for crowding later, and the number of slates.
    """
    users = rows.user_slates
    later = users[owners(users) + 1] - np.arange(users[-1]) - 1
    total = spec.log_weight(rows, weights).sum(dtype=float)
    return np.array([total, len(rows.log), (1 - MEMORY**later).sum(), len(later)])
