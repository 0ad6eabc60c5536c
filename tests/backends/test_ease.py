from dataclasses import replace

import numpy as np
import pytest
from small_logs import tribes

from upliftrec.backends.ease import EASE
from upliftrec.backends.factors import click_matrix
from upliftrec.backends.random import Random

DATA = tribes(n_items=300, n_rows=120)
USERS = np.arange(60)
CLICKS = click_matrix(DATA.log.clicked(), 300).toarray().astype(float)


def ridge_weights(clicks, penalty):
    """Each item regressed on all the others, one item at a time."""
    weights = np.zeros((clicks.shape[1],) * 2)
    for item in range(len(weights)):
        others = np.arange(len(weights)) != item
        x = clicks[:, others]
        dual = np.linalg.solve(x @ x.T + penalty * np.eye(len(x)), clicks[:, item])
        weights[others, item] = x.T @ dual
    return weights


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    scores = EASE(regularization=5).fit(DATA).score(USERS)
    np.testing.assert_allclose(scores, CLICKS @ ridge_weights(CLICKS, 5), atol=1e-4)


def test_ease_weights_only_the_most_clicked_items():
    head = np.argsort(-CLICKS.sum(0), kind="stable")[:50]
    expected = np.zeros_like(CLICKS)
    expected[:, head] = CLICKS[:, head] @ ridge_weights(CLICKS[:, head], 5)
    scorer = EASE(regularization=5, max_items=50).fit(DATA)
    np.testing.assert_allclose(scorer.score(USERS), expected, atol=1e-4)
    assert len(scorer.weights) == 50 * 50


def test_ease_keeps_each_items_largest_weights():
    scorer = EASE(regularization=5, neighbors=7).fit(DATA)
    largest = np.sort(np.abs(ridge_weights(CLICKS, 5)))[CLICKS.any(0), -7:]
    np.testing.assert_allclose(np.sort(np.abs(scorer.weights.reshape(-1, 7))), largest, atol=1e-5)


def test_ease_ranks_by_popularity_for_an_unknown_user():
    scores = EASE().fit(DATA).score(np.array([-1]))[0]
    by_clicks = np.argsort(-CLICKS.sum(0), kind="stable")
    assert np.argsort(-scores, kind="stable").tolist() == by_clicks.tolist()


def test_ease_fits_a_log_without_clicks():
    empty = replace(DATA, log=DATA.log.filter(DATA.log.outcome == 0))
    assert not EASE().fit(empty).score(USERS).any()


def test_weights_that_point_past_the_catalogue_fail_the_check():
    scorer = EASE().fit(DATA)
    scorer.targets.values[0] = 300
    with pytest.raises(ValueError, match="weighted items"):
        scorer.check()


def test_random_scores_are_uniform_and_differ_between_users_and_seeds():
    scores, other = (Random().fit(replace(DATA, seed=seed)).score(USERS) for seed in (0, 1))
    counts, _ = np.histogram(scores, 10, (0, 1))
    np.testing.assert_allclose(counts, scores.size / 10, rtol=0.1)
    assert abs(np.corrcoef(scores[:-1].ravel(), scores[1:].ravel())[0, 1]) < 0.03
    assert abs(np.corrcoef(scores.ravel(), other.ravel())[0, 1]) < 0.03
