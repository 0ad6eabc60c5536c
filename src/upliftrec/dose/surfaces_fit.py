"""Test whether effects differ by context and, where they do, fit a model for each surface.

A surface is a value of the context column that makes the most difference. Each borrows from the
others by a power prior (Ibrahim and Chen 2000), as far as the spread between surfaces allows.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.features import Feature
from upliftrec.dose import page
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.conclusion import click_model
from upliftrec.dose.crowding import crowding_slopes
from upliftrec.dose.regression import Design, Estimate, Likelihood, likelihoods_at
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.study import Fits, Study
from upliftrec.dose.surfaces import OTHERS, Surfaces
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN
from upliftrec.dose.terms.share import SHAPES, Share

_MOST, _RAREST = 8, 0.01
"""The most surfaces, and the least part of the rows for one. Other values share a last surface."""
_LENIENCE = (
    5  # Wrongly pooling surfaces loses clicks, whereas wrongly parting them only gains less.
)


class _Split(NamedTuple):
    column: int
    surface: Ints
    """For each context code, and last for an empty cell."""
    names: tuple[str, ...]

    def parts(self, design: Design) -> list[Bools]:
        assert design.context is not None
        surface = self.surface[design.context[:, self.column]]
        return [surface == k for k in range(len(self.names))]


class _Spread(NamedTuple):
    """How one effect differs between surfaces, by DerSimonian and Laird's (1986) moments."""

    chance: float
    borrowed: Floats
    """For each surface, the power of the others' likelihood."""

    @classmethod
    def of(cls, estimates: Sequence[Estimate]) -> "_Spread":
        value, error = np.transpose(estimates)
        weight, freedom = error**-2, len(value) - 1
        squares = weight @ (value - np.average(value, weights=weight)) ** 2
        scale = weight.sum() - weight @ weight / weight.sum()
        variance = max(squares - freedom, 0) / max(scale, 1e-30)
        borrowed = 1 / (1 + variance * (1 + 1 / freedom) * (weight.sum() - weight))
        return cls(float(chdtrc(freedom, squares)), borrowed)


def fit_surfaces(study: Study, whole: ClickModel, contexts: Sequence[Feature]) -> Surfaces | None:
    """None unless surfaces are shown to differ in an effect, and one of them has an effect."""
    splits = _splits(study, contexts)
    if not splits or WITHIN not in study.fits.by_name or "not converged" in whole.findings:
        return None
    tests = [(x, split) for split in splits for x in _spreads(study, whole, split)]
    spread, split = min(tests, key=lambda test: test[0].chance)
    if spread.chance * len(tests) > _LENIENCE * study.level:
        return None

    (spec, pooled, repeats), each = study.fits, range(len(split.names))
    start = pooled[SEQUENTIAL].weights
    own = [
        Fits.of(
            study.designs.map(partial(_only, split, k)), spec, start, study.level, True, repeats
        )
        for k in each
    ]
    models = []
    for k in each:
        fits = {
            name: x._replace(likelihood=_borrowing(own, name, k, spread.borrowed[k]))
            for name, x in own[k].by_name.items()
        }
        blocks = study.blocks.map(partial(_focused, split, k))
        part = replace(study, blocks=blocks, fits=own[k]._replace(by_name=fits))
        models.append(click_model(part, whole.slates, whole.curves.length, whole))
    if not (whole.acts or any(x.acts for x in models)):
        return None
    name = contexts[split.column].name
    return Surfaces(name, split.column, split.surface[:-1], split.names, tuple(models))


def _splits(study: Study, contexts: Sequence[Feature]) -> list[_Split]:
    """One for each column that has two surfaces or more."""
    log, found, first = study.survey.sample, [], 0
    for column, feature in enumerate(contexts):
        assert log.context is not None
        counts = np.bincount(log.context[:, column] % (log.n_contexts + 1))
        common = np.argsort(-counts, kind="stable")[:_MOST]
        common = common[(counts[common] >= _RAREST * len(log)) & (common < log.n_contexts)]
        common = np.sort(common if counts[common].sum() == len(log) else common[: _MOST - 1])
        names = tuple(feature.label(code - first) for code in common)
        names += (OTHERS,) * bool(counts[common].sum() < len(log))
        surface = np.full(log.n_contexts + 1, len(names) - 1, np.int32)
        surface[common], first = np.arange(len(common)), first + len(feature)
        found += [_Split(column, surface, names)] * (len(names) > 1)
    return found


def _spreads(study: Study, whole: ClickModel, split: _Split) -> list[_Spread]:
    """For each effect, from one Newton step on each surface away from the fit to all."""
    spec, weights = study.fits.spec, study.fits.by_name[SEQUENTIAL].weights
    acted = {Share.name: whole.curves.acted_on.ravel()} | (
        whole.memory.weights if whole.memory else {}
    )
    effects = [spec.embed(Share.name, np.tile(SHAPES[:, 0], whole.n_categories + 1))]
    effects += [spec.embed(name, x) for name, x in acted.items() if x.any()]
    effects += page.directions(spec)
    others = spec.prior(spec.names(SEQUENTIAL, [*acted, *page.FAMILIES]))
    basis = np.column_stack([*effects, others])
    adapting = np.eye(basis.shape[1])[:, len(effects) :]
    estimates = []
    for k, likelihood in enumerate(likelihoods_at(study.designs, weights, split.parts)):
        moves = likelihood.holding(weights).along(basis).profile(slice(len(effects)), adapting)
        estimates.append([moves.multiple_of(x) for x in np.eye(len(effects))])
        if whole.crowds:
            blocks = study.blocks.map(partial(_focused, split, k))
            items = spec.split(weights, set(spec.names(WITHIN)) & set(spec.names(SEQUENTIAL)))
            estimates[k] += crowding_slopes(blocks, study.survey, study.census.counts, spec, items)
    return [_Spread.of(x) for x in zip(*estimates, strict=True)]


def _borrowing(fits: list[Fits], name: str, surface: int, power: float) -> Likelihood:
    powers = np.where(np.arange(len(fits)) == surface, 1, power)
    score, information, covariance = zip(*(x.by_name[name].likelihood for x in fits), strict=True)
    parts = (powers, score), (powers, information), (powers**2, covariance)
    return Likelihood(*(np.tensordot(a, np.array(b), 1) for a, b in parts))


def _only(split: _Split, surface: int, design: Design) -> Design:
    return design.only(split.parts(design)[surface])


def _focused(split: _Split, surface: int, rows: SlateRows) -> SlateRows:
    assert rows.log.context is not None
    return replace(rows, focus=split.surface[rows.log.context[:, split.column]] == surface)
