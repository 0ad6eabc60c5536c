from dataclasses import dataclass

import numpy as np
import pytest
from small_logs import ragged

from upliftrec._native.threads import limit_threads
from upliftrec.backends.factors import Factors
from upliftrec.backends.top import top_items
from upliftrec.errors import InputError


@dataclass
class Table:
    scores: np.ndarray

    def score(self, users):
        return self.scores[users]


@pytest.mark.parametrize("n", [1, 7, 3000])
@pytest.mark.parametrize("dense", [False, True])
def test_it_equals_a_full_sort_with_ties_to_the_lower_code(n, dense):
    rng = np.random.default_rng(n)
    user, item = (rng.integers(-3, 4, (rows, 3)).astype(np.float32) for rows in (300, 2100))
    scores = user @ item.T
    available = rng.random(2200) < 0.9
    exclude = ragged([np.unique(rng.integers(2100, size=50)) for _ in user])
    scorer = Table(scores) if dense else Factors(user, item)
    top = top_items(scorer, np.arange(300), n, exclude, available)
    for u in range(0, 300, 13):
        order = np.argsort(-scores[u], kind="stable")
        best = order[available[order] & ~np.isin(order, exclude[u])][:n]
        rows = slice(top.indptr[u], top.indptr[u + 1])
        assert top.item[rows].tolist() == best.tolist()
        assert top.score[rows].tolist() == scores[u, best].tolist()


def test_scores_are_the_same_to_the_last_bit_in_any_batch():
    rng = np.random.default_rng(0)
    scorer = Factors(*rng.standard_normal((2, 600, 48), np.float32), logistic=True)
    available = np.ones(600, bool)
    with limit_threads(2):
        together = top_items(scorer, np.arange(600), 10, None, available)
    alone = top_items(scorer, np.array([599]), 10, None, available)
    assert alone.item.tolist() == together.item[-10:].tolist()
    assert alone.score.tolist() == together.score[-10:].tolist()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_broken_score_is_named(bad):
    with pytest.raises(InputError, match="user row 0 and item row 1"):
        top_items(Table(np.array([[0.9, bad, 0.5]])), np.array([0]), 2, None, np.ones(3, bool))
