"""From the fits to the click model: what is established, and all else fitted around that."""

from functools import partial

import numpy as np

from upliftrec.dose import mood
from upliftrec.dose.clicks import ClickModel, Curves, Place
from upliftrec.dose.crowding import fit_totals
from upliftrec.dose.evidence import Conclusion, Evidence, conclude, support_for
from upliftrec.dose.instrument import instrument_design
from upliftrec.dose.layout import Weights
from upliftrec.dose.memory import Memory
from upliftrec.dose.page import Page
from upliftrec.dose.ranker import Given, Ranker, missed_interest, part_at_top
from upliftrec.dose.regression import Estimate, Likelihood, fit
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.selection import faked_fatigue
from upliftrec.dose.slates import SlateDefinition
from upliftrec.dose.study import Study
from upliftrec.dose.support import Support
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Specification
from upliftrec.dose.terms.interests import Interest
from upliftrec.dose.terms.place import Context, Position
from upliftrec.dose.terms.score import Score
from upliftrec.dose.terms.share import KNOTS, SHAPES, WIDTH, LaterShare, LatestSlots, Share


def click_model(
    study: Study, slates: SlateDefinition, length: int, whole: ClickModel | None = None
) -> ClickModel:
    """For a study of one surface, `whole` is the model of all, which keeps users' states."""
    (spec, fits, repeats), survey, level = study.fits, study.survey, study.level
    support, n = study.support, survey.n_categories
    estimates: dict[str, Estimate] = {}
    found, selection = _nothing(n), 0.0
    if WITHIN in fits:
        selection = faked_fatigue(spec, fits[WITHIN])
        evidence = _gather(study, selection, length)
        found = conclude(evidence, level)
        estimates = found.slopes | {"reaction": Estimate(evidence.reaction, 1.0)}
        estimates |= {"mood": evidence.mood, "selection": Estimate(selection, 1.0)}
    converged = study.baseline_converged and all(x.converged for x in fits.values())
    curves = _curves(found if converged else _nothing(n), support, length)

    memory = page = None
    reaction = int(np.sign(estimates["reaction"].value)) if "reaction" in found.findings else 0
    if converged:
        likelihoods = {name: x.likelihood for name, x in fits.items()}
        page = Page.of(spec, likelihoods, level, reaction, study.sample)
        if study.clock is not None:
            memory, slopes = Memory.of(spec, likelihoods, study.clock, level, reaction, repeats)
            memory = memory if whole is None else memory.within(whole.memory)
            estimates |= slopes
    likelihood = fits[SEQUENTIAL].likelihood
    held = (memory.weights if memory else {}) | (page.weights if page else {})
    given = Given.of(spec, likelihood, curves.acted_on, held)
    weights = given.weights(spec.names(SEQUENTIAL))
    places = {x: weights[x] for x in (Position.name, Context.name) if x in spec}
    totals = None
    if study.sample.conditional:
        share = curves.acted_on + selection * SHAPES[:, 0]
        # Terms from the user's past would tie a slate's value to earlier lists. Without a score,
        # position stands for the items' appeal, but is the same in every slate.
        alike = [Position.name] * (Score.name not in spec)
        names = [x for x in spec.names(WITHIN) if x in spec.names(SEQUENTIAL) and x not in alike]
        adjusted = Given.of(spec, likelihood, share, held)
        items = adjusted.weights(names) | adjusted.held
        # Fatigue that was withdrawn from the curves would come back as crowding.
        of_crowding = level if converged and not found.withdrawn else 0.0
        totals, context, settled = fit_totals(
            study.blocks, survey, study.census.counts, spec, items, of_crowding, reaction > 0
        )
        if not settled:
            converged, memory, page = False, None, None
            curves = _curves(_nothing(n), support, length)
        if Context.name in places:
            places[Context.name] = places[Context.name] + context

    ranker, findings = None, []
    if survey.sample.score is not None:
        estimates[Interest.name] = missed_interest(spec, likelihood)
        misses = converged * float(support_for(estimates[Interest.name].z, level))
        if misses and (whole is None or whole.misses_interests):
            misses *= part_at_top(study.blocks, given, survey.sample.score, level)
        else:
            misses = 0.0
        findings += ["missed interests"] * (misses > 0)
        ranker = Ranker.of(given, study.baseline, study.covariance, misses)
    findings += found.findings + ["not converged"] * (not converged)
    kept = spec.where(lambda x: x.forecasts or BASELINE in x.fits).terms
    return ClickModel(
        slates, study.census.unit, kept, curves, support, _place(spec, places, study.sample),
        ranker, totals, estimates, tuple(findings), memory, page,
    )  # fmt: skip


def _gather(study: Study, selection: float, length: int) -> Evidence:
    (spec, fits, _), blocks = study.fits, study.blocks

    def curves(name: str) -> Likelihood:
        return spec.likelihood(fits[name].likelihood, Share.name, spec.names(name))

    def test(term: str, name: str) -> list[Estimate]:
        found = spec.likelihood(fits[name].likelihood, term, spec.names(name))
        return [found.multiple_of(x) for x in np.eye(len(found.score))]

    weights = {name: spec.split(fits[name].weights, spec.names(name)) for name in fits}
    pairs = blocks.sum(partial(_pairs, spec, weights[WITHIN]))
    latest = [test(LatestSlots.name, name)[0] for name in fits if LatestSlots.name in spec]
    instrument = None
    if study.census.n_jittered and study.survey.longest > 1:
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
        float(blocks.sum(lambda rows: rows.log.outcome[rows.counted].sum())),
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
    levels = spec[Context.name].columns(sample) if Context.name in weights else []
    usual = (float(np.log(np.exp(weights[Context.name][at]).mean())) for at, _ in levels)
    return Place(weights, best, float(np.exp(np.minimum(effect - best, 0)).mean()), tuple(usual))
