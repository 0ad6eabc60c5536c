import numpy as np

from upliftrec.data.categories import Categories, Combinations
from upliftrec.data.ragged import Ragged
from upliftrec.ranking.candidates import Pool, by_user, categorise_new_items


def test_a_pool_by_hand():
    # Items 0 and 1 are known, item 2 is retired, and the last entry is a new item.
    entries = np.array([[0, 0, 1], [1, 0, 1], [2, 0, 0], [-1, 0, 1]], np.int32)
    known = Categories(("old",), Ragged(np.array([0, 1]), np.zeros(1, np.int32)))
    categories = categorise_new_items(
        entries, known, lambda new: Combinations([["fresh", "old"]], np.zeros(len(new), int))
    )
    user, entry = np.array([1, 0, 1, 1, 0, 1, 1], np.int32), np.array([0, 0, 3, 2, 1, 1, 3])
    score, pinned = np.array([9.0, 1, 2, 8, 3, 4, 5]), np.array([1, 0, 1, 1, 0, 0, 0], bool)
    pool = Pool(*by_user(user, 2), entry, score, pinned, entries, categories)
    seen = Ragged(np.array([0, 0, 1]), np.zeros(1, np.int32))  # User 1 has seen item 0.
    for users in (slice(0, 2), np.array([0, 1])):
        candidates, rows = pool.prepare(users, seen)
        assert rows.tolist() == [4, 1, 6, 5]
        assert candidates.indptr.tolist() == [0, 2, 4]
        assert candidates.item.tolist() == [1, 0, -1, 1]
        assert candidates.pinned.tolist() == [False, False, True, False]
        labels = [categories.label(row) for row in candidates.categories.set_of]
        assert labels == ["old", "old", "old|fresh", "old"]
    assert pool.prepare(slice(1, 2))[1].tolist() == [0, 6, 5]
    assert pool.prepare(slice(0, 1))[0].pinned is None
