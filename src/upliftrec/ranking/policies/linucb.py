"""LinUCB (Li, Chu, Langford and Schapire, 2010), with one model per user."""

import numpy as np
from pydantic import Field

from upliftrec._native.arrays import Bools, Ints
from upliftrec.data.lists import Candidates
from upliftrec.ranking.policies.greedy import fill_users, take_in_order
from upliftrec.ranking.policies.protocol import Knowledge
from upliftrec.ranking.policies.ridge import exposures, upper_bounds, vectors_of
from upliftrec.settings import Settings


class LinUCB(Settings):
    """Replays what a user saw, then ranks by the upper bound on the reward of each item vector.

    The ranker's scores only break ties. A user with no history keeps the ranker's list.
    """

    explore: float = Field(0.5, ge=0)
    """Weight of the uncertainty (α). 0 is ridge regression."""

    def select(self, candidates: Candidates, knowledge: Knowledge, n: int) -> Ints:
        def fill(user: int, rows: slice, pinned: Bools, chosen: Ints) -> None:
            seen, clicked = exposures(knowledge, user)
            order = np.arange(len(pinned))
            if len(seen):
                contexts = vectors_of(knowledge.item_vectors, candidates.item[rows])
                history = vectors_of(knowledge.item_vectors, seen)
                bound = upper_bounds(contexts, history, clicked, self.explore)
                order = np.argsort(-bound, kind="stable")
            take_in_order(order, pinned, chosen)

        return fill_users(fill, candidates, n)
