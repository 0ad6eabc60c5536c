"""The pairs of a user and an item that models train on."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.seeds import uniform
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged
from upliftrec.stats.metrics import contains


class Pairs(NamedTuple):
    """Users and items (int32), with 1 for a click and 0 otherwise (float32)."""

    user: Ints
    item: Ints
    label: Floats

    def take(self, rows: Ints | slice) -> "Pairs":
        return Pairs(self.user[rows], self.item[rows], self.label[rows])

    def join(self, other: "Pairs") -> "Pairs":
        return Pairs._make(map(np.concatenate, zip(self, other, strict=True)))


def observed_pairs(log: Impressions) -> Pairs:
    """Each pair that was seen or clicked, once and in order. One click makes its label 1."""
    if log.viewed is not None:
        log = log.filter(log.viewed | (log.outcome > 0))
    seen = Ragged.from_pairs(log.user, log.item, log.n_users)
    label = contains(log.clicked(), seen.rows, seen.values)
    return Pairs(seen.rows, seen.values, label.astype(np.float32))


class Clicks:
    """A log's clicks, and draws from the items that each user never clicked."""

    def __init__(self, log: Impressions, rng: np.random.Generator) -> None:
        self.rng, self.n_items = rng, log.n_items
        self.distinct = log.clicked()
        # A user who clicked everything has no negative to draw, and teaches no ranking.
        usable = np.repeat(self.distinct.lengths < log.n_items, np.diff(log.indptr))
        log = log.filter(usable & (log.outcome > 0))
        self.rows = Ragged(log.indptr, log.item)
        """Each user's clicks, repeats included."""
        self.user, self.item = log.user, log.item
        self.active = np.flatnonzero(self.rows.lengths).astype(np.int32)
        """The users who have such clicks."""

    def __len__(self) -> int:
        return len(self.item)

    def positives(self, users: Ints) -> Ints:
        """One of each user's clicks, drawn uniformly."""
        return self.item[self.rng.integers(self.rows.indptr[users], self.rows.indptr[users + 1])]

    def negatives(self, users: Ints, count: int) -> Ints:
        """Users by `count` items, drawn uniformly from those that the user never clicked."""
        drawn = np.empty((len(users), count), np.int32)
        seed = int(self.rng.integers(2**62))
        _draw(drawn, users, self.distinct.indptr, self.distinct.values, self.n_items, seed)
        return drawn

    def with_negatives(self, users: Ints, items: Ints, count: int) -> Pairs:
        """Each of these clicks, followed by `count` negatives for its user."""
        items = np.column_stack([items, self.negatives(users, count)])
        label = np.zeros(items.shape, np.float32)
        label[:, 0] = 1
        return Pairs(users.repeat(count + 1), items.ravel(), label.ravel())


def batch_size(chosen: int | None, total: int, steps: int = 16) -> int:
    """The chosen size, or one that bounds an epoch's steps.

    Each step updates whole tables, so only a bounded number of steps keeps time linear in the log.
    """
    return chosen or max(1024, -(-total // steps))


@kernel
def _draw(drawn: Ints, users: Ints, indptr: Ints, clicked: Ints, n_items: int, seed: int) -> None:
    """Draw a rank among the user's unclicked items, then count the clicks to step over."""
    count = drawn.shape[1]
    skipped = np.empty(count, np.uint32)
    for row, user in enumerate(users):
        own, ranks = clicked[indptr[user] : indptr[user + 1]], drawn[row]
        for k in range(count):
            ranks[k] = uniform(seed, row * count + k) * (n_items - len(own))
        # own[j] - j unclicked items precede own[j]. A row's binary searches advance in step and
        # without branches, which lets the processor overlap them.
        skipped[:], size = 0, len(own)
        while size:
            step = np.uint32((size + 1) >> 1)
            for k in range(count):
                j = np.uint32(skipped[k] + step - 1)
                skipped[k] += step * np.uint32(own[j] - np.int32(j) <= ranks[k])
            size >>= 1
        for k in range(count):
            ranks[k] += skipped[k]
