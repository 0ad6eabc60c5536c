"""Calibrated recommendations (Steck, 2018)."""

import numpy as np
from pydantic import Field

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.lists import Candidates
from upliftrec.ranking.policies.greedy import Tradeoff, fill_users, relevance_of, take_best
from upliftrec.ranking.policies.protocol import Knowledge

_SMOOTHING = 0.01


class Calibration(Tradeoff):
    """Trades scores against the divergence of the list's categories from the user's clicks'."""

    calibration: float = Field(0.9, ge=0, le=1)
    """Weight of the divergence against the scores (λ). 0 keeps the ranker's list."""

    def select(self, candidates: Candidates, knowledge: Knowledge, n: int) -> Ints:
        fitted, offered = knowledge.categories, candidates.categories
        n_categories = max(fitted.n_categories, offered.n_categories)

        def fill(user: int, rows: slice, pinned: Bools, chosen: Ints) -> None:
            clicked, sets = knowledge.clicked[user], offered.sets
            target = _shares(
                clicked, fitted.set_of, fitted.sets.indptr, fitted.sets.values, n_categories
            )
            merit = (1 - self.calibration) * relevance_of(candidates.score[rows], self.rescale)
            _choose(
                merit,
                offered.set_of[rows],
                sets.indptr,
                sets.values,
                target,
                self.calibration,
                pinned,
                chosen,
            )

        return fill_users(fill, candidates, n)


@kernel
def _shares(items: Ints, set_of: Ints, indptr: Ints, members: Ints, n_categories: int) -> Floats:
    """Each category's share of the known items, or zeros if there are none."""
    shares, count = np.zeros(n_categories), 0
    for item in items:
        if item < len(set_of):
            start, stop = indptr[set_of[item]], indptr[set_of[item] + 1]
            for k in range(start, stop):
                shares[members[k]] += 1 / (stop - start)
            count += 1
    for c in range(n_categories):
        shares[c] /= max(count, 1)
    return shares


@kernel
def _choose(
    merit: Floats,
    set_of: Ints,
    indptr: Ints,
    members: Ints,
    target: Floats,
    weight: float,
    pinned: Bools,
    chosen: Ints,
) -> None:
    n, m = len(chosen), len(merit)
    held, gain, free = np.zeros(len(target)), np.empty(m), np.ones(m, np.bool_)
    for step in range(min(n, m)):
        per_slot = (1 - _SMOOTHING) / (step + 1)
        for i in range(m):
            # The enlarged lists' divergences differ only in the categories of the added item.
            start, stop = indptr[set_of[i]], indptr[set_of[i] + 1]
            closer = 0.0
            for k in range(start, stop):
                c = members[k]
                if target[c] > 0:
                    share = per_slot * held[c] + _SMOOTHING * target[c]
                    closer += target[c] * np.log1p(per_slot / (stop - start) / share)
            gain[i] = merit[i] + weight * closer
        best = chosen[step] = take_best(gain, free, pinned, n - step)
        start, stop = indptr[set_of[best]], indptr[set_of[best] + 1]
        for k in range(start, stop):
            held[members[k]] += 1 / (stop - start)
