import numpy as np
import pytest

from upliftrec.data.ragged import offsets
from upliftrec.ranking.arrange import DROPPED, PINNED, arrange

SCORES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "best first": lambda rng, n: -np.arange(n, dtype=float),
    "ties": lambda rng, n: rng.integers(-2, 3, n) * rng.choice([1.0, -1.0], n),
    "all equal": lambda rng, n: np.ones(n),
    "skewed": lambda rng, n: np.exp(9 * rng.normal(size=n)) * rng.choice([1, -1], n),
    "extreme": lambda rng, n: rng.choice([1.7e308, -3e38, 5e-324, 0], n),
    "tiny": lambda rng, n: rng.integers(0, 9, n) * 5e-324,
}


@pytest.mark.parametrize("kind", SCORES)
def test_equals_a_plain_loop(kind):
    rng = np.random.default_rng(0)
    indptr = offsets(np.array([0, 1, 2, 7, 0, 40, 300, 900, 3]))
    entries = np.column_stack(
        [rng.permutation(400), np.arange(400) % 7, rng.random(400) < 0.9]
    ).astype(np.int32)
    entry = rng.integers(0, 400, indptr[-1]).astype(np.int32)
    key, score = (entry.astype(np.int64) - 200) << 50, SCORES[kind](rng, len(entry))
    marks = rng.choice(np.array([0, 0, 0, PINNED, DROPPED], np.int8), len(entry))
    bounds, source, item, kept, set_of, pinned, broken = arrange(
        indptr, key, entry, score, marks, entries
    )
    assert broken == -1
    assert np.array_equal(kept, score[source])
    assert np.array_equal(np.column_stack([item, set_of]), entries[entry[source], :2])
    for user in range(len(indptr) - 1):
        rows = [
            r
            for r in range(*indptr[user : user + 2])
            if marks[r] != DROPPED and entries[entry[r], 2]
        ]
        best = {}
        for row in sorted(rows, key=lambda row: (-score[row], key[row])):
            best.setdefault(key[row], score[row])
        pins = {key[row] for row in rows if marks[row] == PINNED}
        own = slice(*bounds[user : user + 2])
        assert list(zip(key[source[own]], kept[own], strict=True)) == list(best.items())
        assert pinned[own].tolist() == [x in pins for x in best]
