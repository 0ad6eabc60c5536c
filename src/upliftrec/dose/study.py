"""Fit the terms of the click model. Every step is a sum over blocks of users."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.blocks import Blocks
from upliftrec.dose import history, page, recency, showings
from upliftrec.dose.census import Census
from upliftrec.dose.layout import Weights
from upliftrec.dose.memory import REPEATS, repeats_matter
from upliftrec.dose.ranker import score_slope
from upliftrec.dose.recency import Clock
from upliftrec.dose.regression import Design, Fit, fit
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.support import Support
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Specification, Survey
from upliftrec.dose.terms.interests import Category
from upliftrec.dose.terms.past import ShownBefore
from upliftrec.dose.terms.registry import specify
from upliftrec.dose.terms.score import Score
from upliftrec.stats.tails import critical_z


class Fits(NamedTuple):
    """The fit given the past and, where shares vary, the one within users."""

    spec: Specification
    by_name: dict[str, Fit]
    repeats: int
    """From `repeats_matter`."""

    @classmethod
    def of(
        cls, designs: Blocks[Design], spec: Specification, start: Floats, level: float,
        shares_vary: bool, repeats: int = 0,
    ) -> Self:  # fmt: skip
        """Idle terms are tested, and join the fits if they seem to matter."""
        first = fit(designs, spec.prior(spec.names(SEQUENTIAL)), start)
        joining = page.suggested(spec, first.likelihood, level) & set(spec.idle)
        if not repeats and ShownBefore.name in spec:
            repeats = repeats_matter(spec, first.likelihood, level)
            if repeats:
                spec = replace(spec, idle=(*spec.idle, ShownBefore.name))
                joining.update(REPEATS)
        if joining:
            spec = spec.fitting(joining)
            first = _after(first, designs, spec.prior(spec.names(SEQUENTIAL)))
        fits = {SEQUENTIAL: first}
        if shares_vary:
            fits[WITHIN] = _after(first, designs, spec.prior(spec.names(WITHIN)))
        return cls(spec, fits, repeats)


@dataclass(frozen=True)
class Study:
    """The rows with all that came before each, and the fits to them."""

    survey: Survey
    census: Census
    support: Support
    level: float
    """The level of significance."""
    sample: SlateRows
    blocks: Blocks[SlateRows]
    designs: Blocks[Design]
    baseline: Weights
    covariance: Floats
    """With these two, `dose.history` reads a user's interests."""
    clock: Clock | None
    fits: Fits
    baseline_converged: bool

    @classmethod
    def of(
        cls, blocks: Blocks[SlateRows], sample: SlateRows, survey: Survey, census: Census,
        length: int, level: float, has_shares: bool,
    ) -> Self:  # fmt: skip
        """A score that does not predict clicks is left out of `survey`."""
        spec, baseline = _fit_baseline(blocks, survey, census)
        if survey.sample.score is not None and (
            Score.name not in spec or score_slope(spec, baseline.likelihood).z <= critical_z(level)
        ):
            survey = survey._replace(sample=replace(survey.sample, score=None))
            blocks = blocks.map(_without_score)
            spec, baseline = _fit_baseline(blocks, survey, census)
        start = spec.split(baseline.weights, spec.spans)

        spec, clock = specify(survey), None
        blocks = blocks.map(partial(_expect, spec, start))
        covariance = blocks.sum(history.moments).covariance(sample.conditional)
        if survey.ordered:
            lives = survey.lives  # Their last times leave out stray ones.
            end = survey.times[1] if lives is None else float(lives.last.max())
            clock = Clock.learn(blocks, sample, length, end)
        blocks = blocks.map(partial(remember, covariance, clock))
        tallies = blocks.sum(partial(_tallies, spec))
        terms = tuple(filter(None, (x.given(tallies[x.name]) for x in spec.terms)))
        spec = Specification(terms, idle=(*REPEATS, *page.PAGE_TERMS))
        designs = blocks.map(partial(_design, spec))
        support = Support.of(census.tally, survey.sample.kind != "rating")
        shares_vary = has_shares and bool((support.highest > support.lowest).any())
        fits = Fits.of(designs, spec, spec.join(start), level, shares_vary)
        return cls(
            survey, census, support, level, sample, blocks, designs, start, covariance, clock, fits,
            baseline.converged,
        )  # fmt: skip


def _design(spec: Specification, rows: SlateRows) -> Design:
    context = None if rows.log.context is None else rows.log.context[rows.informative]
    return spec.design(rows, rows.informative)._replace(context=context)


def remember(covariance: Floats, clock: Clock | None, rows: SlateRows) -> SlateRows:
    """The rows with what came before each."""
    log, slates, size = rows.log, rows.slates, (rows.log.n_users, rows.n_categories)
    rows = rows.having(past=history.advance(rows, covariance, history.blank(*size), record=True))
    if clock is None:
        return rows
    counts, _ = showings.advance(log, slates.stop)
    return rows.having(recency=clock.advance(log, slates, recency.blank(*size)), showings=counts)


def _after(earlier: Fit, designs: Blocks[Design], prior: Floats) -> Fit:
    return fit(designs, prior, earlier.weights, hessian=earlier.hessian)


def _fit_baseline(
    blocks: Blocks[SlateRows], survey: Survey, census: Census
) -> tuple[Specification, Fit]:
    spec = specify(survey).where(lambda term: BASELINE in term.fits)
    rate = census.tally.outcome.sum() / census.tally.rows.sum() / census.unit
    start = spec.embed(Category.name, np.full(survey.n_categories + 1, np.log(rate)))
    designs = blocks.map(partial(_design, spec))
    return spec, fit(designs, spec.prior(spec.spans), start, errors=Score.name in spec)


def _without_score(rows: SlateRows) -> SlateRows:
    return replace(rows, log=replace(rows.log, score=None))


def _expect(spec: Specification, baseline: Weights, rows: SlateRows) -> SlateRows:
    by_score = spec.log_weight(rows, {x: baseline[x] for x in baseline if x == Score.name})
    rest = spec.log_weight(rows, {x: baseline[x] for x in baseline if x != Score.name})
    return rows.having(weight=rows.weights_from(by_score + rest), score_weight=by_score)


def _tallies(spec: Specification, rows: SlateRows) -> dict[str, Floats]:
    return {term.name: term.tally(rows) for term in spec.terms}
