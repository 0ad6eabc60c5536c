"""How often 95% intervals of `effects` hold the truth, in worlds that meet the assumptions.

Usage: python benchmarks/dose_coverage.py [SEEDS]
"""

import sys

import numpy as np

import upliftrec as ur


def covered(dose: str, users: int, seed: int) -> np.ndarray:
    """The count of intervals that hold the true click rate, and of all at supported shares."""
    world = ur.simulate("exact", dose=dose, users=users, churn=0, seed=seed)
    model = ur.UpliftRec(taste_passes=0).fit(ur.Log(world.log, world.items))
    truth = world.curves().sort("category", "share")
    # The truth is at the top of a slate, and `effects` is at the average position.
    table = model.effects().sort("category", "share")
    position = world.log["position"].to_numpy() ** -world.settings.position_bias
    true_ctr = truth["ctr"] * position.mean()
    ctr = ((table["ctr_low"] <= true_ctr) & (true_ctr <= table["ctr_high"])).filter(
        table["supported"]
    )
    return np.array([ctr.sum(), len(ctr)])


def main() -> None:
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    print("| Dose | 400 users | 2,000 users |\n|---|---|---|")
    for dose in ("fatigue", "hump", "binge", "flat"):
        sums = (sum(covered(dose, n, seed) for seed in range(seeds)) for n in (400, 2000))
        print(f"| {dose} | {' | '.join(f'{held / count:.1%}' for held, count in sums)} |")


if __name__ == "__main__":
    main()
