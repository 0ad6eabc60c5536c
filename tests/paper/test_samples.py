import numpy as np
import pytest
from small_logs import membership

from upliftrec.data.impressions import Impressions
from upliftrec.paper.samples import cut_trails, make_samples

GROUPS = membership([[0], [1], [0, 1], [2]], 3)


def log_of(items, clicks, lengths=None, **columns):
    indptr = np.cumsum([0, *(lengths or [len(items)])])
    return Impressions(
        indptr, np.array(items, np.int32), np.array(clicks, np.float32), 4, **columns
    )


def test_the_first_half_is_history_and_the_second_gives_shares_and_rates():
    samples = make_samples(log_of([3, 1, 3, 0, 0, 0, 2, 1], [1, 0, 1, 0, 1, 0, 1, 0]), GROUPS)
    assert samples.history[0].tolist() == [3]
    np.testing.assert_allclose(samples.treatment, [[2.5 / 4, 1.5 / 4, 0]])
    np.testing.assert_allclose(samples.outcome, [[1.5 / 2.5, 0.5 / 1.5, np.nan]])


def test_shares_count_what_was_served_and_rates_what_was_viewed():
    viewed = np.array([1, 1, 1, 1, 0, 0], bool)
    samples = make_samples(log_of([0, 0, 0, 0, 0, 1], [0, 0, 0, 1, 0, 0], viewed=viewed), GROUPS)
    np.testing.assert_allclose(samples.treatment, [[2 / 3, 1 / 3, 0]])
    np.testing.assert_allclose(samples.outcome, [[1, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [(1, 5, 9), (2, 10, 11)]),
        ({"samples_per_user": 2}, [(1, 5, 7), (1, 7, 9), (2, 10, 11)]),
        ({"history_share": 0.99}, [(1, 8, 9), (2, 10, 11)]),
        ({"min_clicks": 4}, [(1, 5, 9)]),
        ({"split_on": "clicks"}, [(1, 3, 9)]),
    ],
)
def test_where_trails_are_cut(settings, expected):
    log = log_of([0] * 11, [1, 1, 1, 0, 0, 1, 0, 1, 0, 0, 0], lengths=[1, 8, 2, 0])
    assert list(zip(*cut_trails(log, **settings), strict=True)) == expected


def test_a_later_sample_has_the_earlier_window_in_its_history():
    log = log_of([0, 1, 2, 3], [1, 0, 1, 1])
    history = make_samples(log, GROUPS, cut_trails(log, samples_per_user=2)).history
    assert [history[0].tolist(), history[1].tolist()] == [[0], [0, 2]]
