"""The diversity policies against their formulas."""

from itertools import combinations

import numpy as np
import pytest
from policy_cases import greedy, random_user, random_vectors, select

from upliftrec.ranking.policies import dpp, pmf
from upliftrec.ranking.policies.calibration import Calibration
from upliftrec.ranking.policies.mmr import MMR
from upliftrec.ranking.policies.ridge import times_covariance


@pytest.fixture(params=range(6))
def case(request):
    """Item vectors, a user, and that user's candidates' vectors and cosines."""
    rng = np.random.default_rng(request.param)
    vectors, user = random_vectors(rng), random_user(rng, seen=8 if request.param % 2 else 40)
    own = vectors[user["item"]]
    unit = own / np.linalg.norm(own, axis=1, keepdims=True)
    return vectors, user, own, unit @ unit.T


@pytest.mark.parametrize(
    "policy", [MMR(relevance=1), pmf.PMF(coverage=0, diversity=0), Calibration(calibration=0)]
)
def test_without_the_second_term_the_rankers_order_stands(policy, case):
    vectors, user, *_ = case
    tied = user | {"score": user["score"].round(1)}
    assert select(policy, vectors, [user, tied], 10) == [list(range(10))] * 2


def test_mmr_follows_its_formula(case):
    vectors, user, _, cosine = case

    def gain(chosen):
        *before, i = chosen
        return 0.4 * user["score"][i] - 0.6 * max(cosine[i, before], default=0)

    assert select(MMR(relevance=0.4, rescale=False), vectors, [user], 8) == [greedy(gain, 25, 8)]


def test_mmr_penalises_the_greatest_similarity_not_the_sum():
    # After the twins, item 2 gains 0.5 x (0.7 - 0.6) and item 3 gains 0. A sum would prefer 3.
    vectors = np.array([[1, 0], [1, 0], [0.6, 0.8], [0, 1]])
    user = {"score": [9, 8, 0.7, 0]}
    assert select(MMR(relevance=0.5, rescale=False), vectors, [user], 3) == [[0, 1, 2]]


def test_dpp_is_greedy_determinant_maximisation(case):
    vectors, user, own, cosine = case
    theta = 0.6
    quality = np.exp(theta / (2 * (1 - theta)) * user["score"])
    kernel = quality[:, None] * (1 + cosine) / 2 * quality
    expected = greedy(lambda s: np.linalg.det(kernel[np.ix_(s, s)]), 25, 8)
    assert select(dpp.DPP(relevance=theta, rescale=False), vectors, [user], 8) == [expected]

    unit = np.float32(own / np.linalg.norm(own, axis=1, keepdims=True))
    product = dpp.choose(unit, quality**2, np.zeros(25, bool), np.empty(8, int))
    assert product == pytest.approx(np.linalg.det(kernel[np.ix_(expected, expected)]), rel=1e-4)


def test_dpp_fills_by_score_once_the_list_spans_everything():
    vectors = np.array([[1, 0], [2, 0], [3, 0], [0, 1], [0, 2]])
    assert select(dpp.DPP(), vectors, [{"score": [5, 4, 3, 2, 1]}], 4) == [[0, 3, 1, 2]]


def test_pmf_gains_are_differences_of_its_objective(case):
    vectors, user, own, _ = case
    history = vectors[user["clicked"]]
    covariance = np.linalg.inv(np.eye(12) + history.T @ history)

    def objective(s):
        entropy = np.linalg.slogdet(np.eye(len(s)) + own[s] @ covariance @ own[s].T)[1] / 2
        distance = sum(np.linalg.norm(own[i] - own[j]) for i, j in combinations(s, 2))
        return user["score"][s].sum() + 0.8 * entropy + 0.1 * distance

    expected = greedy(objective, 25, 6)
    policy = pmf.PMF(coverage=0.8, diversity=0.1, rescale=False)
    assert select(policy, vectors, [user], 6) == [expected]
    for n in range(1, 7):
        spread, free = times_covariance(own, history), np.zeros(25, bool)
        gains = pmf.choose(user["score"], own, spread, 0.8, 0.1, free, np.empty(n, int))
        assert gains == pytest.approx(objective(expected[:n]))


def test_history_moves_pmf_but_not_mmr():
    vectors = np.array([[1, 0], [0, 1], [3, 0], [0, 3]])
    users = [{"score": [1, 1], "clicked": [2]}, {"score": [1, 1], "clicked": [3]}]
    assert select(pmf.PMF(), vectors, users, 1) == [[1], [0]]
    assert select(MMR(), vectors, users, 1) == [[0], [0]]


def test_calibration_matches_a_70_30_history():
    categories = [[0]] * 20 + [[1]] * 20
    user = {"score": -np.arange(40), "clicked": [*range(7), 20, 21, 22]}
    [chosen] = select(Calibration(calibration=1), np.ones((40, 2)), [user], 10, categories)
    assert sorted(chosen) == [*range(7), 20, 21, 22]


def test_calibration_follows_its_formula_with_several_categories(case):
    vectors, user, *_ = case
    rng = np.random.default_rng(0)
    categories = [rng.choice(6, rng.integers(1, 4), replace=False).tolist() for _ in vectors]
    part = np.array([[(c in own) / len(own) for c in range(6)] for own in categories])
    p = part[user["clicked"]].mean(0)

    def objective(s):
        q = 0.99 * part[user["item"][s]].mean(0) + 0.01 * p
        return 0.1 * user["score"][s].sum() - 0.9 * p[p > 0] @ np.log(p[p > 0] / q[p > 0])

    policy = Calibration(calibration=0.9, rescale=False)
    assert select(policy, vectors, [user], 8, categories) == [greedy(objective, 25, 8)]
