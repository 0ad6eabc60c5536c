"""The gain of the arm that did best, allowing for the luck that helped to make it so."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upliftrec.stats.contrasts import Contrast, Rate
from upliftrec.stats.lift import Lift

_DRAWS = 4000


class Winner(NamedTuple):
    arm: int
    beats_control: bool
    gain: Lift


def winner(control: Rate, arms: Sequence[Rate], level: float) -> Winner:
    """The best of `arms`. The chance that it beats a control which none is above is under `level`.

    The gain and its interval are lowered by the winner's expected luck, but not below the bound of
    the test, which holds for all arms at once (Bonferroni).
    """
    best = int(np.argmax([x.value for x in arms]))
    contrast = Contrast(arms[best], control)
    least = contrast.bounds(2 * level / len(arms))[0]
    plain = np.array([contrast.log_ratio, *contrast.bounds(0.05)])
    gain = np.expm1(np.maximum(plain - _luck(arms), least))
    return Winner(best, least > 0, Lift(*gain.tolist()))


def _luck(arms: Sequence[Rate]) -> float:
    """The mean error in the log of the highest rate, were the rates seen the true ones.

    This is a parametric bootstrap. The control plays no part in which arm comes first.

    >>> [round(_luck([Rate(100, 1.0, 1.0, 99), Rate(100, x, 1.0, 99)]), 2) for x in (1.0, 0.5)]
    [0.06, 0.0]
    """
    value, error = np.array([(x.value, math.sqrt(x.variance / x.users)) for x in arms]).T
    if not value.any():
        return 0.0
    noise = np.random.default_rng(0).standard_normal((_DRAWS, len(arms))) * error
    noise = np.vstack([noise, -noise])
    lucky = noise[np.arange(len(noise)), (value + noise).argmax(1)]
    return math.log1p(max(lucky.mean(), 0) / value.max())
