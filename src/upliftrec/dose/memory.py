"""What the evidence supports of repeats and boredom, by the same rule as for the curves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.ragged import Ragged
from upliftrec.dose.evidence import between, informative, support_for, trusted_fits
from upliftrec.dose.layout import Weights
from upliftrec.dose.recency import Clock
from upliftrec.dose.regression import Estimate, Likelihood
from upliftrec.dose.shrinkage import Posterior, shrink
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN, Specification
from upliftrec.dose.terms.interests import Interest, UsualScore, UsualShare
from upliftrec.dose.terms.past import (
    COUNTS,
    ClickedBefore,
    PassedOver,
    RecentClicks,
    RecentShare,
    ShownBefore,
)
from upliftrec.dose.totals import LASTING
from upliftrec.errors import require
from upliftrec.stats.tails import critical_z

REPEATS = PassedOver.name, ClickedBefore.name
BOREDOM = RecentShare.name, RecentClicks.name
_LASTING = Interest.name, UsualShare.name, UsualScore.name
"""The terms that learn a user's lasting interests."""


class Recalled(NamedTuple):
    """What came before some rows. Each table is empty unless its terms are established."""

    recency: Floats = np.zeros((2, 0), np.float32)
    counts: Ints = np.zeros((0, 2), np.uint8)
    showings: Ragged | None = None
    """Each user's, after the rows."""


NOTHING_RECALLED = Recalled()


@dataclass(frozen=True)
class Memory:
    clock: Clock
    weights: Weights
    """What the established terms do to the list that is being shown."""
    estimates: Weights
    root: Weights
    """Every term's estimate, established or not, and its errors, with a last axis of k."""
    revealed: Floats | None = None
    """Where repeats only reveal taste: what each pair of counts adds to a prediction."""

    @classmethod
    def of(
        cls, spec: Specification, fits: dict[str, Likelihood], clock: Clock, significance: float,
        reaction: int, repeats: int,
    ) -> tuple[Self, dict[str, Estimate]]:  # fmt: skip
        """The memory, and each term's overall slope by the fit that finds the least fall.

        `reaction` is 1 if the ranker shows more of a category after a click, -1 if less, or else 0.
        `repeats` is from `repeats_matter`.
        """
        found = _Tests(spec, fits, significance / 2)  # Each kind of effect has two terms.
        for name in (x for x in REPEATS if x in spec):
            found.repeats(name, repeats)
        found.recent_clicks(reaction > 0)
        found.recent_share(reaction)
        estimates, root = ({name: x[k] for name, x in found.posteriors.items()} for k in (0, 1))
        weights = {name: x for name, x in found.weights.items() if x.any()}
        revealed = None if weights.keys() & set(REPEATS) else found.revealed()
        return cls(clock, weights, estimates, root, revealed), found.slopes

    def within(self, whole: "Memory | None") -> Self:
        """Without the terms that `whole` lacks, for which users' states hold nothing."""
        weights = {name: x for name, x in self.weights.items() if whole and name in whole.weights}
        return replace(self, weights=weights, revealed=whole.revealed if whole else None)

    @cached_property
    def repeats(self) -> bool:
        return any(name in self.weights for name in REPEATS)

    @cached_property
    def bores(self) -> bool:
        return any(name in self.weights for name in BOREDOM)

    @cached_property
    def falls(self) -> bool:
        """Whether anything is established that `rerank` acts on."""
        return any(x.min() < 0 for x in self.weights.values())

    @cached_property
    def repeat_tables(self) -> Floats:
        """2 by counts: the weights for times passed over, and for times clicked."""
        return np.array([self.weights.get(name, 0.0 * COUNTS) for name in REPEATS])

    @property
    def divided_out(self) -> Floats:
        """`repeat_tables` for the preference model, to which a rise alone is a user's taste."""
        return self.repeat_tables * (self.repeat_tables.min() < 0)

    @cached_property
    def by_count(self) -> Floats:
        """What each pair of counts adds to a prediction."""
        return np.add.outer(*self.repeat_tables) if self.revealed is None else self.revealed

    @cached_property
    def discounts(self) -> Floats:
        """What lists are filled by. A click may cancel a discount, but promotes nothing."""
        return np.minimum(np.add.outer(*self.repeat_tables), 0)

    @cached_property
    def long_run(self) -> Weights:
        """What lists are filled by: a slot also costs its category some of its later clicks.

        The recent share stands in for the share to come, which makes that cost as large as the
        boredom now. Lists will move away from the category, so only part of it is counted.
        """
        later = {RecentShare.name: 1 + LASTING}
        return {name: later.get(name, 1) * x for name, x in self.weights.items()}

    def check(self) -> None:
        require(self.weights.keys() <= self.estimates.keys() == self.root.keys(), "terms")
        require(self.estimates.keys() <= {*REPEATS, *BOREDOM}, "terms")
        require(all(x.ndim == 2 for x in self.root.values()), "errors of terms")
        if self.revealed is not None:
            require(
                self.revealed.shape == COUNTS.shape * 2 and self.revealed.dtype == float, "taste"
            )
            require(np.abs(self.revealed).max() < 100, "taste")


