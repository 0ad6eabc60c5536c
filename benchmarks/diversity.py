"""Batched MMR and DPP against pyversity, per list and on one thread."""

import time
from functools import partial

import numpy as np
import pyversity

from upliftrec._native.threads import limit_threads
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged
from upliftrec.ranking.policies.protocol import Knowledge
from upliftrec.ranking.policies.registry import make_policy

ITEMS = 20_000
SHAPES = [(2000, 200, 64, 10), (500, 1000, 64, 10), (200, 1000, 256, 20)]
"""Users, candidates, dimensions and list length."""


def fastest(work):
    work()
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def one_by_one(name, embeddings, scores, n):
    for own, score in zip(embeddings, scores, strict=True):
        pyversity.diversify(own, score, n, strategy=pyversity.Strategy(name), diversity=0.3)


def main():
    print("| Policy | Candidates | Dimensions | n | UpliftRec, µs | pyversity, µs | Ratio |")
    print("|---|---|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    for users, m, dimensions, n in SHAPES:
        vectors = rng.standard_normal((ITEMS, dimensions), np.float32)
        items = np.stack([rng.choice(ITEMS, m, replace=False) for _ in range(users)])
        scores = -np.sort(-rng.random((users, m)))
        categories = Membership.single(np.zeros(ITEMS, int), 1)
        flat = items.ravel().astype(np.int32)
        batch = Candidates(np.arange(users + 1) * m, flat, scores.ravel(), categories.take(flat))
        knowledge = Knowledge(vectors, categories, Ragged.empty(users), Ragged.empty(users))
        # Only ours is charged for looking the vectors up.
        ready = vectors[items], scores.astype(np.float32)
        for name in ("mmr", "dpp"):
            with limit_threads(1):
                ours = fastest(partial(make_policy(name).select, batch, knowledge, n))
                peer = fastest(partial(one_by_one, name, *ready, n))
            times = f"{ours / users * 1e6:.0f} | {peer / users * 1e6:.0f} | {peer / ours:.1f}"
            print(f"| {name} | {m} | {dimensions} | {n} | {times} |")


if __name__ == "__main__":
    main()
