"""Propensity, ADRF and MTEF lists at KuaiRec's size, against the bare similarity products.

The inputs are random, with the sizes and settings of the paper's KuaiRec run.
"""

import time

import numpy as np

from upliftrec import stages
from upliftrec._native.threads import thread_count

SAMPLES, USERS, ITEMS, CANDIDATES, DIMENSIONS, GROUPS, BINS = 7167, 1410, 10_728, 1000, 256, 5, 5


def fastest(*works, rounds=7):
    """Each one's best time. They take turns, so that a busy spell hurts all alike."""
    times = np.empty((rounds, len(works)))
    for turn, k in np.ndindex(times.shape):
        start = time.perf_counter()
        works[k]()
        times[turn, k] = time.perf_counter() - start
    return times.min(0)


def main():
    rng = np.random.default_rng(0)
    samples, users = (rng.standard_normal((n, DIMENSIONS), np.float32) for n in (SAMPLES, USERS))
    treatment, outcome = rng.dirichlet(np.ones(GROUPS), SAMPLES), rng.random((SAMPLES, GROUPS))
    items = np.stack([rng.choice(ITEMS, CANDIDATES, replace=False) for _ in users])
    group = rng.integers(GROUPS, size=ITEMS)
    candidates = stages.make_candidates(items, rng.random(items.shape), group)
    # With a copy this is a general product, like ours. Its output is allocated beforehand.
    others, table = samples.copy(), np.empty((SAMPLES, SAMPLES), np.float32)

    def products():
        np.matmul(samples, others.T, out=table)
        np.matmul(users, samples.T, out=table[:USERS])

    def ours(neighbors):
        propensity = stages.propensity(samples, treatment, bins=BINS, neighbors=1000)
        curves = stages.adrf(
            users, samples, treatment, outcome, propensity, bins=BINS, neighbors=neighbors, debias=4
        )
        shares = stages.list_shares(candidates, 10)
        effects = stages.marginal_effects(curves, shares, null_effect=0.35)
        return stages.mtef_lists(candidates, effects, weight=0.1, n=10)

    times = fastest(products, lambda: ours(SAMPLES), lambda: ours(1000))
    print(f"| Work (threads: {thread_count()}) | Seconds | Times the products |")
    print("|---|---|---|")
    names = "The bare products", "All stages, K_s = all (as published)", "All stages, K_s = 1,000"
    for name, seconds in zip(names, times, strict=True):
        print(f"| {name} | {seconds:.3f} | {seconds / times[0]:.2f} |")


if __name__ == "__main__":
    main()