def repeats_matter(spec: Specification, sequential: Likelihood, significance: float) -> int:
    """-1 if items do worse for having been shown, 1 if better, and 0 if neither is established.

    A pass or a click also reveals a user's taste, which a ranker may know already. So the number
    of showings must matter whatever came of them, unless it is a click that makes an item do worse.
    """
    given, critical = spec.names(SEQUENTIAL), critical_z(significance / 2)
    z = spec.multiple(sequential, {ShownBefore.name: np.ones(1)}, given).z
    if ClickedBefore.name in spec:
        clicked = spec.multiple(sequential, {ClickedBefore.name: np.log1p(COUNTS)}, given).z
        z = clicked if clicked < -critical else z
    return int(np.sign(z)) * (abs(z) > critical)


class _Tests:
    def __init__(self, spec: Specification, fits: dict[str, Likelihood], level: float) -> None:
        self.spec, self.fits, self.level = spec, fits, level
        self.weights: Weights = {}
        self.posteriors: dict[str, Posterior] = {}
        self.slopes: dict[str, Estimate] = {}

    def repeats(self, name: str, direction: int) -> None:
        """A rise is kept only after a click. Otherwise it is what the ranker knows of the item."""
        shapes = PassedOver.shapes
        spec = self.spec.fitting(REPEATS)
        fits = self._by_fit(name, replace(spec, idle=(*spec.idle, ShownBefore.name)))
        slopes = [x.multiple_of(shapes[:, 0]) for x in fits.values()]
        self.slopes[name] = max(slopes, key=lambda x: x.z)
        self.posteriors[name] = shrink(fits[SEQUENTIAL], shapes, np.arange(3), PassedOver.plausible)
        curve = self.posteriors[name].mean
        self.weights[name] = (direction < 0) * self._support(slopes) * np.minimum.accumulate(curve)
        if direction and name == ClickedBefore.name:
            self.weights[name] += self._support(slopes, 1) * np.maximum(curve, 0)

    def revealed(self) -> Floats | None:
        """A pass must lower an item's chance, and a click raise it."""
        if not self.slopes.keys() >= set(REPEATS):
            return None
        passed, clicked = (self.posteriors[name].mean for name in REPEATS)
        z = min(-self.slopes[PassedOver.name].z, self.slopes[ClickedBefore.name].z)
        table = np.add.outer(np.minimum.accumulate(passed), np.maximum(clicked, 0))
        return part * table if (part := support_for(z, self.level)) else None

    def recent_clicks(self, faked: bool) -> None:
        """Clicks also reveal interest, so the fall must show without the terms that learn that.

        It is `faked` by a ranker that answers a click with more, and so worse, of the category.
        """
        name, spec = RecentClicks.name, self.spec
        slopes = [
            spec.multiple(self.fits[SEQUENTIAL], {name: np.ones(1)}, spec.names(SEQUENTIAL, but))
            for but in ((), _LASTING)
        ]
        value, error = self.slopes[name] = max(slopes)
        self.posteriors[name] = Posterior(np.array([value]), np.array([[error]]))
        self.weights[name] = np.array([self._support(slopes) * value * (not faked)])

    def recent_share(self, reaction: int) -> None:
        """A ranker that reacts to clicks fools the fit within users, and leaves the other alone.

        There a large share beside few clicks also reveals a lack of interest. So the fall must then
        show without the usual share and the recent clicks too.
        """
        term = self.spec[name := RecentShare.name]
        assert isinstance(term, RecentShare)
        fits, shapes = self._by_fit(name), term.shapes
        slopes = {fit: x.multiple_of(shapes[:, 0]) for fit, x in fits.items()}
        if WITHIN in fits and not informative(slopes[WITHIN], slopes[SEQUENTIAL]):
            del fits[WITHIN], slopes[WITHIN]
        trusted = trusted_fits(slopes, reaction != 0, self.level)
        if reaction > 0:
            given = self.spec.names(SEQUENTIAL, [UsualShare.name, RecentClicks.name])
            slopes[UsualShare.name] = self.spec.multiple(
                self.fits[SEQUENTIAL], {name: shapes[:, 0]}, given
            )
        self.slopes[name] = max(slopes.values(), key=lambda x: x.z)
        part = np.minimum(np.arange(shapes.shape[1]), 1)
        self.posteriors[name] = shrink(fits[trusted[0]], shapes, part, term.plausible)
        falls = np.minimum(self.posteriors[name].mean, 0)
        if len(trusted) > 1 and falls.any():
            falls *= between(fits[WITHIN].multiple_of(falls).value)
        self.weights[name] = self._support(list(slopes.values())) * falls

    def _by_fit(self, name: str, spec: Specification | None = None) -> dict[str, Likelihood]:
        """The term's likelihoods, beside the terms that are established so far."""
        spec = spec or self.spec
        held = spec.join(self.weights)
        return {
            fit: spec.likelihood(whole.holding(held), name, spec.names(fit))
            for fit, whole in self.fits.items()
        }

    def _support(self, slopes: list[Estimate], sign: int = -1) -> Floats:
        """For a fall, or with a `sign` of 1 for a rise, by the fit that shows it least."""
        return support_for(min(sign * x.z for x in slopes), self.level)
