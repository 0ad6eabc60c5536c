"""Each category's recent share and recent clicks, which fade with time or from slate to slate.

A user's trace is 2 by (categories + 1), float64: the fading sums of slots and of clicks. The last
column holds the fading sum of all slots, and the time at which the trace stands.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.blocks import Blocks
from upliftrec._native.jit import kernel, step
from upliftrec.data.impressions import Impressions
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.slates import Slates
from upliftrec.errors import require

SHARE, CLICKS = range(2)
MEMORY = 0.6
"""Unless the log shows otherwise, the part of what is recent that lasts until the next slate."""
_RATES, _CLEAR = 7, 3
NO_TIMES, NO_TRACES = np.zeros(0), np.zeros((0, 0, 0))


@dataclass(frozen=True)
class Clock:
    """Times are seconds, or else counts of slates."""

    half_life: float
    gap: float
    """The usual time from one of a user's slates to the next."""
    length: int
    """The slots that count as one slate."""
    latest: float | None
    """The log's last time. None if it has no times."""
    fill: float = 1.0
    """What a category that holds every slot reads as, at the log's usual gaps."""

    @classmethod
    def learn(
        cls, blocks: Blocks[SlateRows], sample: SlateRows, length: int, latest: float
    ) -> Self:
        """The half-life with which recent shares best explain a fall in clicks, within users."""
        gaps, span = _gaps(sample)
        gap = float(np.median(gaps)) * (1 if sample.conditional else length)
        timed = sample.log.time is not None
        usual = cls(gap / -float(np.log2(MEMORY)), gap, length, latest if timed else None)
        tried = np.geomspace(gap / 3, max(span / 2, 8 * gap), _RATES)
        clocks = [replace(usual, half_life=float(x)) for x in tried]
        score, information = blocks.sum(partial(_falls, clocks))
        z = -score / np.sqrt(information + 1e-9)
        if z.max() < _CLEAR:
            return usual._filled(gaps, sample.conditional)
        best = min(max(int(z.argmax()), 1), _RATES - 2)
        near = np.log(tried[best - 1 : best + 2])
        fine = np.linspace(near[0], near[-1], 41)
        parabola = np.polynomial.Polynomial.fit(near, z[best - 1 : best + 2], 2)
        learned = replace(usual, half_life=float(np.exp(fine[parabola(fine).argmax()])))
        return learned._filled(gaps, sample.conditional)

    def _filled(self, gaps: Floats, whole: bool) -> Self:
        left = float(np.exp2(-gaps / self.half_life).mean())
        return replace(self, fill=left / (left + (1 - left) * (1 if whole else self.length)))

    def advance(self, log: Impressions, slates: Slates, traces: Floats) -> Floats:
        """Add the rows to `traces`, in place. Returns each entry's features before its slate."""
        time = NO_TIMES if log.time is None else log.time
        return advance_traces(
            log.indptr, slates.stop, slates.categories.indptr, slates.categories.values,
            log.outcome, time, self.pace, self.length, traces,
        )  # fmt: skip

    def features(self, traces: Floats, users: Ints, at: float | None) -> Floats:
        """Users by 2 by categories, for lists shown at some time.

        By default that is one usual gap after the user's last slate, or the log's end if later.
        """
        return _features(traces, users, self.pace, np.nan if at is None else at)

    @cached_property
    def pace(self) -> tuple[float, float, float]:
        """For kernels: the half-life, the gap, and the log's end or else minus infinity."""
        return self.half_life, self.gap, -np.inf if self.latest is None else self.latest

    def check(self) -> None:
        require(0 < self.half_life < np.inf and 0 < self.gap < np.inf, "the rate of forgetting")
        require(self.length > 0 and np.isfinite(self.latest or 0), "the rate of forgetting")
        require(0 <= self.fill <= 1, "the rate of forgetting")


def blank(n_users: int, n_categories: int) -> Floats:
    return np.zeros((n_users, 2, n_categories + 1))


