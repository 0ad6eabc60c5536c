"""Fit the click model. Every step is a sum over blocks of users, on threads or on a cluster."""

from dataclasses import replace
from functools import partial

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.blocks import Blocks
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose import history, mood, recency, showings
from upliftrec.dose.census import Census, thin
from upliftrec.dose.clicks import ClickModel, Curves, Place
from upliftrec.dose.crowding import fit_totals
from upliftrec.dose.evidence import Conclusion, Evidence, conclude, support_for
from upliftrec.dose.freshness.lives import Lives
from upliftrec.dose.instrument import instrument_design
from upliftrec.dose.layout import Weights
from upliftrec.dose.memory import REPEATS, Memory, repeats_matter
from upliftrec.dose.ranker import Given, Ranker, missed_interest, part_at_top, score_slope
from upliftrec.dose.recency import Clock
from upliftrec.dose.regression import Design, Estimate, Fit, Likelihood, fit
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.selection import faked_fatigue
from upliftrec.dose.settings import DoseSettings
from upliftrec.dose.slates import SlateDefinition
from upliftrec.dose.support import Support
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Specification, Survey
from upliftrec.dose.terms.interests import Category, Interest
from upliftrec.dose.terms.past import ShownBefore
from upliftrec.dose.terms.place import Context, Position
from upliftrec.dose.terms.registry import specify
from upliftrec.dose.terms.score import Score
from upliftrec.dose.terms.share import KNOTS, SHAPES, WIDTH, LaterShare, LatestSlots, Share
from upliftrec.progress import track
from upliftrec.stats.tails import critical_z


