"""Small inputs for the re-ranking policies."""

import numpy as np

from upliftrec.data.catalog import Membership
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.ranking.policies.protocol import Knowledge


def ragged(rows):
    values = [value for row in rows for value in row]
    return Ragged(offsets(np.array([len(row) for row in rows], int)), np.array(values, np.int32))


def select(policy, vectors, users, n, categories=None):
    """Each user's chosen positions. A user is a dict: score, and item, clicked, seen or pinned."""
    categories = categories or [[i % 3] for i in range(len(vectors))]
    # The last set holds one new category, for unknown items.
    new = 1 + max(map(max, categories))
    fitted = Membership(np.arange(len(vectors), dtype=np.int32), ragged(categories), new)
    items = ragged([user.get("item", range(len(user["score"]))) for user in users])
    known = (items.values >= 0) & (items.values < len(vectors))
    set_of = np.where(known, items.values, len(vectors)).astype(np.int32)
    pinned = [i in user.get("pinned", ()) for user in users for i in range(len(user["score"]))]
    candidates = Candidates(
        items.indptr,
        items.values,
        np.array([score for user in users for score in user["score"]], float),
        Membership(set_of, ragged([*categories, [new]]), new + 1),
        np.array(pinned) if any(pinned) else None,
    )
    clicked = [sorted(user.get("clicked", ())) for user in users]
    seen = [sorted({*user.get("seen", ()), *user.get("clicked", ())}) for user in users]
    knowledge = Knowledge(np.float32(vectors), fitted, ragged(clicked), ragged(seen))
    lists = policy.select(candidates, knowledge, n)
    assert lists.shape == (len(users), n)
    assert (np.diff((lists < 0).astype(int)) >= 0).all(), "padding comes last"
    return [
        (row[row >= 0] - start).tolist() for row, start in zip(lists, items.indptr, strict=False)
    ]


def random_vectors(rng, items=60, dimensions=12):
    return rng.normal(0, 0.5, (items, dimensions)).astype(np.float32).astype(float)


def random_user(rng, items=60, candidates=25, seen=8):
    seen = rng.choice(items, seen, replace=False)
    return {
        "item": rng.choice(items, candidates, replace=False),
        "score": -np.sort(-rng.random(candidates)),
        "seen": seen,
        "clicked": seen[: len(seen) // 2],
    }


def greedy(objective, m, n):
    """Brute force: n times, add the position that maximises the enlarged list's objective."""
    chosen = []
    for _ in range(n):
        rest = [i for i in range(m) if i not in chosen]
        chosen.append(max(rest, key=lambda i: objective([*chosen, i])))
    return chosen
