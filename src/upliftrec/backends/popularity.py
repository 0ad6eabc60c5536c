"""The most clicked items, for everyone."""

from dataclasses import dataclass

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.backends.protocol import NoEmbeddings
from upliftrec.data.training import Training
from upliftrec.errors import require
from upliftrec.settings import Settings


class Popularity(Settings):
    """An item's score is the share of users who clicked it."""

    def fit(self, data: Training) -> "ItemScores":
        clickers = np.bincount(data.log.clicked().values, minlength=data.catalog.n_items)
        return ItemScores((clickers / data.log.n_users).astype(np.float32))


@dataclass(frozen=True)
class ItemScores(NoEmbeddings):
    """One score per item, whoever the user."""

    item: Floats

    def score(self, users: Ints) -> Floats:
        return np.tile(self.item, (len(users), 1))

    def check(self) -> None:
        require(self.item.ndim == 1 and np.isfinite(self.item).all(), "item scores")