def fit_clicks(
    logs: Blocks[Impressions],
    sample: Impressions,
    groups: Membership,
    slates: SlateDefinition,
    census: Census,
    lives: Lives | None,
    settings: DoseSettings,
    seed: int,
) -> ClickModel:
    stages = track(range(4), "Measuring the effect of shares", 4)
    next(stages)
    level, n = settings.significance, groups.n_categories
    whole = slates.source not in ("windows", "none")
    length = census.counts.length if whole else slates.window
    survey = Survey(
        sample, n, length if whole else 1, (min(census.times), max(census.times)), lives
    )
    read = partial(_read, groups, slates, census.unit, census.thinning(settings.sample_rows), seed)

    blocks = logs.map(partial(read, True))
    spec, baseline = _fit_baseline(blocks, survey, census)
    findings = []
    predicts = Score.name in spec and score_slope(spec, baseline.likelihood).z > critical_z(level)
    if sample.score is not None and not predicts:
        findings.append("useless score")
        survey = survey._replace(sample=replace(sample, score=None))
        blocks = logs.map(partial(read, False))
        spec, baseline = _fit_baseline(blocks, survey, census)
    start = spec.split(baseline.weights, spec.spans)

    next(stages)
    spec = specify(survey)
    blocks = blocks.map(partial(_expect, spec, start))
    covariance = blocks.sum(history.moments).covariance(whole)
    sample_rows, clock = SlateRows.of(sample, groups, slates, n), None
    if survey.ordered:
        end = survey.times[1] if lives is None else float(lives.last.max())  # Less stray times.
        clock = Clock.learn(blocks, sample_rows, length, end)
    blocks = blocks.map(partial(remember, covariance, clock))
    tallies = blocks.sum(partial(_tallies, spec))
    terms = tuple(filter(None, (x.given(tallies[x.name]) for x in spec.terms)))
    spec = Specification(terms, idle=REPEATS)
    designs = blocks.map(partial(_design, spec))
    fits = {SEQUENTIAL: fit(designs, spec.prior(spec.names(SEQUENTIAL)), spec.join(start))}
    repeats = repeats_matter(spec, fits[SEQUENTIAL].likelihood, level) if clock else 0
    if repeats:
        spec = Specification(terms, idle=(ShownBefore.name,))
        prior = spec.prior(spec.names(SEQUENTIAL))
        fits[SEQUENTIAL] = fit(designs, prior, fits[SEQUENTIAL].weights)

    next(stages)
    support = Support.of(census.tally, sample.kind != "rating")
    estimates: dict[str, Estimate] = {}
    selection = 0.0
    if slates.source == "none" or (support.highest <= support.lowest).all():
        found = _nothing(n)
    else:
        fits[WITHIN] = fit(designs, spec.prior(spec.names(WITHIN)), fits[SEQUENTIAL].weights)
        selection = faked_fatigue(spec, fits[WITHIN])
        evidence = _gather(blocks, spec, fits, survey, selection, census.n_jittered, length)
        found = conclude(evidence, level)
        estimates = found.slopes | {"reaction": Estimate(evidence.reaction, 1.0)}
        estimates |= {"mood": evidence.mood, "selection": Estimate(selection, 1.0)}
    converged = baseline.converged and all(x.converged for x in fits.values())
    curves = _curves(found if converged else _nothing(n), support, length)

    next(stages)
    memory = None
    reaction = int(np.sign(estimates["reaction"].value)) if "reaction" in found.findings else 0
    if clock is not None and converged:
        likelihoods = {name: x.likelihood for name, x in fits.items()}
        memory, slopes = Memory.of(spec, likelihoods, clock, level, reaction, repeats)
        estimates |= slopes
    likelihood, past = fits[SEQUENTIAL].likelihood, memory.weights if memory else {}
    given = Given.of(spec, likelihood, curves.acted_on, past)
    weights = given.weights(spec.names(SEQUENTIAL))
    places = {x: weights[x] for x in (Position.name, Context.name) if x in spec}
    totals = None
    if whole:
        share = curves.acted_on + selection * SHAPES[:, 0]
        # Terms from the user's past would tie a slate's value to earlier lists. Without a score,
        # position stands for the items' appeal, but is the same in every slate.
        alike = [Context.name, *[Position.name] * (Score.name not in spec)]
        names = [x for x in spec.names(WITHIN) if x in spec.names(SEQUENTIAL) and x not in alike]
        adjusted = Given.of(spec, likelihood, share, past)
        items = adjusted.weights(names) | adjusted.held
        # Fatigue that was withdrawn from the curves would come back as crowding.
        of_crowding = level if converged and not found.withdrawn else 0.0
        totals, context, settled = fit_totals(
            blocks, survey, census.counts, spec, items, of_crowding, reaction > 0
        )
        if not settled:
            converged, memory, curves = False, None, _curves(_nothing(n), support, length)
        if Context.name in places:
            places[Context.name] = places[Context.name] + context

    ranker = None
    if Score.name in spec:
        estimates[Interest.name] = missed_interest(spec, likelihood)
        misses = converged * float(support_for(estimates[Interest.name].z, level))
        if misses and sample.score is not None:
            misses *= part_at_top(blocks, given, sample.score, level)
        findings += ["missed interests"] * (misses > 0)
        ranker = Ranker.of(given, start, covariance, misses)
    next(stages, None)
    return ClickModel(
        slates, census.unit, spec.where(lambda x: x.forecasts or BASELINE in x.fits).terms, curves,
        support, _place(spec, places, sample_rows), ranker, totals,
        estimates, (*findings, *found.findings, *["not converged"] * (not converged)), memory,
    )  # fmt: skip


def _read(
    groups: Membership, slates: SlateDefinition, unit: float, thinning: tuple[float, int],
    seed: int, with_score: bool, log: Impressions,
) -> SlateRows:  # fmt: skip
    log = thin(log, *thinning, seed)
    log = replace(
        log, outcome=log.outcome / np.float32(unit), score=log.score if with_score else None
    )
    return SlateRows.of(log, groups, slates, groups.n_categories)


def _design(spec: Specification, rows: SlateRows) -> Design:
    return spec.design(rows, rows.informative)


def _expect(spec: Specification, baseline: Weights, rows: SlateRows) -> SlateRows:
    by_score = spec.log_weight(rows, {x: baseline[x] for x in baseline if x == Score.name})
    rest = spec.log_weight(rows, {x: baseline[x] for x in baseline if x != Score.name})
    return rows.having(weight=rows.weights_from(by_score + rest), score_weight=by_score)


