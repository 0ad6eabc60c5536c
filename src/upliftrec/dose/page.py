"""What the evidence supports of neighbours and facets, by the same rule as for the curves."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from upliftrec._native.arrays import Floats
from upliftrec.dose.evidence import between, informative, support_for, trusted_fits
from upliftrec.dose.layout import Weights
from upliftrec.dose.regression import Estimate, Likelihood
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.shrinkage import Posterior, shrink
from upliftrec.dose.terms import facets
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN, Specification
from upliftrec.dose.terms.facets import (
    FacetHistory,
    FacetSlots,
    LaterSlots,
    UserMeanSlots,
    UsualSlots,
)
from upliftrec.dose.terms.neighbours import PATTERNS, REACH, Neighbours, by_place
from upliftrec.dose.terms.place import RankInCategory
from upliftrec.errors import require
from upliftrec.ranking.page.fill import NO_EFFECTS, PageEffects
from upliftrec.stats.tails import critical_z

FAMILIES = {
    Neighbours.name: (Neighbours.name,),
    FacetSlots.name: (FacetSlots.name, FacetHistory.name, UserMeanSlots.name, UsualSlots.name),
}
"""Each effect, and the terms that are fitted with it."""
PAGE_TERMS = tuple(name for family in FAMILIES.values() for name in family)

_PLACES = np.column_stack([PATTERNS, PATTERNS @ 0.5 ** np.arange(REACH)])
"""Each place above on its own, and then all of them, fading with distance."""
_SLIGHT = 0.02  # A neighbour that costs less is not worth the search for it.


class _Shape(NamedTuple):
    """How one kind of neighbour, or one facet, is tested and shrunk."""

    tests: Floats
    parts: list[int]
    """Each column of `tests` gets one over its entry here of the level. The first is the usual."""
    shapes: Floats
    part: list[int]
    plausible: Floats


SHAPES = {
    Neighbours.name: _Shape(
        _PLACES, [2, *[4 * (REACH - 1)] * (REACH - 1), 4],
        _PLACES, [0, *[1] * (REACH - 1), 2], np.array([0.3, 0.05, 0.1]),
    ),
    FacetSlots.name: _Shape(facets.SHAPES[:, :1], [1], facets.SHAPES, [0, 1, 2], facets.PLAUSIBLE),
}  # fmt: skip


@dataclass(frozen=True)
class Page:
    weights: Weights
    """The established effects, none of which is a rise."""
    estimates: Weights
    root: Weights
    """Each effect's estimate, established or not, and its errors, with a last axis of k."""
    usual: float
    """The log of the mean multiplier that `weights` give the log's rows."""

    @classmethod
    def of(
        cls, spec: Specification, fits: dict[str, Likelihood], level: float, reaction: int,
        sample: SlateRows,
    ) -> Self | None:  # fmt: skip
        """None if the log has the columns for neither effect. `reaction` is as for `Memory.of`."""
        weights, estimates, root = {}, {}, {}
        for name in (x for x in FAMILIES if x in spec):
            reactions = (
                _reactions(spec, fits, level) if name == FacetSlots.name else repeat(reaction)
            )
            most = _unranked(spec, fits[SEQUENTIAL], name, level)
            each = zip(_by_kind(spec, fits, name), reactions, most, strict=False)
            kinds = [_conclude(name, own, level, x, part) for own, x, part in each]
            estimates[name] = np.concatenate([posterior.mean for _, posterior in kinds])
            root[name] = block_diag(*(posterior.root for _, posterior in kinds))
            if name not in spec.idle and (acted := np.concatenate([x for x, _ in kinds])).any():
                weights[name] = acted
        if not estimates:
            return None
        usual = np.exp(spec.log_weight(sample, weights)).mean()
        return cls(weights, estimates, root, float(np.log(usual)))

    def effects(self, strength: float, falloff: float) -> PageEffects:
        """As lists are filled by them."""
        if not (self.weights and strength):
            return NO_EFFECTS
        by_slots, near = NO_EFFECTS.by_slots, NO_EFFECTS.near
        if FacetSlots.name in self.weights:
            curves = self.weights[FacetSlots.name].reshape(-1, len(facets.SLOTS))
            by_slots = np.exp(np.maximum(strength * np.pad(curves, ((0, 0), (1, 0))), -30))
        if Neighbours.name in self.weights:
            near = by_place(self.weights[Neighbours.name])
            kinds, places = (1 + x.max() for x in np.nonzero(near))
            near = np.exp(np.maximum(strength * near[:kinds, :places], -7), order="C")
        return PageEffects(by_slots, near, falloff)

    def check(self) -> None:
        require(self.weights.keys() <= self.estimates.keys() == self.root.keys(), "terms")
        require(self.estimates.keys() <= FAMILIES.keys() and abs(self.usual) < 100, "terms")
        require(all(x.ndim == 2 for x in self.root.values()), "errors of terms")
        require(all(x.max() <= 0 > x.min() for x in self.weights.values()), "effects of a page")


