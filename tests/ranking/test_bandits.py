"""LinUCB and HCB against step-by-step replays."""

import numpy as np
import pytest
from policy_cases import random_user, random_vectors, select
from sklearn.linear_model import Ridge

from upliftrec.ranking.policies.hcb import HCB
from upliftrec.ranking.policies.linucb import LinUCB
from upliftrec.ranking.policies.ridge import upper_bounds


class Model:
    def __init__(self, explore):
        self.a, self.b, self.explore = np.eye(12), np.zeros(12), explore

    def observe(self, x, reward):
        self.a += np.outer(x, x)
        self.b += reward * x

    def bound(self, x):
        return x @ np.linalg.solve(self.a, self.b) + self.explore * np.sqrt(
            x @ np.linalg.solve(self.a, x)
        )


@pytest.fixture(params=[5, 8, 12, 40])
def case(request):
    """Histories shorter and longer than the vectors."""
    rng = np.random.default_rng(request.param)
    return random_vectors(rng), random_user(rng, seen=request.param)


def test_linucb_without_exploring_is_ridge_regression(case):
    vectors, user = case
    reward = np.isin(user["seen"], user["clicked"])
    ridge = Ridge(1, fit_intercept=False).fit(vectors[user["seen"]], reward)
    expected = np.argsort(-ridge.predict(vectors[user["item"]]))[:10].tolist()
    assert select(LinUCB(explore=0), vectors, [user], 10) == [expected]


@pytest.mark.parametrize("reward", [False, True])
def test_observing_a_context_shrinks_its_variance_whatever_the_reward(case, reward):
    vectors, user = case

    def variance(items, rewards):
        low, high = (upper_bounds(vectors[:1], vectors[items], rewards, a)[0] for a in (0, 1))
        return (high - low) ** 2

    rewards = np.isin(user["seen"], user["clicked"])
    v = variance(user["seen"], rewards)
    assert variance([*user["seen"], 0], np.append(rewards, reward)) == pytest.approx(v / (1 + v))


def test_hcb_equals_descents_after_one_update_per_level_and_observation(case):
    vectors, user = case
    policy = HCB(explore=0.7)
    levels = policy.tree(np.float32(vectors), 0)
    models = [Model(0.7) for _ in levels]
    for item in user["seen"]:
        for level, model in zip(levels, models, strict=True):
            model.observe(level.vectors[level.node[item]].astype(float), item in user["clicked"])
    expected = []
    for _ in range(12):
        rows = [i for i in range(25) if i not in expected]
        for level, model in zip(levels, models, strict=True):
            node = level.node[user["item"]]
            best = node[rows[np.argmax([model.bound(level.vectors[node[i]]) for i in rows])]]
            rows = [i for i in rows if node[i] == best]
        expected += rows
    assert select(policy, vectors, [user], 12) == [expected]
    assert select(LinUCB(explore=0.7), vectors, [user], 12) != [expected]


def test_hcb_nodes_are_the_means_of_their_members():
    vectors = random_vectors(np.random.default_rng(0), items=64)
    parents, leaves, _ = HCB().tree(vectors, 0)
    assert (len(parents.vectors), len(leaves.vectors)) == (4, 16)
    for k, vector in enumerate(leaves.vectors):
        assert vector == pytest.approx(vectors[leaves.node == k].mean(0))
    for k, vector in enumerate(parents.vectors):
        below = np.unique(leaves.node[parents.node == k])
        assert vector == pytest.approx(leaves.vectors[below].mean(0))


def test_hcb_with_one_leaf_is_linucb(case):
    vectors, user = case
    assert select(HCB(leaves=1), vectors, [user], 10) == select(LinUCB(), vectors, [user], 10)