def _tallies(spec: Specification, rows: SlateRows) -> dict[str, Floats]:
    return {term.name: term.tally(rows) for term in spec.terms}


def remember(covariance: Floats, clock: Clock | None, rows: SlateRows) -> SlateRows:
    """The rows with what came before each."""
    log, slates, size = rows.log, rows.slates, (rows.log.n_users, rows.n_categories)
    rows = rows.having(past=history.advance(rows, covariance, history.blank(*size), record=True))
    if clock is None:
        return rows
    counts, _ = showings.advance(log, slates.stop)
    return rows.having(recency=clock.advance(log, slates, recency.blank(*size)), showings=counts)


def _fit_baseline(
    blocks: Blocks[SlateRows], survey: Survey, census: Census
) -> tuple[Specification, Fit]:
    spec = specify(survey).where(lambda term: BASELINE in term.fits)
    rate = census.tally.outcome.sum() / census.tally.rows.sum() / census.unit
    start = spec.embed(Category.name, np.full(survey.n_categories + 1, np.log(rate)))
    designs = blocks.map(partial(_design, spec))
    return spec, fit(designs, spec.prior(spec.spans), start, errors=Score.name in spec)


def _gather(
    blocks: Blocks[SlateRows], spec: Specification, fits: dict[str, Fit], survey: Survey,
    selection: float, n_jittered: int, length: int,
) -> Evidence:  # fmt: skip
    def curves(name: str) -> Likelihood:
        return spec.likelihood(fits[name].likelihood, Share.name, spec.names(name))

    def test(term: str, name: str) -> list[Estimate]:
        found = spec.likelihood(fits[name].likelihood, term, spec.names(name))
        return [found.multiple_of(x) for x in np.eye(len(found.score))]

    weights = {name: spec.split(fits[name].weights, spec.names(name)) for name in fits}
    pairs = blocks.sum(partial(_pairs, spec, weights[WITHIN]))
    latest = [test(LatestSlots.name, name)[0] for name in fits if LatestSlots.name in spec]
    instrument = None
    if n_jittered and survey.longest > 1:
        designs = blocks.map(partial(instrument_design, spec, weights[SEQUENTIAL]))
        instrument = fit(designs, spec.priors[Share.name]).likelihood
    return Evidence(
        curves(SEQUENTIAL),
        curves(WITHIN),
        selection,
        instrument,
        max((x.z for x in test(LaterShare.name, WITHIN)), key=abs),
        min(latest, key=lambda x: x.z, default=None),
        Estimate(*pairs.variance()),
        float(blocks.sum(lambda rows: rows.log.outcome.sum())),
        length,
    )


def _pairs(spec: Specification, weights: Weights, rows: SlateRows) -> mood.Pairs:
    return mood.count_pairs(rows, spec.log_weight(rows, weights))


def _nothing(n_categories: int) -> Conclusion:
    """For a log in which no two shares can be compared: flat curves, with the prior's errors."""
    prior = Share(n_categories).prior() / 3
    flat = np.zeros(len(prior))
    return Conclusion(flat, flat, {SEQUENTIAL: flat}, prior)


def _curves(found: Conclusion, support: Support, length: int) -> Curves:
    acted = (found.falling + found.rising).reshape(-1, WIDTH)
    estimates = {name: x.reshape(acted.shape) for name, x in found.estimates.items()}
    root = found.root.reshape(*acted.shape, -1).astype(np.float32)
    curves = Curves(acted, estimates, root, length)
    highest = np.maximum(np.append(support.highest, np.median(support.highest)), 1)
    reachable = np.arange(KNOTS) <= highest[:, None]
    reachable[:, 0] = False
    acted[:, :KNOTS] -= np.where(reachable, acted @ curves.knots.T, -np.inf).max(1, keepdims=True)
    return curves


def _place(spec: Specification, weights: Weights, sample: SlateRows) -> Place:
    effect = spec.log_weight(sample, weights)
    best = float(np.quantile(effect, 0.99))
    return Place(weights, best, float(np.exp(np.minimum(effect - best, 0)).mean()))