def suggested(spec: Specification, sequential: Likelihood, level: float) -> set[str]:
    """The terms to fit, of the effects whose score test shows a fall.

    Held at 0, the others take nothing from the precision of the curves, which they resemble.
    Neighbours come first, and must show even if facets and shares are free to explain them.
    """
    found: set[str] = set()
    for name in (x for x in FAMILIES if x in spec):
        given = spec.fitting(found if name == FacetSlots.name else PAGE_TERMS)
        kinds = _by_kind(given, {SEQUENTIAL: sequential}, name)
        pairs = zip(kinds, _unranked(given, sequential, name, level), strict=False)
        if any(most and _support(name, x[SEQUENTIAL], level) for x, most in pairs):
            found.update(FAMILIES[name])
    return found


def _unranked(
    spec: Specification, sequential: Likelihood, name: str, level: float
) -> Iterable[float]:
    """For each kind of neighbour, its support without the rank in the category.

    That can fake one where a ranker fills quotas: beside a like item, a given rank is a worse item.
    """
    if name != Neighbours.name or RankInCategory.name not in spec:
        return repeat(1.0)
    spec = replace(spec, idle=(*spec.idle, RankInCategory.name))
    kinds = _by_kind(spec, {SEQUENTIAL: sequential}, name)
    return [_support(name, x[SEQUENTIAL], level) for x in kinds]


def directions(spec: Specification) -> list[Floats]:
    """The usual shape of each kind of each effect, among all coefficients."""
    return [
        spec.embed(name, np.kron(kind, SHAPES[name].tests[:, 0]))
        for name in FAMILIES
        if name in spec
        for kind in np.eye(len(spec.priors[name]) // len(SHAPES[name].tests))
    ]


def _by_kind(
    spec: Specification, fits: dict[str, Likelihood], name: str
) -> list[dict[str, Likelihood]]:
    """For each kind of neighbour or each facet, its likelihood by each fit as the others adapt."""
    spec, width = spec.fitting(FAMILIES[name]), len(SHAPES[name].tests)
    whole = {fit: spec.likelihood(x, name, spec.names(fit)) for fit, x in fits.items()}
    prior, found = spec.priors[name], []
    for start in range(0, len(prior), width):
        own = slice(start, start + width)
        others = prior[:, ~prior[own].any(0)]
        found.append({fit: x.profile(own, others) for fit, x in whole.items()})
    return found


def _reactions(spec: Specification, fits: dict[str, Likelihood], level: float) -> list[int]:
    """For each facet, 1 if a click brings a user more of that value, -1 if less, or else 0."""
    kinds, given = (
        np.eye(len(spec.priors[LaterSlots.name])),
        spec.fitting(FAMILIES[FacetSlots.name]),
    )
    if WITHIN not in fits:
        return [0] * len(kinds)
    later = spec.likelihood(fits[WITHIN], LaterSlots.name, given.names(WITHIN))
    z = [later.multiple_of(kind).z for kind in kinds]
    return [int(np.sign(x)) * (abs(x) > critical_z(level / 2)) for x in z]


def _support(name: str, likelihood: Likelihood, level: float) -> float:
    shape = SHAPES[name]
    tests = zip(shape.tests.T, shape.parts, strict=True)
    return max(float(support_for(-likelihood.multiple_of(x).z, level / k)) for x, k in tests)


def _conclude(
    name: str, fits: dict[str, Likelihood], level: float, reaction: int, most: float
) -> tuple[Floats, Posterior]:
    """What to act on, with a support of at `most` this, and the best estimate.

    Where a click brings less of the like, as when clicked items are not shown again, the fit within
    users understates a fall. The sequential one is not fooled, and so decides alone.
    """
    shape = SHAPES[name]
    slopes: dict[str, Estimate] = {fit: x.multiple_of(shape.tests[:, 0]) for fit, x in fits.items()}
    if WITHIN in slopes and (reaction < 0 or not informative(slopes[WITHIN], slopes[SEQUENTIAL])):
        del slopes[WITHIN]
    trusted = trusted_fits(slopes, reaction != 0, level)
    posterior = shrink(fits[trusted[0]], shape.shapes, np.array(shape.part), shape.plausible)
    if name == Neighbours.name:
        falls = PATTERNS @ np.minimum(by_place(posterior.mean)[0], 0)
    else:
        falls = np.minimum.accumulate(posterior.mean)
    if len(trusted) > 1 and falls.any():
        falls = falls * between(fits[WITHIN].multiple_of(falls).value)
    falls = falls * min(most, *(_support(name, fits[fit], level) for fit in slopes))
    if name == Neighbours.name:
        places = by_place(falls)[0]
        falls = PATTERNS @ np.where(places < -_SLIGHT, places, 0)
    return falls, posterior
