import numpy as np
import pytest

from upliftrec._native.sort import SHORT_RUN, best_first, sort_rows, workspace

SIZES = [0, 1, 2, 11, 12, 13, 25, 200, 1000]
SCORES = {
    "spread": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.normal(size=n).round(1),
    "equal": lambda rng, n: np.ones(n),
    "falling": lambda rng, n: -np.arange(n, dtype=float),
    "skewed": lambda rng, n: np.exp(30 * rng.normal(size=n)),
    "tiny": lambda rng, n: rng.integers(-3, 4, n) * 5e-324,
    "extreme": lambda rng, n: rng.choice([-np.inf, -1.7e308, -0.0, 0.0, 1.7e308, np.inf], n),
}


@pytest.mark.parametrize("n_keys", [1, 3])
@pytest.mark.parametrize("size", SIZES)
def test_sort_rows_equals_lexsort_and_keeps_to_its_range(size, n_keys):
    rng = np.random.default_rng(size)
    keys = rng.choice([-(2**63), -1, 0, 5, 2**63 - 1], (n_keys, size + 7))
    order, inside = rng.permutation(size + 7), slice(3, 3 + size)
    expected = order.copy()
    expected[inside] = order[inside][np.lexsort(keys[::-1, order[inside]])]
    sort_rows(keys, order, np.empty_like(order), 3, 3 + size, SHORT_RUN)
    assert order.tolist() == expected.tolist()


@pytest.mark.parametrize("kind", SCORES)
def test_best_first_equals_lexsort(kind):
    rng, work = np.random.default_rng(0), workspace(max(SIZES))
    for size in SIZES:
        score, tie = SCORES[kind](rng, size), rng.integers(-4, 4, size)
        assert best_first(score, tie, work).tolist() == np.lexsort((tie, -score)).tolist()
        by_place = np.argsort(-score, kind="stable")
        assert best_first(score, tie[:0], work).tolist() == by_place.tolist()


def test_a_nan_leaves_the_other_scores_in_order():
    order = best_first(np.array([1, np.nan, 3, 2]), np.zeros(0, np.int64), workspace(4)).tolist()
    order.remove(1)
    assert order == [2, 3, 0]
