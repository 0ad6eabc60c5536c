"""Turn impressions into the rows that the response model learns from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.seeds import uniform
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.preferences.users import Rows
from upliftrec.dose.slates import find_slates

_HELD_OUT = 0.1
_DAY = 86_400
_NONE_HELD, _NO_OFFSET = np.zeros(0, bool), np.zeros(0, np.float32)


@dataclass(frozen=True)
class RowWeights:
    """How this log's rows are weighted and graded."""

    half_life: float | None
    """In days."""
    latest: float
    """The log's last time, in seconds."""
    rating_centre: float
    rating_width: float
    """A rating counts as a fraction of a click: a logistic step with this centre and width."""
    seed: int

    @classmethod
    def of(cls, sample: Impressions, half_life: float | None, latest: float, seed: int) -> Self:
        centre, width = 0.0, 1.0
        if sample.rating is not None:
            # Halfway to the best rating that falls short, so that the step keeps the click rate.
            short = sample.rating[sample.rating < 0]
            centre = float(short.max()) / 2 if len(short) else 0.0
            width = max(float(sample.rating.std()) / 2, 1e-6)
        return cls(half_life, latest, centre, width, seed % 2**63)

    def rows(
        self, log: Impressions, groups: Membership, facets: Ints | None, model: ClickModel,
        segment: Ints | None = None,
    ) -> Rows:  # fmt: skip
        """For users' whole logs. `segment` holds each user's, where it is known."""
        slates = find_slates(log, groups, model.slates)
        segment = np.zeros(log.n_users, np.int32) if segment is None else segment
        past = model.recall(log, slates, None, None)
        multiplier, weight = model.tables.multiply(log, slates, segment, past)
        multiplier *= model.on_the_page(log, slates, facets)
        held_out = _held_out(log.indptr, log.item, self.seed)
        return self.graded(log, log.item, multiplier, weight)._replace(held_out=held_out)

    def graded(
        self, log: Impressions, item: Ints, multiplier: Floats, weight: Floats,
        offset: Floats = _NO_OFFSET,
    ) -> Rows:  # fmt: skip
        """Rows of which none is held out. `weight` is changed in place."""
        outcome = log.outcome
        if log.rating is not None:
            step = np.tanh((log.rating - self.rating_centre) / (2 * self.rating_width))
            outcome = ((1 + step) / 2).astype(np.float32)
        if self.half_life is not None and log.time is not None:
            _fade(log.indptr, log.time, _DAY * self.half_life, weight)
        return Rows(log.indptr, item, outcome, multiplier, weight, _NONE_HELD, offset)


def exposure(log: Impressions, groups: Membership) -> Floats:
    """Each group's share of what each user was served."""
    sets = groups.sets
    return _exposure(
        log.indptr, log.item, groups.set_of, sets.indptr, sets.values, groups.n_categories
    )


@kernel
def _exposure(
    indptr: Ints, item: Ints, set_of: Ints, set_ptr: Ints, members: Ints, n: int
) -> Floats:
    share = np.zeros((len(indptr) - 1, n), np.float32)
    for user in range(len(share)):
        for row in range(indptr[user], indptr[user + 1]):
            low, high = set_ptr[set_of[item[row]]], set_ptr[set_of[item[row]] + 1]
            for j in range(low, high):
                share[user, members[j]] += 1 / ((high - low) * (indptr[user + 1] - indptr[user]))
    return share


@kernel
def _fade(indptr: Ints, time: Floats, half_life: float, weight: Floats) -> None:
    """Weigh each user's rows by age, and scale them to add up to their effective number."""
    for user in range(len(indptr) - 1):
        last, total, squares = -np.inf, 1e-30, 1e-30
        for row in range(indptr[user], indptr[user + 1]):
            last = max(last, time[row])
        for row in range(indptr[user], indptr[user + 1]):
            weight[row] *= 2 ** max((time[row] - last) / half_life, -40)
            total, squares = total + weight[row], squares + weight[row] ** 2
        for row in range(indptr[user], indptr[user + 1]):
            weight[row] *= total / squares


@kernel
def _held_out(indptr: Ints, item: Ints, seed: int) -> Bools:
    """Hold out whole pairs of user and item, the same ones however users are cut into blocks."""
    held = np.empty(len(item), np.bool_)
    for user in range(len(indptr) - 1):
        key = seed
        for row in range(indptr[user], indptr[user + 1]):
            key += item[row]
        for row in range(indptr[user], indptr[user + 1]):
            held[row] = uniform(key, np.int64(item[row])) < _HELD_OUT
    return held
