"""The paper's augmented data set: trails cut into a history, a treatment and an outcome."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged, offsets, owners


@dataclass(frozen=True)
class Samples:
    """What was shown after each history, and how it fared."""

    history: Ragged
    """Each sample's distinct clicked items from before the treatment."""
    treatment: Floats
    """Samples by groups: each group's share of what was served (T)."""
    outcome: Floats
    """Samples by groups: each group's click rate (Y). NaN where none of it was viewed."""
    user: Ints | None = None
    """The user behind each sample. None means that no two share one."""

    def __len__(self) -> int:
        return len(self.history)

    def take(self, rows: Ints) -> Self:
        user = None if self.user is None else self.user[rows]
        return type(self)(self.history.take(rows), self.treatment[rows], self.outcome[rows], user)


class Cuts(NamedTuple):
    """Each sample's treatment is the log's rows `start:stop`. Its history is all before them."""

    user: Ints
    start: Ints
    stop: Ints


def cut_trails(
    log: Impressions,
    history_share: float = 0.5,
    samples_per_user: int = 1,
    split_on: Literal["impressions", "clicks"] = "impressions",
    min_clicks: int = 0,
) -> Cuts:
    """Split each trail at `history_share`, and what follows into windows that do not overlap."""
    clicks = np.flatnonzero(log.outcome > 0)
    # The rows that are counted off: each user's run from `first` to `first + count`.
    first_click = np.searchsorted(clicks, log.indptr)
    first = first_click if split_on == "clicks" else log.indptr
    count = np.diff(first)
    user = np.flatnonzero((count >= 2) & (np.diff(first_click) >= min_clicks))
    first, count = first[user, None], count[user, None]
    before = np.clip((count * history_share + 1e-9).astype(np.int64), 1, count - 1)
    edges = first + before + (count - before) * np.arange(samples_per_user + 1) // samples_per_user
    used = np.diff(edges) > 0
    if split_on == "clicks":
        # A window opens just after a click, and the last one runs to the end of the trail.
        edges = clicks[edges - 1] + 1
        edges[:, -1] = log.indptr[user + 1]
    return Cuts(user[np.nonzero(used)[0]], edges[:, :-1][used], edges[:, 1:][used])


def make_samples(log: Impressions, groups: Membership, cuts: Cuts | None = None) -> Samples:
    """The samples at `cuts`, by default one per user at the middle. `groups` covers the items."""
    user, start, stop = cut_trails(log) if cuts is None else cuts
    clicks = np.flatnonzero(log.outcome > 0)
    first, last = np.searchsorted(clicks, [log.indptr[user], start])
    indptr = offsets(last - first)
    sample = owners(indptr)
    rows = clicks[np.arange(indptr[-1]) + (first - indptr[:-1])[sample]]
    history = Ragged.from_pairs(sample, log.item[rows], len(user))
    return Samples(history, *shares_and_rates(log, groups, start, stop), user)


def shares_and_rates(
    log: Impressions, groups: Membership, start: Ints, stop: Ints
) -> tuple[Floats, Floats]:
    """In each run of rows, each group's share of those served and its rate among those viewed."""
    viewed = np.ones(len(log), bool) if log.viewed is None else log.viewed
    totals = np.zeros((3, len(start), groups.n_categories))
    sets = groups.sets
    _count(
        start, stop, log.item, log.outcome, viewed, groups.set_of, sets.indptr, sets.values, totals
    )
    served, seen, clicked = totals
    rate = np.divide(clicked, seen, out=np.full(seen.shape, np.nan), where=seen > 0)
    return served / np.maximum(stop - start, 1)[:, None], rate


@kernel
def _count(
    start: Ints,
    stop: Ints,
    item: Ints,
    outcome: Floats,
    viewed: Bools,
    set_of: Ints,
    set_indptr: Ints,
    set_groups: Ints,
    totals: Floats,
) -> None:
    for run in range(len(start)):
        for row in range(start[run], stop[run]):
            first, last = set_indptr[set_of[item[row]]], set_indptr[set_of[item[row]] + 1]
            part = 1 / (last - first)
            for at in range(first, last):
                totals[0, run, set_groups[at]] += part
                if viewed[row]:
                    totals[1, run, set_groups[at]] += part
                    totals[2, run, set_groups[at]] += part * outcome[row]