def _gaps(sample: SlateRows) -> tuple[Floats, float]:
    """The times between users' successive slates, and the time that a long history covers."""
    log, first = sample.log, sample.slates.indptr[:-1]
    time = np.arange(len(first), dtype=float) if log.time is None else log.time[first]
    user, gaps = log.user[first][1:], np.diff(time)
    later = (user == log.user[first][:-1]) & (gaps > 0)
    if not later.any():
        return np.ones(1), 1.0
    return gaps[later], float(np.quantile(np.bincount(user[later], gaps[later])[user[later]], 0.9))


def _falls(clocks: Sequence[Clock], rows: SlateRows) -> Floats:
    """2 by clocks: the score and the information of a slope in the recent share."""
    assert rows.weight is not None
    slates, sums = rows.slates, []
    user_mean = rows.user_mean(slates.per_entry(rows.weight))
    expected, outcome = (
        slates.per_entry(x) * slates.portion for x in (rows.expected, rows.log.outcome)
    )
    for clock in clocks:
        share = clock.advance(rows.log, slates, blank(rows.log.n_users, rows.n_categories))[SHARE]
        share -= user_mean(share)
        if rows.conditional:
            mean = rows.by_slate(rows.expected * slates.per_row(share)) / (rows.clicks + 1e-30)
            share -= slates.per_entry(mean[rows.slate])
        sums.append([(outcome - expected) @ share, expected @ share**2])
    return np.array(sums, float).T


@step
def _next_time(trace: Floats, gap: float, floor: float) -> float:
    return max(trace[CLICKS, -1] + gap, floor)


@step
def _left(trace: Floats, time: float, half_life: float) -> float:
    return np.exp(min(trace[CLICKS, -1] - time, 0.0) * np.log(2) / half_life)


@step
def _read(trace: Floats, c: int, left: float) -> tuple[float, float]:
    """One slate of nothing is added to the whole, so that a share fades when its user is away."""
    share = left * trace[SHARE, c] / (left * trace[SHARE, -1] + 1)
    return share, np.log1p(np.float32(left * trace[CLICKS, c]))


@kernel
def advance_traces(
    indptr: Ints, stop: Ints, entry_ptr: Ints, category: Ints, outcome: Floats, time: Floats,
    pace: tuple[float, float, float], length: int, traces: Floats,
) -> Floats:  # fmt: skip
    half_life, gap, floor = pace
    timed = len(time) > 0 and not np.isinf(floor)
    n, features = traces.shape[2] - 1, np.zeros((2, len(category)), np.float32)
    for user in range(len(indptr) - 1):
        trace, first = traces[user], indptr[user]
        while first < indptr[user + 1]:
            now = time[first] if timed else _next_time(trace, gap, floor)
            left = _left(trace, now, half_life)
            if trace[SHARE, n] == 0 or now > trace[CLICKS, n]:
                trace[CLICKS, n] = now
            trace[SHARE, n] *= left
            for c in range(n):
                trace[SHARE, c] *= left
                trace[CLICKS, c] *= left
            for entry in range(entry_ptr[first], entry_ptr[stop[first]]):
                if category[entry] < n:
                    share, clicks = _read(trace, category[entry], 1.0)
                    features[SHARE, entry], features[CLICKS, entry] = share, clicks
            for row in range(first, stop[first]):
                part = 1 / (entry_ptr[row + 1] - entry_ptr[row])
                trace[SHARE, n] += 1 / length
                for entry in range(entry_ptr[row], entry_ptr[row + 1]):
                    if category[entry] < n:
                        trace[SHARE, category[entry]] += part / length
                        trace[CLICKS, category[entry]] += part * (outcome[row] > 0)
            first = stop[first]
    return features


@step
def features_at(trace: Floats, pace: tuple[float, float, float], at: float, out: Floats) -> None:
    """Fill in 2 by categories. Without a time in `at` or the log, it is the next usual visit."""
    half_life, gap, floor = pace
    now = _next_time(trace, gap, floor) if np.isnan(at) or np.isinf(floor) else at
    left = _left(trace, now, half_life)
    for c in range(out.shape[1]):
        out[SHARE, c], out[CLICKS, c] = _read(trace, c, left)


@kernel
def _features(traces: Floats, users: Ints, pace: tuple[float, float, float], at: float) -> Floats:
    features = np.empty((len(users), 2, traces.shape[2] - 1))
    for user in range(len(users)):
        features_at(traces[users[user]], pace, at, features[user])
    return features
