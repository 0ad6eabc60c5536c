"""The gain of the arm that did best, allowing for the luck that helped to make it so."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upliftrec.stats.contrasts import Contrast, Rate
from upliftrec.stats.lift import Lift
from upliftrec.stats.tails import critical_z


class Winner(NamedTuple):
    arm: int
    beats_control: bool
    gain: Lift


def winner(control: Rate, arms: Sequence[Rate], level: float) -> Winner:
    """The best of `arms`. The chance that it beats a control which none is above is under `level`.

    The gain is the hybrid estimate of Andrews, Kitagawa and McCloskey (2024): median-unbiased given
    that this arm came first, and kept within a band that holds for all arms at once. That band is
    the test's, so the interval of an arm that beats the control lies above 0.
    """
    best = int(np.argmax([x.value for x in arms]))
    contrast, each = Contrast(arms[best], control), level / len(arms)
    seen, low, critical = contrast.log_ratio, contrast.bounds(2 * each)[0], critical_z(each)
    if not arms[best].value or not control.value or seen - low < 1e-6:
        return Winner(best, low > 0, contrast.lift(0.05 / len(arms)))
    error = (seen - low) / critical

    # The least that it could have shown and still won. Arms share the control's part of the error.
    own, shared = (x.variance / x.users / x.value**2 + 1e-300 for x in (arms[best], control))
    runner_up = max((x.value for k, x in enumerate(arms) if k != best), default=0.0)
    lead = math.log(arms[best].value / runner_up) if runner_up else math.inf
    margin = min(lead * (own + shared) / own, low if low > 0 else math.inf) / error

    tail = (0.05 - 2 * level) / (1 - 2 * level) / 2
    luck = np.array([_luck(x, margin, critical) for x in (0.5, 1 - tail, tail)])
    return Winner(best, low > 0, Lift(*np.expm1(seen - error * luck).tolist()))


def _luck(quantile: float, margin: float, band: float) -> float:
    """The z at which a standard normal, known to lie within `band` and above z - `margin`, is at
    this quantile.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr

    def excess(z: float) -> float:
        lowest = ndtr(max(z - max(margin, 1e-6), -band))
        return float((ndtr(z) - lowest) / (ndtr(band) - lowest)) - quantile

    return float(brentq(excess, -band, band))
