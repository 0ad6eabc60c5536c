"""The fast estimator against plain loops written from the paper's equations."""

import math
from fractions import Fraction

import numpy as np
import pytest

from upliftrec import InputError, stages
from upliftrec.paper import neighbors
from upliftrec.paper.adrf import Pool


def nearest(vector, pool, k):
    cosine = [vector @ other / np.linalg.norm(other) for other in pool]
    return sorted(range(len(pool)), key=lambda j: -cosine[j])[:k]


def plain_loops(users, samples, counts, outcome, bins, k_p, k_s, debias, floor):
    dis = [
        [math.ceil(Fraction(int(x) * bins, int(row.sum())) - Fraction(1, 2)) for x in row]
        for row in counts
    ]
    groups = range(counts.shape[1])
    propensity = np.zeros(counts.shape)
    for i, sample in enumerate(samples):
        near = nearest(sample, samples, k_p)
        for c in groups:
            propensity[i, c] = max(sum(dis[j][c] == dis[i][c] for j in near) / len(near), floor)
    curves = np.full((len(users), len(groups), bins + 1), np.nan)
    curves[:, :, 0] = 0
    for u, user in enumerate(users):
        near = nearest(user, samples, k_s)
        for c in groups:
            for t in range(1, bins + 1):
                if inside := [j for j in near if dis[j][c] == t]:
                    weights = propensity[inside, c] ** -debias
                    curves[u, c, t] = weights @ outcome[inside, c] / weights.sum()
    return propensity, curves


@pytest.mark.parametrize(
    ("bins", "k_p", "k_s", "debias"),
    [(6, 20, 10, 0.5), (5, 1, 1, 0), (8, 999, 999, 8), (1, 7, 69, 2)],
)
def test_it_equals_plain_loops(bins, k_p, k_s, debias, monkeypatch):
    monkeypatch.setattr(neighbors, "_BLOCK_CELLS", 1)
    rng = np.random.default_rng(bins)
    users, samples = rng.normal(size=(40, 5)), rng.normal(size=(70, 5))
    counts = rng.multinomial(12, [0.6, 0.3, 0.1], 70)
    outcome = rng.integers(0, 3, counts.shape) / 2
    wanted = plain_loops(users, samples, counts, outcome, bins, k_p, k_s, debias, 0.1)

    propensity = stages.propensity(samples, counts / 12, bins=bins, neighbors=k_p, floor=0.1)
    curves = stages.adrf(
        users, samples, counts / 12, outcome, propensity, bins=bins, neighbors=k_s, debias=debias
    )
    np.testing.assert_allclose(propensity, wanted[0])
    np.testing.assert_allclose(np.where(curves.supported, curves.ctr, np.nan), wanted[1], atol=1e-6)


@pytest.mark.parametrize("k", [1, 40, 700, 3000])
@pytest.mark.parametrize("distinct", [3, 4000])
def test_neighbours_equal_a_stable_sort_even_when_a_thin_sample_misleads(k, distinct):
    rng = np.random.default_rng(k)
    pool = (rng.integers(-distinct, distinct, (3000, 4)) / distinct).astype(np.float32)
    pool[::16, 0] = 1
    found = []
    neighbors.visit_neighbors(np.eye(4), pool, k, lambda _, nearest: found.append(nearest), "")
    np.testing.assert_array_equal(found[0], np.sort(np.argsort(-pool.T, kind="stable")[:, :k]))


def test_among_equal_histories_a_sample_counts_itself_and_then_the_first():
    treatment = np.array([[1.0], [0], [0], [1]])
    propensity = stages.propensity(np.ones((4, 1)), treatment, bins=1, neighbors=2)
    assert propensity.ravel().tolist() == [0.5, 0.5, 0.5, 1]


def test_several_samples_of_one_user_count_as_one_user():
    ones = np.ones((6, 1))
    pool = Pool.of(ones, ones, ones, ones, bins=1, debias=0, user=[0, 1, 0, 1, 0, 1])
    assert pool.overall().size[0, 0, 1] == pytest.approx(2)


def test_intervals_cover_the_mean_of_noisy_samples():
    rng = np.random.default_rng(0)
    outcome, ones = rng.binomial(10, 0.3, (12, 2000)) / 10, np.ones((12, 2000))
    propensity = rng.uniform(0.2, 1, outcome.shape)
    curves = Pool.of(ones[:, :1], ones, outcome, propensity, bins=1, debias=1).overall()
    covered = np.abs(curves.ctr - 0.3) <= curves.margin(outcome.var())
    assert 0.93 < covered[0, :, 1].mean() < 0.99


def test_a_nan_embedding_is_named():
    with pytest.raises(InputError, match="Row 1 of the sample vectors"):
        stages.propensity([[1], [np.nan]], np.ones((2, 1)), bins=2, neighbors=1)
