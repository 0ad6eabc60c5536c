"""The part of a strong ranker's true clicks that `rerank` keeps, in simulated worlds.

Usage: python benchmarks/no_harm.py [SEEDS] [WORLD ...]
"""

import sys

import numpy as np

import upliftrec as ur

FLAT = {"dose": "flat"}
WORLDS = {
    "clean": ("default", {**FLAT, "position_bias": 0}),
    "200 users": ("default", {**FLAT, "users": 200}),
    "position bias": ("default", {**FLAT, "position_bias": 0.7}),
    "reacting policy": ("reacting", {}),
    "drift": ("drift", {}),
    "leaving": ("leaving", {}),
    "leaving, viewed logged": ("leaving", {"log_viewed": True}),
    "scrolling": ("scrolling", {}),
    "scrolling, viewed logged": ("scrolling", {"log_viewed": True}),
    "best first, score logged": ("best_first", {"log_score": True}),
    "best first, no score": ("best_first", {}),
    "best first, no score or position": ("best_first", {"log_position": False}),
    "mood": ("mood", {}),
    "mood, jitter 0.3": ("mood", {"jitter": 0.3}),
    "fatigue": ("default", {}),
    "fatigue, jitter 0.3": ("default", {"jitter": 0.3}),
    "fatigue, reacting policy": ("reacting", {"dose": "fatigue"}),
    "fatigue, drift": ("drift", {"dose": "fatigue"}),
    "fatigue, leaving": ("leaving", {"dose": "fatigue"}),
    "fatigue, best first, score logged": ("best_first", {"dose": "fatigue", "log_score": True}),
}


def kept(preset: str, settings: dict, seed: int) -> tuple[float, list[str]]:
    """Clicks after `rerank` over clicks before, and the checks that fired."""
    settings = dict(settings)
    jitter = settings.pop("jitter", 0)
    world = ur.simulate(preset, seed=seed, **settings)
    model = ur.UpliftRec().fit(ur.Log(world.log, items=world.items))
    if jitter:
        log = world.log_through(lambda c: model.rerank(c, strength=0, jitter=jitter))
        model = ur.UpliftRec().fit(ur.Log(log, items=world.items))
    candidates = world.candidates(100)
    before = world.clicks(model.rerank(candidates, strength=0)).sum()
    checks = model.state.method.shared.curves.checks
    fired = [name for name, check in checks.items() if check.fired]
    return world.clicks(model.rerank(candidates)).sum() / before, fired


def main() -> None:
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    print("| World | Clicks kept | Worst seed | Checks fired (seeds) |\n|---|---|---|---|")
    for name in sys.argv[2:] or WORLDS:
        ratios, fired = zip(*(kept(*WORLDS[name], seed) for seed in range(seeds)), strict=True)
        checks = [check for names in fired for check in names]
        counts = ", ".join(f"{check} ({checks.count(check)})" for check in sorted(set(checks)))
        margin = 196 * np.std(ratios, ddof=1) / np.sqrt(seeds)
        print(
            f"| {name} | {np.mean(ratios):.2%} ± {margin:.2f} | {min(ratios):.2%} | {counts} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
