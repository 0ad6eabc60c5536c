"""Each item's own drift: a Kalman filter on its clicks, in a mixture of sizes and paces.

An item's log rate is a lasting level plus an Ornstein-Uhlenbeck process. Items differ: most may be
steady while a few swing widely. So the log sets the weights of several such processes, one of them
no drift at all, and each item follows those that explain it. One that has plainly changed may also
have jumped to another level for good.
"""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec._native.threads import map_threads, spans
from upliftrec.dose.evidence import support_for
from upliftrec.dose.freshness_fit.tally import EDGES, PERIODS, Tally
from upliftrec.stats.tails import critical_z

PACES = np.array([1 / 32, 1 / 8, 1 / 2, 2])
"""The timescales, in lives of a typical item."""
_SPREADS = np.array([0.2, 0.4, 0.8, 2.0])
_LEVEL_VARIANCE, _JUMP_VARIANCE = 0.25, 4.0
_NO_JUMP = -2
_ITEMS_FOR_WEIGHTS, _EM_ROUNDS, _LEAST_WEIGHT = 2000, 60, 0.02
_ITEMS_AT_ONCE = 2000


def established(tally: Tally, significance: float) -> tuple[float, Bools]:
    """How far it is established that items drift at large, and which have changed on their own.

    If nothing drifts, an item's clicks fall over its life as its expected clicks do. The first
    test adds up the Cramér-von Mises distances between the two. The second looks for one item's
    change point, by likelihood ratio, and allows for every item and point that it looked at.
    """
    observed, expected = tally.by_period.astype(float) / tally.dispersion[:, None]
    clicks = observed.sum(1, keepdims=True)
    mass = expected / np.maximum(expected.sum(1, keepdims=True), 1e-30)
    since, part = observed.cumsum(1), mass.cumsum(1).clip(1e-9, 1 - 1e-9)

    distance = (since - clicks * part) ** 2 / np.maximum(clicks, 1e-9) - part * (1 - part)
    weight = clicks[:, 0] / (clicks[:, 0] + 20)
    at_large = weight @ (mass * distance).sum(1) / np.sqrt(weight @ weight / 45 + 1e-9)

    deviance = sum(
        2 * count * np.log(np.maximum(count, 1e-9) / np.maximum(clicks * chance, 1e-9))
        for count, chance in ((since, part), (clicks - since, 1 - part))
    )
    alone = np.sqrt(np.max(deviance, 1).clip(0))
    level = significance / 2
    return float(support_for(at_large, level)), alone > critical_z(level / observed.size / 2)


class Filtered(NamedTuple):
    """Against what each item would be taken for if nothing drifted."""

    parts: Floats
    """Items by `PACES` and then one more, for the part that lasts."""
    path: Floats
    """Items by periods: the estimate for each, given it and the earlier ones."""
    pace: float
    """The typical one of `PACES`."""


class _Kinds(NamedTuple):
    """Ways in which an item may move. The first is not to."""

    pace: Ints
    spread: Floats
    jump: Ints
    """The period in which the level jumps."""
    weight: Floats

    def take(self, kinds: Ints) -> "_Kinds":
        return _Kinds._make(column[kinds] for column in self)

    def with_jumps(self, weight: float) -> "_Kinds":
        """With the commonest kind again for a jump in each period."""
        jumps = self.take(np.full(PERIODS - 1, self.weight.argmax()))
        jumps = jumps._replace(
            jump=np.arange(PERIODS - 1), weight=np.full(PERIODS - 1, weight / (PERIODS - 1))
        )
        return _Kinds._make(map(np.concatenate, zip(self, jumps, strict=True)))


def follow(counts: Floats, lives: Floats, changed: Bools) -> Filtered:
    """`counts` is as `Tally.by_period`, without dispersion. `lives` are spans in typical ones."""

    def run(items: Ints, kinds: _Kinds) -> tuple[Floats, Floats, Floats]:
        observed, expected = np.ascontiguousarray(counts[:, items], float)
        widths = np.outer(lives[items], np.diff(EDGES))
        return _filter(observed, expected, widths, PACES[kinds.pace], kinds.spread**2, kinds.jump)

    pace, spread = (np.r_[0, x.ravel()] for x in np.meshgrid(np.arange(len(PACES)), _SPREADS))
    every = _Kinds(pace, spread, np.full(len(pace), _NO_JUMP), np.ones(len(pace)))
    busiest = np.argsort(-counts[1].sum(1), kind="stable")[:_ITEMS_FOR_WEIGHTS]
    fit, weights = run(busiest, every)[0], every.weight
    for _ in range(_EM_ROUNDS):
        weights = _posterior(fit, weights).mean(0) + 1e-300
    # However rare they are, steady items and the widest swings must stay possible.
    kept = np.flatnonzero((weights > _LEAST_WEIGHT) | np.isin(spread, [0, _SPREADS[-1]]))
    usual = every._replace(weight=weights + 0.1 / len(lives)).take(kept)
    parts, path = np.zeros((len(lives), len(PACES) + 1)), np.zeros(counts.shape[1:])

    def mix(job: tuple[Ints, _Kinds]) -> None:
        items, kinds = job
        fit, state, paths = run(items, kinds)
        chance, steady = _posterior(fit, kinds.weight), state[:, :1, 0]
        parts[items, :-1] = (chance * state[:, :, 1]) @ np.eye(len(PACES))[kinds.pace]
        parts[items, -1] = (chance * (state[:, :, 0] - steady)).sum(1)
        path[items] = np.einsum("ik,ikp->ip", chance, paths) - steady

    jobs = [
        (np.flatnonzero(some)[span], kinds)
        for some, kinds in ((~changed, usual), (changed, usual.with_jumps(changed.mean())))
        for span in spans(int(some.sum()), _ITEMS_AT_ONCE)
    ]
    list(map_threads(mix, jobs))
    typical = np.average(np.log(PACES[pace]), weights=weights * spread**2 + 1e-300)
    return Filtered(parts, path, float(np.exp(typical)))


