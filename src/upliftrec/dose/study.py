"""Decide on a sample of users how this log's dose can be measured, and how far to trust it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.blocks import Blocks
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.sampling import split_users
from upliftrec.dose import checks
from upliftrec.dose.checks import Check
from upliftrec.dose.controls import Controls, Terms
from upliftrec.dose.likelihood import Estimate, Likelihood, converge
from upliftrec.dose.poisson import Design, make_design
from upliftrec.dose.shrinkage import smooth
from upliftrec.dose.slates import SlateDefinition, Slates, find_slates
from upliftrec.ranking.knots import KNOTS
from upliftrec.stats.tails import critical_z

Covariates = Callable[[Impressions, Slates], list[Floats]]


@dataclass(frozen=True)
class Specification:
    """How a block of rows becomes a design."""

    groups: Membership
    slating: SlateDefinition
    place: Controls
    shortest: int = 1
    """Shorter slates are left out."""

    @property
    def n_curve_weights(self) -> int:
        return self.groups.n_categories * KNOTS

    def usable(self, log: Impressions, slates: Slates) -> Bools:
        long_enough = slates.length >= self.shortest
        return long_enough if log.viewed is None else long_enough & log.viewed

    def design(self, log: Impressions) -> Design:
        slates = find_slates(log, self.groups, self.slating)
        cell = self.groups.set_of[log.item]
        return make_design(log, slates, cell, self.usable(log, slates), self.place.terms(log))


class SampleFit(NamedTuple):
    recipe: Specification
    estimate: Estimate
    checks: dict[str, Check]
    trust: float = 1.0
    """The part of the estimated effect that the rival fits agree on."""
    doubt: bool = False
    """A check fired that has no remedy, so lists should move less."""


def study(
    sample: Impressions, groups: Membership, slating: SlateDefinition, significance: float
) -> SampleFit:
    """Fit the sample, run every check, and apply the remedies of those that fire."""
    critical = critical_z(significance / 2)
    blocks = split_users(sample)
    shortest = slating.window if slating.source == "windows" else 1
    fit = _Fit.of(blocks, Specification(groups, slating, Controls.lay_out(sample), shortest))
    found: dict[str, Check] = {}
    if slating.source == "none":
        return fit.result(sample, found)

    lengths = np.concatenate(fit.designs.sum(lambda design: [design.slates.length]))
    z = fit.test(checks.slate_length) if lengths.max() > max(lengths.min(), shortest) else 0.0
    found["slate_length"] = Check(z, False)
    if abs(z) > critical:
        # Rows of a slate that ran to its full length are still independent, and its shares whole.
        full = int(np.quantile(lengths, 0.9, method="lower"))
        fit = _Fit.of(blocks, replace(fit.recipe, shortest=full))
        found["slate_length"] = Check(
            z, True, f"Only slates of {full} rows or more set the curves."
        )

    curves, trust = smooth(fit.evidence, significance).curves.ravel(), 1.0
    guards = [("next_slate", checks.next_share, fit.under_reaction_and_drift)]
    if sample.viewed is not None and not sample.viewed.all():
        guards.append(("viewed_depth", checks.viewed_depth, fit.on_deep_views))
    for name, covariates, rivals in guards:
        z = fit.test(covariates)
        found[name] = Check(z, False)
        if abs(z) > critical:
            agreed = _agreement(curves, rivals(), critical) if curves.any() else 0.0
            kept = f"{agreed:.0%} of the effect" if agreed else "no effect"
            found[name] = Check(z, True, f"Rival fits agree on {kept}, so no more is used.")
            trust = min(trust, agreed)

    doubt = False
    if sample.score is None:
        part = fit.part_due_to_order(curves)
        # The fall that shows is adjusted for. Doubt is for an effect that unseen taste could match.
        doubt = part > 0.5
        remedy = "Lists move at most one slot per category. Log the ranker's score to lift this."
        found["best_first"] = Check(part, doubt, remedy if doubt else "")
    return fit.result(sample, found)._replace(trust=trust, doubt=doubt)


@dataclass(frozen=True)
class _Fit:
    """The main fit, and variations that start from it."""

    recipe: Specification
    designs: Blocks[Design]
    estimate: Estimate
    evidence: Likelihood = field(repr=False)

    @classmethod
    def of(cls, blocks: Blocks[Impressions], recipe: Specification) -> Self:
        designs = blocks.map(recipe.design)
        weights = np.zeros(recipe.n_curve_weights + len(recipe.place.weights))
        estimate, sums = converge(designs, Estimate(weights, np.ones(len(recipe.groups.set_of))), 4)
        evidence = estimate.evidence(sums, np.arange(recipe.n_curve_weights))
        return cls(recipe, designs, estimate.improved(sums), evidence)

    def result(self, sample: Impressions, found: dict[str, Check]) -> SampleFit:
        weights = self.estimate.weights[self.recipe.n_curve_weights :]
        place = self.recipe.place.with_weights(weights, sample)
        return SampleFit(replace(self.recipe, place=place), self.estimate, found)

    def test(self, covariates: Covariates) -> float:
        """The score statistic of the first added covariate, in standard errors."""
        evidence = self._with(covariates, np.array([len(self.estimate.weights)]), steps=0)
        effect, error = evidence.multiple_of(np.ones(1))
        return effect / error

    def under_reaction_and_drift(self) -> list[Likelihood]:
        """Reaction and drift bias the main fit in opposite directions.

        Controlling for past clicks undoes the first, and short-lived levels undo the second.
        """

        def in_pairs(log: Impressions, slates: Slates, cell: Ints) -> Ints:
            pair = checks.pair_of_slates(log, slates)
            return np.unique(pair * len(self.recipe.groups.sets) + cell, return_inverse=True)[1]

        wanted = np.arange(self.recipe.n_curve_weights)
        return [self._with(checks.past_clicks, wanted, steps=2), self._in_cells(in_pairs)]

    def on_deep_views(self) -> list[Likelihood]:
        """Where a click changes how far users look, the slates viewed furthest are least biased."""
        depths = self.designs.sum(
            lambda d: [checks.depth(d.log, d.slates)[self.recipe.usable(d.log, d.slates)]]
        )
        deep = np.quantile(np.concatenate(depths), 0.75, method="lower")
        return [
            self._in_cells(
                lambda log, slates, cell: np.where(checks.depth(log, slates) >= deep, cell, -1)
            )
        ]

    def part_due_to_order(self, curves: Floats) -> float:
        """The fall in item quality with the share, as a part of the fatigue that is left."""
        if not curves.any():
            return 0.0
        line = np.tile(np.linspace(0, 1, KNOTS), self.recipe.groups.n_categories)
        fatigue = -self.evidence.multiple_of(line)[0]

        def fall(design: Design) -> Floats:
            slope = checks.quality_slope(design, self.estimate.quality)
            return np.array([-slope, 1.0])

        total, count = self.designs.sum(fall)
        return float(total / count / fatigue) if fatigue > 0 else 0.0

    def _with(self, covariates: Covariates, wanted: Ints, steps: int) -> Likelihood:
        def extend(design: Design) -> Design:
            added = np.column_stack(covariates(design.log, design.slates)).astype(np.float32)
            columns = len(self.estimate.weights) + np.indices(added.shape, np.int32)[1]
            return replace(
                design,
                columns=np.hstack([design.columns, columns]),
                values=np.hstack([design.values, added]),
            )

        designs = self.designs.map(extend)
        size = max(designs.sum(lambda design: [design.columns[0, -1] + 1]))
        weights = np.pad(self.estimate.weights, (0, size - len(self.estimate.weights)))
        start = self.estimate._replace(weights=weights)
        estimate, sums = converge(designs, start, steps, items=False)
        return estimate.evidence(sums, wanted)

    def _in_cells(self, cells: Callable[[Impressions, Slates, Ints], Ints]) -> Likelihood:
        """Refit with other cells in place of the usual ones. Cell -1 leaves a row out."""

        def redo(design: Design) -> Design:
            log, slates = design.log, design.slates
            cell = cells(log, slates, self.recipe.groups.set_of[log.item].astype(np.int64))
            usable = self.recipe.usable(log, slates) & (cell >= 0)
            other = make_design(log, slates, cell, usable, Terms([], []))
            return replace(other, columns=design.columns, values=design.values)

        estimate, sums = converge(self.designs.map(redo), self.estimate, 1, items=False)
        return estimate.evidence(sums, np.arange(self.recipe.n_curve_weights))


def _agreement(curves: Floats, rivals: list[Likelihood], critical: float) -> float:
    """The smallest multiple of `curves` that any fit finds, or 0 unless each finds one."""
    multiple, error = np.transpose([rival.multiple_of(curves) for rival in rivals])
    # No control is perfect, so half as much bias again as a rival removed is taken to remain.
    multiple -= np.maximum(1 - multiple, 0) / 2
    return float(min(1, multiple.min())) if (multiple > critical * error).all() else 0.0
