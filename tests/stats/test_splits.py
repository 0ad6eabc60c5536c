import numpy as np

from upliftrec.stats import splits


def test_each_user_keeps_their_earliest_rows_and_at_least_one():
    rng = np.random.default_rng(0)
    user = rng.permutation(np.repeat([0, 1, 2, 4], [1, 2, 10, 14]))
    time = rng.random(len(user))
    held = splits.per_user(user, 0.2, time)
    assert np.bincount(user[held]).tolist() == [0, 1, 2, 0, 2]
    assert all(time[held & (user == u)].min() > time[~held & (user == u)].max() for u in (1, 2, 4))


def test_a_split_by_time_keeps_each_moment_on_one_side():
    time = np.repeat(np.arange(10), 7)
    assert set(time[splits.by_time(time, 0.22)]) == {8, 9}


def test_a_random_split_follows_its_seed():
    first = splits.at_random(100, 0.3, seed=1)
    assert first.sum() == 30
    assert (first == splits.at_random(100, 0.3, seed=1)).all()
    assert (first != splits.at_random(100, 0.3, seed=2)).any()
