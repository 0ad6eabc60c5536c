"""Counts over the whole log, and the part of it that the click model is fitted to."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.seeds import mix, uniform
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.slates import SlateDefinition, find_slates
from upliftrec.dose.support import Tally, tally
from upliftrec.dose.totals import Counts

# In multiples of `sample_rows`: the rows of slates with a click, and all rows.
_INFORMATIVE, _IN_ALL = 2, 10
_FEWEST_USERS = 3000


class Census(NamedTuple):
    shown: Floats
    """Each item's rows."""
    times: list[float]
    """They include the first and the last, and are 0 in a log without times."""
    tally: Tally
    counts: Counts
    n_users: int
    n_informative: int
    n_jittered: int
    outcome: float
    squares: float

    @classmethod
    def of(cls, groups: Membership, slates: SlateDefinition, log: Impressions) -> Self:
        rows = SlateRows.of(log, groups, slates, groups.n_categories)
        runs = rows.slates
        if slates.source == "none" and log.kind != "rating":
            # No effect can be measured, but runs of rows still show what mix users are used to.
            untimed = replace(log, time=None, slate=None)
            runs = find_slates(untimed, groups, replace(slates, source="windows"))
        full = runs.length >= runs.window
        outcome = log.outcome[log.outcome > 0].astype(float)
        times = np.zeros(1) if log.time is None else log.time
        return cls(
            np.bincount(log.item, minlength=log.n_items).astype(float),
            [float(times.min()), float(times.max())] if len(times) else [],
            tally(log, runs, rows.viewed, full),
            Counts.of(rows),
            log.n_users,
            int(np.count_nonzero(rows.informative)),
            0 if log.jitter is None else int(np.count_nonzero(log.jitter)),
            outcome.sum(),
            outcome @ outcome,
        )

    @property
    def unit(self) -> float:
        """1 for clicks. Rewards divided by it have about the variance of clicks."""
        return float(self.squares / self.outcome)

    def thinning(self, sample_rows: int) -> tuple[float, int]:
        """The part of the users to keep, and the most rows of each. More would add nothing."""
        rows = self.shown.sum()
        part = min(1, _INFORMATIVE * sample_rows / self.n_informative, _IN_ALL * sample_rows / rows)
        users = min(1, max(part, _FEWEST_USERS / self.n_users))
        most = rows if users == part else max(part * rows / (users * self.n_users), 100)
        return float(users), int(most)


def thin(log: Impressions, part: float, most: int, seed: int) -> Impressions:
    """The same users are kept however the log is cut into blocks."""
    if part < 1:
        log = log.take_users(np.flatnonzero(_drawn(log.indptr, log.item, part, seed % 2**63)))
    return log if np.diff(log.indptr).max(initial=0) <= most else log.latest(most)


@kernel
def _drawn(indptr: Ints, item: Ints, part: float, seed: int) -> Bools:
    drawn = np.empty(len(indptr) - 1, np.bool_)
    for user in range(len(drawn)):
        key = np.int64(seed)
        for row in range(indptr[user], min(indptr[user] + 50, indptr[user + 1])):
            key = mix(key, np.int64(item[row]))
        drawn[user] = uniform(key, np.int64(0)) < part
    return drawn
