"""Measure the dose on every user, and turn the sums into the curves that lists are filled by."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.checks import Check
from upliftrec.dose.controls import Controls
from upliftrec.dose.instrument import coin_evidence
from upliftrec.dose.likelihood import Likelihood, row_noise
from upliftrec.dose.poisson import Sums
from upliftrec.dose.shrinkage import Smooth, group_departures, smooth
from upliftrec.dose.slates import SlateDefinition, find_slates
from upliftrec.dose.study import SampleFit
from upliftrec.dose.tally import Tally, supported_range, tally, usual_mix
from upliftrec.errors import require
from upliftrec.ranking.knots import KNOTS, read
from upliftrec.stats.tails import critical_z

_FEWEST_COINS = 200  # Marked rows. Fewer say nothing, and are treated as none.


@dataclass(frozen=True)
class Curves:
    """Log-multipliers of the click rate, by category and knot."""

    acted_on: Floats
    """User groups by categories by knots. A category's curve is 0 at its best share."""
    average: Floats
    """The same for the population."""
    ungated: Floats
    """What the data suggests before gates and remedies, and the centre of the intervals."""
    root: Floats
    """Categories by knots by k. Its product with k standard normals is an error of `ungated`."""
    lowest: Ints
    highest: Ints
    """The range of supported knots."""
    rows: Floats
    outcome: Floats
    """Plain sums at each knot. Their ratio is the naive curve."""
    overall_p: float
    differences_p: float
    slating: SlateDefinition
    place: Controls
    checks: dict[str, Check]
    doubt: bool
    randomised: bool
    """Whether jitter stands behind the curves."""

    @property
    def usual_share(self) -> Floats:
        """Each category's share of all rows."""
        return self.rows.sum(1) / max(self.rows.sum(), 1e-9)

    @property
    def supported(self) -> Bools:
        knots = np.arange(KNOTS)
        return (knots >= self.lowest[:, None]) & (knots <= self.highest[:, None])

    def contrast(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Estimates and 95% bounds of sums over each category's knots.

        `weights` is categories by contrasts by knots. The bounds cover noise, not bias, and are
        widened to hold the curve acted on.
        """
        value, centre = (np.einsum("csk,ck->cs", weights, x) for x in (self.average, self.ungated))
        margin = 1.96 * np.linalg.norm(weights @ self.root, axis=2)
        return value, np.minimum(centre - margin, value), np.maximum(centre + margin, value)

    def multiplier(self, log: Impressions, groups: Membership, kind: Ints | None = None) -> Floats:
        """What the share and the place did to each row. `kind` holds each user's group."""
        effect = self.place.multiplier(log)
        if not self.acted_on.any() or (log.slate is None and log.time is None):
            return effect
        slates = find_slates(log, groups, self.slating)
        curves = self.acted_on if kind is not None else self.average[None]
        kind = np.zeros(log.n_users, np.int32) if kind is None else kind
        rows = slates.categories
        return effect * np.exp(
            _effects(log.indptr, kind, curves, rows.indptr, rows.values, slates.share)
        )

    def check(self) -> None:
        shape = (len(self.lowest), KNOTS)
        tables = (self.average, self.ungated, self.rows, self.outcome, *self.acted_on)
        require(all(x.shape == shape and np.isfinite(x).all() for x in tables), "curves")
        require(np.abs(self.acted_on).max(initial=0) < 50, "curves")
        require(len(self.acted_on) and self.root.shape[:-1] == shape, "curve errors")
        require(self.lowest.shape == self.highest.shape == shape[:1], "supported shares")


@kernel
def _effects(
    indptr: Ints, kind: Ints, curves: Floats, entry_ptr: Ints, category: Ints, share: Floats
) -> Floats:
    effects = np.empty(len(entry_ptr) - 1, np.float32)
    for user in range(len(kind)):
        own = curves[min(kind[user], len(curves) - 1)]
        for row in range(indptr[user], indptr[user + 1]):
            effect = 0.0
            for entry in range(entry_ptr[row], entry_ptr[row + 1]):
                effect += read(own, np.int64(category[entry]), np.float64(share[entry]))
            effects[row] = effect / (entry_ptr[row + 1] - entry_ptr[row])
    return effects


class Measured(NamedTuple):
    """The additive statistics of one block."""

    sums: Sums
    group_gradient: Floats
    group_curvature: Floats
    counts: Tally
    coins: Likelihood | None
    n_coins: int


def measure(
    log: Impressions, group: Ints, n_groups: int, study: SampleFit, usual_rate: Floats | None
) -> Measured:
    """`usual_rate` is the naive curve of a sample, without which the coin is not read."""
    recipe, design = study.recipe, study.recipe.design(log)
    sums, gradient, curvature = design.sums_by_group(*study.estimate, group, n_groups)
    usable = recipe.usable(log, design.slates)
    coins, n_coins = None, 0
    if log.jitter is not None and usual_rate is not None:
        place = recipe.place.multiplier(log) / recipe.place.typical
        coins = coin_evidence(log, design.slates, usable, usual_rate, place)
        n_coins = int(np.count_nonzero(log.jitter[usable]))
    return Measured(sums, gradient, curvature, tally(log, design.slates, usable), coins, n_coins)


def conclude(study: SampleFit, measured: Measured, significance: float) -> Curves:
    recipe, checks, doubt = study.recipe, dict(study.checks), study.doubt
    evidence = study.estimate.evidence(measured.sums, np.arange(recipe.n_curve_weights))
    fit = smooth(evidence, significance)
    curves = study.trust * fit.curves
    departures: Floats = np.zeros((1, *curves.shape))
    randomised = measured.coins is not None and measured.n_coins >= _FEWEST_COINS
    if measured.coins is not None and randomised:
        coins = measured.coins.in_units(row_noise(measured.sums))
        curves, fit, checks["jitter"] = _ask_the_coin(coins, curves, fit, significance)
        doubt = False

    lowest, highest = supported_range(measured.counts)
    if recipe.slating.source == "none":
        highest = np.zeros_like(highest)
    if (highest <= lowest).all():  # No two shares can be compared.
        curves = np.zeros_like(curves)

    mix = usual_mix(measured.counts.rows)
    if curves.any() and np.array_equal(curves, fit.curves) and not randomised:
        departures = _departures(study, measured, fit, evidence, significance)
        departures -= (departures * mix).sum(2, keepdims=True)

    reachable = np.arange(KNOTS) <= np.maximum(highest, 1)[:, None]
    reachable[:, 0] = False
    curves = curves - np.where(reachable, curves, -np.inf).max(1, keepdims=True)
    return Curves(
        curves + departures, curves, fit.ungated, fit.root.astype(np.float32), lowest, highest,
        measured.counts.rows, measured.counts.outcome, fit.overall_p, fit.differences_p,
        recipe.slating, recipe.place, checks, doubt, randomised,
    )  # fmt: skip


def _departures(
    study: SampleFit, measured: Measured, fit: Smooth, evidence: Likelihood, significance: float
) -> Floats:
    """Move each group's statistics from the raw estimate to the smooth curves, then shrink."""
    raw = study.estimate.weights[: fit.curves.size].reshape(fit.curves.shape)
    curvature = measured.group_curvature
    gradient = measured.group_gradient + np.einsum("gcij,cj->gci", curvature, raw - fit.curves)
    noise = evidence.dispersion() * row_noise(measured.sums)
    found = group_departures(gradient / noise, curvature / noise, fit.variation, significance)
    return found if found.any() else found[:1]


def _ask_the_coin(
    coins: Likelihood, curves: Floats, fit: Smooth, significance: float
) -> tuple[Floats, Smooth, Check]:
    """Keep the sharper observed curves only if the coin finds them and cannot fault them."""
    multiple, error = coins.multiple_of(curves.ravel())
    z = (multiple - 1) / error
    if multiple > critical_z(significance) * error and abs(z) < 1.96:
        return curves, fit, Check(z, False, "The coin confirms the curves.")
    alone = smooth(coins, significance)
    remedy = "The curves come from the coin alone."
    return alone.curves, alone, Check(z, bool(abs(z) >= 1.96), remedy)
