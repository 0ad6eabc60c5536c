"""What `rerank` gains over six visits from repeats and boredom, in simulated worlds.

Usage: python benchmarks/past.py [SEEDS]
"""

import logging
import sys

import numpy as np
from scipy.stats import t

import upliftrec as ur
from upliftrec.simulation import deploy

DAILY, NO_SCORE = {"uneven": 0, "boredom_hours": 32}, {"log_score": False}
WORLDS = {
    "Repeats": ("repeats", {}),
    "Repeats, no score": ("repeats", NO_SCORE),
    "Weak repeats, no score": ("ranker", {"repeats": 0.15, **NO_SCORE}),
    "Boredom": ("boredom", DAILY),
    "Boredom, no score": ("boredom", DAILY | NO_SCORE),
    "Boredom, irregular visits": ("boredom", {}),
    "Boredom from clicks": ("ranker", {"boredom_clicks": 0.8}),
}


def gains(preset: str, settings: dict, seed: int) -> tuple[float, float]:
    """The change in true clicks against the ranker, with `recent` and without."""
    world = ur.simulate(preset, seed=seed, **settings)
    model = ur.UpliftRec().fit(ur.Log(world.log, world.items))
    with_recent, without, ranker = (
        deploy(world, serve, visits=6)["clicks"].sum()
        for serve in (
            lambda candidates, recent, today: model.rerank(
                candidates, recent=recent, at=today.time
            ),
            lambda candidates, _, today: model.rerank(candidates, at=today.time),
            None,
        )
    )
    return with_recent / ranker - 1, without / ranker - 1


def main() -> None:
    logging.disable(logging.WARNING)
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    print("| World | With `recent` | Worst seed | Without `recent` | Worst seed |")
    print("|---" * 5 + "|")
    for name, world in WORLDS.items():
        runs = np.array([gains(*world, seed) for seed in range(seeds)])
        margins = 100 * t.ppf(0.975, seeds - 1) * runs.std(0, ddof=1) / np.sqrt(seeds)
        cells = zip(runs.mean(0), margins, runs.min(0), strict=True)
        print(f"| {name} |", *(f"{a:+.1%} ± {b:.1f} | {c:+.1%} |" for a, b, c in cells), flush=True)


if __name__ == "__main__":
    main()
