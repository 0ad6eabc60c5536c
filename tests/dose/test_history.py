"""Interests and moods, from slates that are drawn here with known parameters."""

import numpy as np
import pytest
from small_logs import membership

from upliftrec.data.impressions import Impressions
from upliftrec.dose import history, mood
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.slates import SlateDefinition

SETS = [[0], [1], [2], [0, 1]]
COVARIANCE = np.array([[0.3, 0.15, -0.05], [0.15, 0.2, 0], [-0.05, 0, 0.1]])


def rows_of(item, outcome, weight, conditional=False):
    """The arrays are users by slates by rows, and item i is in the categories `SETS[i]`."""
    users, slates, length = item.shape
    log = Impressions(
        np.arange(users + 1) * slates * length, item.ravel().astype(np.int32),
        outcome.ravel().astype(np.float32), len(SETS),
        slate=np.arange(item.size, dtype=np.int32) // length,
    )  # fmt: skip
    found = SlateRows.of(log, membership(SETS, 3), SlateDefinition("slate_id", 10, 0), 3)
    weight = np.broadcast_to(weight, item.shape).ravel().astype(np.float32)
    return SlateRows(log, found.slates, 3, conditional, weight)


def random_slates(shape=(5, 8, 6)):
    rng = np.random.default_rng(0)
    return rng.integers(4, size=shape), rng.random(shape) < 0.4, rng.uniform(0.1, 0.5, shape)


def history_after(*parts, covariance=COVARIANCE):
    state = history.blank(parts[0].log.n_users, 3)
    for rows in parts:
        history.advance(rows, covariance, state)
    return state


def test_a_history_by_hand():
    item, clicks = np.array([[[0, 0, 1], [0, 3, 2]]]), np.array([[[1, 1, 0], [1, 1, 0]]])
    (state,) = history_after(rows_of(item, clicks, 0.5), covariance=np.eye(3))
    # (1 + clicks) / (1 + expected clicks), with 3.5, 1.5 and 1 rows in the categories.
    assert np.exp(state[history.INTEREST]) == pytest.approx([4.5 / 2.75, 1.5 / 1.75, 1 / 1.5])
    assert np.exp(state[history.USUAL_SHARE]) == pytest.approx([4.5 / 3, 2.5 / 3, 2 / 3])


@pytest.mark.parametrize("conditional", [False, True])
def test_interests_are_the_best_linear_predictor(conditional):
    item, clicks, weight = random_slates()
    state = history_after(rows_of(item, clicks, weight, conditional))
    if conditional:
        weight = weight * (clicks.sum(2) / weight.sum(2))[..., None]
    portion = np.array([[s.count(c) / len(s) for c in range(3)] for s in SETS])[item]
    observed, expected = (np.einsum("usr,usrc->uc", x, portion) for x in (clicks, weight))
    for own, seen, due in zip(state, observed, expected, strict=True):
        excess = COVARIANCE @ np.linalg.solve(COVARIANCE + np.diag(1 / due), seen / due - 1)
        assert own[history.INTEREST] == pytest.approx(np.log(1 + excess), abs=1e-5)


@pytest.mark.parametrize("cut", [1, 5])
def test_adding_rows_in_two_parts_equals_adding_them_at_once(cut):
    arrays = random_slates()
    early, late = (rows_of(*(x[:, at] for x in arrays)) for at in (slice(cut), slice(cut, None)))
    assert history_after(early, late) == pytest.approx(history_after(rows_of(*arrays)), abs=1e-5)


def test_a_row_s_past_is_the_history_before_its_slate():
    item, clicks, weight = random_slates((5, 3, 6))
    item %= 3
    past = history.advance(rows_of(item, clicks, weight), COVARIANCE, history.blank(5, 3), True)
    past = past.reshape(*item.shape, -1)
    assert not past[:, 0].any()
    for k in (1, 2):
        before = history_after(rows_of(item[:, :k], clicks[:, :k], weight[:, :k]))
        expected = before[np.arange(5)[:, None], : len(history.FEATURES), item[:, k]]
        assert past[:, k] == pytest.approx(expected, abs=1e-5)


def drawn(interests=0.0, moods=0.0, slate_wide=0.0, shape=(1500, 12, 10)):
    """Rows and their baseline's log-weight. The arguments are variances of unseen multipliers."""
    rng = np.random.default_rng(0)
    item, weight = rng.integers(3, size=shape), rng.uniform(0.1, 0.3, shape)

    def multiplier(variance, *size):
        return np.exp(rng.normal(-variance / 2, np.sqrt(variance), size))

    unseen = multiplier(interests, shape[0], 1, 3) * multiplier(moods, *shape[:2], 3)
    unseen *= multiplier(slate_wide, *shape[:2], 1)
    outcome = rng.poisson(weight * np.take_along_axis(unseen, item, 2))
    return rows_of(item, outcome, weight), np.log(weight).ravel()


@pytest.mark.parametrize("moods", [0, 0.3])
def test_the_covariance_of_interests_is_recovered_whatever_the_moods(moods):
    found = history.moments(drawn(0.15, moods)[0]).covariance(False)
    assert found == pytest.approx(np.expm1(0.15) * np.eye(3), abs=0.025)


def test_one_visit_each_still_gives_a_usable_covariance():
    found = history.moments(drawn(0.15, shape=(50, 1, 10))[0]).covariance(False)
    assert 0 < np.linalg.eigvalsh(found).min() <= np.linalg.eigvalsh(found).max() < 0.05


@pytest.mark.parametrize("moods", [0, 0.25])
@pytest.mark.parametrize("others", [{}, {"interests": 0.5}, {"slate_wide": 0.3}])
def test_a_mood_s_variance_is_told_from_interests_and_from_good_slates(moods, others):
    variance, error = mood.count_pairs(*drawn(moods=moods, **others)).variance()
    assert variance == pytest.approx(moods, abs=3 * error) and error < 0.04


def test_a_mood_cannot_be_measured_with_one_click_a_slate_or_one_slate_a_user():
    item = np.random.default_rng(0).integers(3, size=(200, 10, 6))
    one_click = rows_of(item, np.broadcast_to(np.eye(6)[0], item.shape), 0.2)
    assert mood.count_pairs(one_click, np.zeros(item.size)).variance() == (0, np.inf)
    assert mood.count_pairs(*drawn(moods=0.3, shape=(500, 1, 10))).variance() == (0, np.inf)
