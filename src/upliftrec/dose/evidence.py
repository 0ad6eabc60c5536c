"""Which part of the estimated curves the evidence supports.

Two fits err in opposite directions. The sequential one knows only each user's past, so a reacting
ranker cannot fool it, but what the ranker knows and the log does not makes it understate fatigue.
The one within users is safe from that knowledge, but a reacting ranker makes it overstate fatigue.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose.regression import Estimate, Likelihood
from upliftrec.dose.shrinkage import Posterior, shrink
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN
from upliftrec.dose.terms.share import GRID, KNOTS, PLAUSIBLE, SHAPES, WIDTH, basis, hierarchy
from upliftrec.stats.tails import critical_z

JITTER, LATEST = "jitter", "latest days"

_SETTLED = ("fatigue", "rise", "no mood", "fading")
_PEAKS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)  # Shares up to which a curve may rise before it falls.
_WEAKEST = 3  # The fit within users is ignored if its error is this many times the other's.
_MOOD_OVER_RISE = 3  # A mood is taken to explain at most a quarter of how shares vary.


class Evidence(NamedTuple):
    """What the log says. The likelihoods are of the coefficients of `Share`."""

    sequential: Likelihood
    within: Likelihood
    selection: float
    """The slope in the log of the slots that filling categories best first may have faked."""
    instrument: Likelihood | None
    reaction: float
    """How far later shares predict clicks, in standard errors."""
    latest: Estimate | None
    """How the slope in the log of the slots differs in the latest days."""
    mood: Estimate
    clicks: float
    length: int


@dataclass
class Conclusion:
    """Curves are flat vectors of the coefficients of `Share`."""

    falling: Floats
    rising: Floats
    """The two parts that lists are filled by."""
    estimates: dict[str, Floats]
    """Whole curves, by each fit that the log gives no reason to dismiss. The best comes first."""
    root: Floats
    slopes: dict[str, Estimate] = field(default_factory=dict)
    """By each fit, the overall change in the log of the rate for the log of the slots."""
    findings: list[str] = field(default_factory=list)
    withdrawn: bool = False
    """Whether the log shows fatigue that the latest days or jitter do not bear out."""


def informative(within: Estimate, sequential: Estimate) -> bool:
    """Whether enough users come back for the fit within users to have a say."""
    return within.error < _WEAKEST * sequential.error


def trusted_fits(slopes: dict[str, Estimate], reacts: bool, significance: float) -> list[str]:
    """Hausman's test. Without reaction, a difference is the ranker's private knowledge."""
    if WITHIN in slopes and not reacts:
        within, sequential = slopes[WITHIN], slopes[SEQUENTIAL]
        apart = np.sqrt(max(within.error**2 - sequential.error**2, sequential.error**2 / 16))
        if abs(within.value - sequential.value) > critical_z(significance / 2) * apart:
            return [WITHIN]
    return list(slopes)


def support_for(z: Floats | float, significance: float) -> Floats:
    """The part of an estimate to act on: none unless significant, and nearly all if clear.

    An effect that only just passes is often luck, and then is overstated too. This is Breiman's
    (1995) non-negative garrote.

    >>> support_for(np.array([-3, 2, 2.5, 10]), 0.01).round(2).tolist()
    [0.0, 0.0, 0.13, 0.95]
    """
    critical = max(critical_z(significance), 1e-9)
    return 1 - (critical / np.maximum(z, critical)) ** 2


def between(multiple: float) -> float:
    """The multiple of the sequential estimate to act on, given that which the other fit finds.

    The truth lies between the two, and acting on up to twice the truth loses nothing. Their
    harmonic mean is always below twice the weaker, and keeps the most of the gain at worst.

    >>> [round(between(x), 2) for x in (-1, 0.5, 1, 3, 1000)]
    [0.0, 0.5, 1.0, 1.5, 2.0]
    """
    return max(float(multiple), 0.0) if multiple < 1 else 2 * multiple / (1 + multiple)


def conclude(evidence: Evidence, significance: float) -> Conclusion:
    fits = {SEQUENTIAL: evidence.sequential, WITHIN: evidence.within}
    length = evidence.length
    slopes = {name: _slope(likelihood) for name, likelihood in fits.items()}
    if not informative(slopes[WITHIN], slopes[SEQUENTIAL]):
        del fits[WITHIN], slopes[WITHIN]
    reacts = abs(evidence.reaction) > critical_z(significance / 8)
    findings = ["reaction"] * reacts

    trusted = trusted_fits(slopes, reacts, significance)
    findings += ["private knowledge"] * (trusted == [WITHIN])
    posteriors = {name: _smooth(fits[name]) for name in trusted}
    best = posteriors[trusted[0]]
    faked = evidence.selection * _overall(SHAPES[:, 0], evidence.within)
    falling, rising = _parts(best.mean - faked, length)[0], _parts(best.mean, length)[1]
    found = Conclusion(
        falling, 0 * rising, {name: x.mean for name, x in posteriors.items()}, best.root, slopes,
        findings,
    )  # fmt: skip

    cautious = (x.holding(faked) for x in fits.values())
    tired = np.min([_moves(x, -1, length, significance) for x in cautious], 0)
    found.falling = falling * np.repeat(tired, WIDTH)
    found.findings += ["fatigue"] * bool(found.falling.any())
    found.findings += ["mood"] * (evidence.mood.z > critical_z(significance))
    if len(trusted) > 1 and found.falling.any():
        multiple = fits[WITHIN].holding(faked).multiple_of(falling * (found.falling != 0)).value
        # If a click brings less of its category, it is the fit within users that understates.
        understates = reacts and evidence.reaction < 0
        found.falling *= max(between(multiple), understates * min(2 * multiple, 1))

    keen = np.repeat(_moves(fits[trusted[0]], 1, length, significance) > 0, WIDTH)
    if keen.any():
        cleared = WITHIN in fits and not reacts and _no_mood(evidence, rising * keen, significance)
        found.findings.append("no mood" if cleared else "rise")
        found.rising = rising * keen * cleared

    slope, latest = slopes[trusted[0]], evidence.latest
    if latest and found.falling.any() and slope.value < 0 and latest.z > critical_z(significance):
        # The slope is a mean over all rows, a third of which are the latest.
        left = max(1 + 2 / 3 * latest.value / slope.value, 0)
        if left < 0.75:
            found.falling *= left
            found.estimates[LATEST] = best.mean * left
            found.findings.append("fading")
            found.withdrawn = True
    if evidence.instrument is not None:
        _ask_the_instrument(found, evidence.instrument, rising, length, significance)
    return found


def _parts(curves: Floats, length: int) -> tuple[Floats, Floats]:
    """Curves as the sum of ones that never rise and ones that never fall, in lists of `length`."""
    table = curves.reshape(-1, WIDTH)
    slots = np.maximum(GRID * length, 1)
    # From knot to knot, though less of that stretch is seen where it starts below one slot.
    seen = np.maximum(np.diff(slots) / np.diff(GRID * length), 1e-3)
    steps = np.diff(table @ basis(slots, length).T) / seen
    rising = np.zeros_like(table)
    rising[:, 1:KNOTS] = np.maximum(steps, 0).cumsum(1)
    never_falls = (steps >= 0).all(1)
    rising[never_falls] = table[never_falls]
    return (table - rising).ravel(), rising.ravel()


def _overall(shapes: Floats, likelihood: Likelihood) -> Floats:
    """The same shapes for every category."""
    return np.tile(shapes.T, len(likelihood.score) // WIDTH).T


def _slope(likelihood: Likelihood) -> Estimate:
    return likelihood.multiple_of(_overall(SHAPES[:, 0], likelihood))


def _smooth(likelihood: Likelihood) -> Posterior:
    return shrink(likelihood, *hierarchy(len(likelihood.score) // WIDTH - 1), PLAUSIBLE)


def _moves(likelihood: Likelihood, sign: int, length: int, significance: float) -> Floats:
    """For each category, the support for a curve that falls (-1) or rises (1) somewhere.

    The tests share the level between them: overall, on one side of a peak, and by category.
    """
    n, line = len(likelihood.score) // WIDTH, SHAPES[:, 0]
    value, error = likelihood.estimates(np.kron(np.eye(n), line[:, None]))
    tests: list[tuple[Any, int]] = [(value / error, 4 * n), (_slope(likelihood).z, 2)]
    for peak in (x for x in _PEAKS if x * length > 1):
        beyond = np.append(np.log(np.maximum(GRID, peak) / peak), 0)
        sides = np.column_stack([line - beyond, beyond])
        value, error = likelihood.estimates(_overall(sides, likelihood))
        tests.append(((value / error)[0 if sign > 0 else 1], 4 * len(_PEAKS)))
    return reduce(np.maximum, (support_for(sign * z, significance / k) for z, k in tests))


def _no_mood(evidence: Evidence, rising: Floats, significance: float) -> bool:
    """Whether clicks cluster too little for any mood to have caused this rise.

    A mood would not stop at a curve's peak, so it must be strong enough for the steepest part to
    go on at every share. A little clustering is allowed, as users' own curves differ too.
    """
    slots = np.arange(2, max(evidence.length, 2) + 1)
    table, at = rising.reshape(-1, WIDTH), basis(np.r_[1, slots], evidence.length)
    slopes = (table @ (at[1:] - at[0]).T / np.log(slots)).max(1)
    line = np.kron(slopes, SHAPES[:, 0])
    explained = line @ evidence.within.information @ line / evidence.clicks
    mood, margin = evidence.mood.value, critical_z(significance) * evidence.mood.error
    return bool(
        mood - margin < explained / 4 and max(mood, 0) + margin < _MOOD_OVER_RISE * explained
    )


def _ask_the_instrument(
    found: Conclusion, instrument: Likelihood, rising: Floats, length: int, significance: float
) -> None:
    """Jitter overrules the rest of the log where it is clear, and otherwise leaves it be."""
    critical = critical_z(significance)
    found.slopes[JITTER] = _slope(instrument)
    alone = _smooth(instrument)
    tired, keen = (
        np.repeat(_moves(instrument, x, length, significance) > 0, WIDTH) for x in (-1, 1)
    )
    acted = found.falling + found.rising
    # A rise that the log could not clear is on trial too.
    proposed = found.falling + (rising if keen.any() else found.rising)
    multiple = instrument.multiple_of(proposed)
    agrees = abs(multiple.value - 1) < critical * multiple.error
    if multiple.z > critical and agrees:
        found.rising = proposed - found.falling
        found.findings = [x for x in found.findings if x != "rise" or not keen.any()]
        found.findings.append("confirmed")
    elif tired.any() or keen.any() or _contradicts(instrument, acted, critical):
        falling, rising = _parts(alone.mean, length)
        found.withdrawn |= bool(found.falling.any() and not tired.any())
        found.falling, found.rising = falling * tired, rising * keen
        found.estimates, found.root = {JITTER: alone.mean}, alone.root
        found.findings = [x for x in found.findings if x not in _SETTLED]
        found.findings += ["overruled", *["fatigue"] * bool(found.falling.any())]


def _contradicts(instrument: Likelihood, curves: Floats, critical: float) -> bool:
    multiple, error = instrument.multiple_of(curves)
    return multiple < 1 - critical * error
