"""How often 95% intervals for the dose hold the truth, in worlds that meet the assumptions.

Usage: python benchmarks/dose_coverage.py [SEEDS]
"""

import sys

import numpy as np

import upliftrec as ur


def covered(dose: str, users: int, seed: int) -> np.ndarray:
    """The counts of intervals that hold the effect, that hold the CTR, and of each kind in all."""
    world = ur.simulate("exact", dose=dose, users=users, churn=0, seed=seed)
    model = ur.UpliftRec(taste_passes=0).fit(ur.Log(world.log, world.items))
    curves, truth = model.state.method.shared.curves, world.curves().sort("category", "share")
    true_effect = np.log(truth["dose"].to_numpy()).reshape(-1, 10)[:, 1:]
    against_first = np.eye(11)[2:] - np.eye(11)[1]
    _, low, high = curves.contrast(np.broadcast_to(against_first, (len(true_effect), 9, 11)))
    effect = ((low <= true_effect) & (true_effect <= high))[curves.supported[:, 2:]]
    # The truth is at the top of a slate, and `effects` is at the average position.
    table = model.effects().sort("category", "share")
    position = world.log["position"].to_numpy() ** -world.settings.position_bias
    true_ctr = truth["ctr"] * position.mean()
    ctr = ((table["ctr_low"] <= true_ctr) & (true_ctr <= table["ctr_high"])).filter(
        table["supported"]
    )
    return np.array([effect.sum(), ctr.sum(), len(effect), len(ctr)])


def main() -> None:
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    print("| Dose | Users | Effect against share 0.1 | `ctr` |\n|---|---|---|---|")
    for dose in ("fatigue", "hump", "binge", "flat"):
        for users in (400, 2000):
            sums = sum(covered(dose, users, seed) for seed in range(seeds))
            print(f"| {dose} | {users} | {sums[0] / sums[2]:.1%} | {sums[1] / sums[3]:.1%} |")


if __name__ == "__main__":
    main()
