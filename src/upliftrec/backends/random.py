"""Random scores: the floor that any method should clear."""

from dataclasses import dataclass

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.seeds import mix, uniform
from upliftrec.backends.protocol import NoEmbeddings
from upliftrec.data.training import Training
from upliftrec.errors import require
from upliftrec.settings import Settings


@dataclass(frozen=True)
class RandomScores(NoEmbeddings):
    """A number between 0 and 1 for each user and item, which the seed fixes."""

    n_items: int
    seed: int

    def score(self, users: Ints) -> Floats:
        scores = np.empty((len(users), self.n_items), np.float32)
        _fill(scores, users.astype(np.int64), self.seed)
        return scores

    def check(self) -> None:
        require(isinstance(self.n_items, int) and self.n_items >= 0, "item count")
        require(isinstance(self.seed, int) and 0 <= self.seed < 2**63, "seed")


class Random(Settings):
    """Ranks items at random, differently for each user."""

    def fit(self, data: Training) -> RandomScores:
        return RandomScores(int(data.log.n_items), int(data.seed) % 2**63)


@kernel
def _fill(scores: Floats, users: Ints, seed: int) -> None:
    for row, user in enumerate(users):
        state = mix(seed, user + 1)
        for item in range(scores.shape[1]):
            scores[row, item] = uniform(state, item)
