"""The gain of a model that is fitted again and again, each time only on lists that it served.

Usage: python benchmarks/refits.py [SEEDS]
"""

import sys

import numpy as np

import upliftrec as ur

WORLDS = {
    "Fatigue, independent clicks": ("ranker", {"dose": "fatigue"}),
    "Fatigue, one choice, a reacting ranker": ("choice", {}),
    "A ranker that is blind to interests": ("blind", {}),
}
REFITS = 3


def gains(preset: str, settings: dict, seed: int) -> list[float]:
    """The true change in clicks against the ranker: of the first fit, then of each refit."""
    world = ur.simulate(preset, seed=seed, **settings)
    log, candidates, found = world.log, world.candidates(100), []
    while True:
        model = ur.UpliftRec().fit(ur.Log(log, world.items))
        before, after = (world.clicks(model.rerank(candidates, strength=x)).sum() for x in (0, 1))
        found.append(after / before - 1)
        if len(found) > REFITS:
            return found
        log = world.log_through(model.rerank)


def main() -> None:
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    print(
        "| World | First fit | Refit 1 | Refit 2 | Refit 3 | Least part kept |\n" + "|---" * 6 + "|"
    )
    for name, world in WORLDS.items():
        runs = np.array([gains(*world, seed) for seed in range(seeds)])
        means = " | ".join(f"{x:+.1%}" for x in runs.mean(0))
        print(f"| {name} | {means} | {(runs[:, 1:] / runs[:, :1]).min():.0%} |", flush=True)


if __name__ == "__main__":
    main()