def _posterior(log_likelihood: Floats, weights: Floats) -> Floats:
    chance = np.exp(log_likelihood - log_likelihood.max(1, keepdims=True)) * weights
    return chance / chance.sum(1, keepdims=True)


@kernel
def _filter(
    observed: Floats,
    expected: Floats,
    widths: Floats,
    timescale: Floats,
    variance: Floats,
    jump: Ints,
) -> tuple[Floats, Floats, Floats]:
    """By item and kind: the log-likelihood, the last level and drift, and each period's sum."""
    shape = len(observed), len(variance)
    fit, state, path = np.zeros(shape), np.zeros((*shape, 2)), np.zeros((*shape, PERIODS))
    for item in range(shape[0]):
        # The first kind is steady, so its periods can be pooled, which is exact.
        total = observed[item].sum(), expected[item].sum()
        fit[item, 0], steady, _ = _update(total[0], total[1], 0.0, _LEVEL_VARIANCE)
        state[item, 0, 0] = path[item, 0] = steady
        for kind in range(1, shape[1]):
            size = variance[kind]
            level, drift, of_level, between, of_drift = 0.0, 0.0, _LEVEL_VARIANCE, 0.0, size
            of_level += _JUMP_VARIANCE * (jump[kind] != _NO_JUMP)
            for period in range(PERIODS - 1, -1, -1):
                if 0 <= jump[kind] - period <= 1:  # That period has a level between the two.
                    of_level += _JUMP_VARIANCE
                # Clicks show the drift's mean over the period, and the state is that at its end.
                x = max(widths[item, period] / timescale[kind], 1e-5)
                lost = -np.expm1(-x)
                kept, in_mean = 1 - lost, lost / x
                mean = level + in_mean * drift
                with_level = of_level + in_mean * between
                with_start = between + in_mean * of_drift
                unsure = with_level + in_mean * with_start
                unsure += size * max(2 * (1 - in_mean) / x - in_mean**2, 0)
                with_end = kept * with_start + size * in_mean * lost
                drift, between = kept * drift, kept * between
                of_drift = size + kept**2 * (of_drift - size)
                if expected[item, period] > 0:
                    chance, moved, left = _update(
                        observed[item, period], expected[item, period], mean, unsure
                    )
                    fit[item, kind] += chance
                    pull, learned = moved / unsure, (1 - left / unsure) / unsure
                    level, drift = level + with_level * pull, drift + with_end * pull
                    of_level -= learned * with_level**2
                    between -= learned * with_level * with_end
                    of_drift -= learned * with_end**2
                    mean += moved
                path[item, kind, period] = mean
            state[item, kind, 0], state[item, kind, 1] = level, drift
    return fit, state, path


@step
def _update(
    observed: float, expected: float, mean: float, variance: float
) -> tuple[float, float, float]:
    """For a Poisson count with a normal log rate: its log-likelihood, the move and the variance.

    It is Gauss-Hermite quadrature with three points around the mode.
    """
    rate, move = expected * np.exp(mean), 0.0
    for _ in range(30):
        fitted = rate * np.exp(move)
        precision = fitted + 1 / variance
        change = min((observed - fitted - move / variance) / precision, 1.0)
        move += change
        if change**2 * precision < 1e-3:
            break
    fitted, apart = rate * np.exp(move), np.sqrt(3 / precision)
    peak = observed * (mean + move) - fitted - move**2 / (2 * variance)
    slope, wider = (observed - move / variance) * apart, np.exp(apart)
    fall = 1.5 - apart**2 / (2 * variance)
    above = np.exp(fall + slope - fitted * (wider - 1)) / 6
    below = np.exp(fall - slope - fitted * (1 / wider - 1)) / 6
    total = 2 / 3 + above + below
    lean = apart * (above - below) / total
    left = min(apart**2 * (above + below) / total - lean**2, variance)
    return peak + np.log(total / np.sqrt(precision * variance)), move + lean, left
