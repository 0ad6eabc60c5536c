"""Divide the unbiased part into validation and test halves."""

from dataclasses import dataclass

import numpy as np

from upliftrec._native.arrays import Bools, Ints
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged
from upliftrec.errors import InputError
from upliftrec.spelling import spelled
from upliftrec.stats.metrics import contains
from upliftrec.stats.splits import at_random, per_user


@dataclass(frozen=True)
class Split:
    rows: Impressions
    """The validation half's impressions, clicked or not."""
    validation: Ragged
    """Each user's validation clicks. Users with too few clicks to split have none."""
    test: Ragged

    @property
    def users(self) -> Ints:
        """The users who are evaluated."""
        return np.flatnonzero(self.test.lengths).astype(np.int32)

    def lend(self, share: float, seed: int) -> tuple[Impressions, Ragged]:
        """Validation rows to train on, `share` of both halves, and the clicks left to validate."""
        lent = self.rows.filter(at_random(len(self.rows), 2 * share, seed))
        return lent, _without(self.validation, lent.clicked())


def authors_split(dataset: str, unbiased: Impressions) -> Split:
    """Each user's later clicks are the test: by item id, or on KuaiRec in the file's order."""
    order = np.arange(len(unbiased)) if dataset == "kuairec" else unbiased.item
    user, clicked = unbiased.user, unbiased.outcome > 0
    test = _later_half(unbiased, order)
    if dataset == "yahoo":  # There halves round to even: 3 or 7 clicks give the test one more.
        rows = np.flatnonzero(clicked & ~test)
        rows = rows[np.lexsort((order[rows], user[rows]))]
        last = rows[np.diff(user[rows], append=-1) != 0]
        test[last[np.bincount(user[clicked])[user[last]] % 4 == 3]] = True
    return _split(unbiased, test, fewest=3 if dataset == "coat" else 2)


def random_split(unbiased: Impressions, log: Impressions, seed: int) -> Split:
    """A random half of each user's clicks is the test. Training clicks are in neither half."""
    user, item = unbiased.user, unbiased.item
    # A pair shown twice keeps one row, a click if it has one, so that it cannot be in both halves.
    by_outcome = np.argsort(-unbiased.outcome, kind="stable")
    _, first = np.unique((user.astype(np.int64) << 32 | item)[by_outcome], return_index=True)
    keep = np.zeros(len(unbiased), bool)
    keep[by_outcome[first]] = True
    unbiased = unbiased.filter(keep & ~contains(log.clicked(), user, item))
    order = np.random.default_rng(seed).permutation(len(unbiased))
    return _split(unbiased, _later_half(unbiased, order), fewest=2)


def union(a: Ragged, b: Ragged) -> Ragged:
    return Ragged.from_pairs(np.append(a.rows, b.rows), np.append(a.values, b.values), len(a))


def _without(a: Ragged, b: Ragged) -> Ragged:
    keep = ~contains(b, a.rows, a.values)
    return Ragged.from_pairs(a.rows[keep], a.values[keep], len(a))


def _later_half(unbiased: Impressions, order: Ints) -> Bools:
    """The later half, rounded down, of each user's clicks and of their non-clicks."""
    return per_user(2 * unbiased.user + (unbiased.outcome > 0), 0.5, time=order)


def _split(unbiased: Impressions, test: Bools, fewest: int) -> Split:
    enough = (unbiased.clicked().lengths >= fewest)[unbiased.user]
    if not enough.any():
        raise InputError(
            f"No user has {fewest} or more clicks in the unbiased part, so there is nothing to "
            f"validate and test on. Give {spelled('data')} the whole data set."
        )
    halves = (unbiased.filter(half & enough).clicked() for half in (~test, test))
    return Split(unbiased.filter(~test), *halves)
