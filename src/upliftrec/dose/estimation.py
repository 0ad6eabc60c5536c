"""Fit the click model: of the whole log, and of each surface where they differ."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec._native.blocks import Blocks
from upliftrec.data.catalog import Membership
from upliftrec.data.features import Feature
from upliftrec.data.impressions import Impressions
from upliftrec.dose.census import Census, thin
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.conclusion import click_model
from upliftrec.dose.freshness.lives import Lives
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.settings import DoseSettings
from upliftrec.dose.slates import SlateDefinition
from upliftrec.dose.study import Study
from upliftrec.dose.surfaces import Surfaces
from upliftrec.dose.surfaces_fit import fit_surfaces
from upliftrec.dose.terms.base import WITHIN, Survey
from upliftrec.progress import track


def fit_clicks(
    logs: Blocks[Impressions],
    sample: Impressions,
    groups: Membership,
    facets: Ints | None,
    contexts: Sequence[Feature],
    slates: SlateDefinition,
    census: Census,
    lives: Lives | None,
    settings: DoseSettings,
    seed: int,
) -> tuple[ClickModel, Surfaces | None]:
    stages = track(range(3), "Measuring the effect of shares", 3)
    next(stages)
    n, whole = groups.n_categories, slates.is_whole
    length, times = census.counts.length if whole else slates.window, census.times
    n_facets = 0 if facets is None else facets.shape[1]
    survey = Survey(sample, n, length if whole else 1, (min(times), max(times)), lives, n_facets)
    thinning = census.thinning(settings.sample_rows)
    study_of = partial(
        Study.of,
        logs.map(partial(_read, groups, facets, slates, census.unit, thinning, seed)),
        SlateRows.of(sample, groups, slates, n, facets),
        census=census, length=length, level=settings.significance,
        has_shares=slates.source != "none",
    )  # fmt: skip
    study = study_of(survey)

    next(stages)
    model = click_model(study, slates, length)
    surfaces = fit_surfaces(study, model, contexts)

    next(stages)
    # Surfaces that differ in both length and effect would pass for an answer to this question.
    if whole and census.counts.lengths_differ and model.curves.acted_on.any() and not surfaces:
        other = study_of(survey._replace(by_slots=True))
        # Each has as many coefficients, and a tie goes to shares.
        if other.fits.by_name[WITHIN].value > study.fits.by_name[WITHIN].value + 1:
            study, model = other, click_model(other, slates, length)
    if sample.score is not None and study.survey.sample.score is None:
        model = replace(model, findings=("useless score", *model.findings))
    next(stages, None)
    return model, surfaces


def _read(
    groups: Membership, facets: Ints | None, slates: SlateDefinition, unit: float,
    thinning: tuple[float, int], seed: int, log: Impressions,
) -> SlateRows:  # fmt: skip
    log = thin(log, *thinning, seed)
    log = replace(log, outcome=log.outcome / np.float32(unit))
    return SlateRows.of(log, groups, slates, groups.n_categories, facets)
