"""What the terms that are acted on make of each candidate, before its share of the list.

They are laid out as tables, which one kernel reads: a request cannot afford a call for each term.
"""

from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged
from upliftrec.dose import history
from upliftrec.dose.layout import Weights
from upliftrec.dose.recency import NO_TRACES, Clock, features_at
from upliftrec.dose.showings import NOBODY, run_of, times_shown
from upliftrec.dose.terms.base import Specification, Trait
from upliftrec.dose.terms.score import Score, is_on_scale, place_on

PAST = "repeats", "boredom"
_NONE, _NO_DISCOUNTS = np.zeros(0), np.zeros((0, 0))
_SIEVE = 4096
_NO_HISTORY = np.zeros((0, 0, 0), np.float32)
_ONE, _INTEREST, _USUAL_SHARE, _RECENT_SHARE, _ = map(int, Trait)


class Valuation(NamedTuple):
    slopes: Floats
    """2 by `Trait` by categories: for users whose scores are on the log's scale, then for all."""
    discounts: Floats
    """The log-multiplier for each pair of counts of showings, or empty."""
    pace: tuple[float, float, float]
    """From `Clock.pace`."""
    line: Floats
    """The weights of the score, or empty if scores are not used."""
    scale: tuple[Floats, bool, float, float, float]
    """From `Score.scale`."""

    @classmethod
    def of(
        cls, spec: Specification, n_categories: int, ranker: Weights, past: Weights,
        discounts: Floats | None, clock: Clock | None,
    ) -> Self:  # fmt: skip
        """`ranker` holds the weights that go with a score, and `past` those that need none."""
        slopes = np.zeros((2, len(Trait), n_categories))
        for table, weights in zip(slopes, (ranker, past), strict=True):
            for name, values in weights.items():
                for trait, slope in spec[name].log_value(values).items():
                    table[trait] += slope
        score = spec[Score.name] if ranker else None
        return cls(
            slopes,
            _NO_DISCOUNTS if discounts is None else discounts,
            (1.0, 1.0, 0.0) if clock is None else clock.pace,
            ranker[Score.name].astype(float) if ranker else _NONE,
            score.scale if isinstance(score, Score) else (_NONE, False, 0.0, 0.0, 0.0),
        )

    def multipliers(
        self, candidates: Candidates, group: Ints, users: Ints, histories: Floats | None,
        exposed: Ints, traces: Floats | None, shown: Ragged | None, strength: float,
        at: float | None,
    ) -> tuple[Floats, int]:  # fmt: skip
        """One for each candidate, and the number of users whose scores it leaves out.

        `users` are rows of `histories`, and `exposed` those of `traces` and `shown`.
        """
        sets, shown = candidates.categories, NOBODY if shown is None else shown
        return _multipliers(
            users, exposed, candidates.indptr, candidates.item, candidates.score, sets.set_of,
            sets.sets.indptr, sets.sets.values, group,
            _NO_HISTORY if histories is None else histories,
            NO_TRACES if traces is None else traces, shown.indptr, shown.values,
            float(strength), np.nan if at is None else at, *self,
        )  # fmt: skip


@kernel
def _multipliers(
    users: Ints, exposed: Ints, indptr: Ints, item: Ints, score: Floats, set_of: Ints,
    set_ptr: Ints, members: Ints, group: Ints, histories: Floats, traces: Floats, shown_ptr: Ints,
    shown: Ints, strength: float, at: float, slopes: Floats, discounts: Floats,
    pace: tuple[float, float, float], line: Floats, scale: tuple[Floats, bool, float, float, float],
) -> tuple[Floats, int]:  # fmt: skip
    n, (knots, is_chance, low, high, narrowest) = slopes.shape[2], scale
    traits, level = np.zeros(slopes.shape[1:]), np.empty(n + 1)
    values, unscored = np.empty(len(item)), 0
    traits[_ONE], sieve = 1, np.empty(_SIEVE, np.bool_)
    for user in range(len(users)):
        first, last = indptr[user], indptr[user + 1]
        scored = len(line) > 0 and is_on_scale(score, first, last, is_chance, low, high, narrowest)
        unscored += not scored
        for c in range(n if len(histories) else 0):
            traits[_INTEREST, c] = histories[users[user], history.INTEREST, c]
            traits[_USUAL_SHARE, c] = histories[users[user], history.USUAL_SHARE, c]
        if len(traces):
            features_at(traces[exposed[user]], pace, at, traits[_RECENT_SHARE:])
        _levels(slopes, traits, scored, level)

        start, end = run_of(shown_ptr, exposed[user]) if len(discounts) else (0, 0)
        # Most candidates were never shown, and a sieve spares them the search.
        sieve[:] = end - start > len(sieve) // 2
        for k in range(start, start if sieve[0] else end):
            sieve[np.uint64((shown[k] >> 1) & (_SIEVE - 1))] = True
        for row in range(first, last):
            low_entry, high_entry, added = set_ptr[set_of[row]], set_ptr[set_of[row] + 1], 0.0
            for entry in range(low_entry, high_entry):
                added += level[np.uint64(min(group[np.uint64(members[np.uint64(entry)])], n))]
            added /= high_entry - low_entry
            if sieve[np.uint64(item[row] & (_SIEVE - 1))]:
                added += discounts[times_shown(shown, start, end, item[row])]
            added *= strength
            if scored:
                below, onward = place_on(knots, is_chance, score[row])
                added += line[below] * (1 - onward) + line[below + 1] * onward
            values[row] = np.exp(min(added, 300))
    return values, unscored


@step
def _levels(slopes: Floats, traits: Floats, scored: bool, level: Floats) -> None:
    """Each category's, and last their mean, for categories added since the fit."""
    n = len(level) - 1
    level[n] = 0
    for c in range(n):
        level[c] = 0
        for trait in range(len(traits)):
            level[c] += (scored * slopes[0, trait, c] + slopes[1, trait, c]) * traits[trait, c]
        level[n] += level[c] / n
