"""The part of a ranker's true clicks that `rerank` keeps, in simulated worlds.

Where rewards have heavy tails, it is the part of `recommend`'s true reward that is kept, against
a fit on the same clicks with constant amounts.

Usage: python benchmarks/no_harm.py [SEEDS] [WORLD ...]
"""

import logging
import sys

import numpy as np
from scipy.stats import t

import upliftrec as ur
from upliftrec.simulation import World

FLAT = {"dose": "flat"}
FATIGUE = {"dose": "fatigue"}
PARETO = {"reward": "pareto"}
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
    "ordinary ranker": ("ranker", {}),
    "trends": ("trends", {}),
    "trends, score logged": ("trends", {"log_score": True}),
    "sensed mood": ("sensed_mood", {}),
    "sensed mood, score logged": ("sensed_mood", {"log_score": True}),
    "one visit": ("one_visit", FLAT),
    "one choice": ("choice", FLAT),
    "one choice, no score": ("choice", {**FLAT, "log_score": False}),
    "one choice, clicked slates only": ("clicked_only", {}),
    "cascade": ("cascade", {}),
    "probabilities, eager users": ("eager", {}),
    "purchases": ("purchases", {}),
    "mixed lengths": ("lengths", FLAT),
    "10 users": ("few_users", FLAT),
    "anonymous visits": ("anonymous", FLAT),
    "lognormal rewards": ("heavy_tails", FLAT),
    "Pareto rewards": ("heavy_tails", FLAT | PARETO),
    "bingeing": ("default", {"dose": "binge"}),
    "bingeing, jitter 0.3": ("default", {"dose": "binge", "jitter": 0.3}),
    "hump": ("default", {"dose": "hump"}),
    "nested choice": ("nested", {}),
    "blind ranker": ("blind", {}),
    "monotony": ("monotony", {}),
    "fatigue, ordinary ranker": ("ranker", FATIGUE),
    "fatigue, trends": ("trends", FATIGUE),
    "fatigue, sensed mood": ("sensed_mood", FATIGUE),
    "fatigue, one visit": ("one_visit", {}),
    "fatigue, one choice": ("choice", {}),
    "fatigue, one choice, clicked slates only": ("clicked_only", FATIGUE),
    "fatigue, cascade": ("cascade", FATIGUE),
    "fatigue, probabilities, eager users": ("eager", FATIGUE),
    "fatigue, purchases": ("purchases", FATIGUE),
    "fatigue by slots, mixed lengths": ("lengths", {}),
    "fatigue by share, mixed lengths": ("lengths", {"dose_by": "share"}),
    "fatigue, 10 users": ("few_users", {}),
    "fatigue, anonymous visits": ("anonymous", {}),
    "fatigue, lognormal rewards": ("heavy_tails", {}),
    "fatigue, Pareto rewards": ("heavy_tails", PARETO),
}


def kept(preset: str, settings: dict, seed: int) -> tuple[float, bool | None]:
    """Clicks after `rerank` over clicks before, and whether the verdict's interval holds that."""
    settings = dict(settings)
    jitter = settings.pop("jitter", 0)
    world = ur.simulate(preset, seed=seed, **settings)
    if isinstance(world.settings.reward, str):
        constant = settings | {"reward": "lognormal", "reward_sigma": 0}
        return recommended(world) / recommended(ur.simulate(preset, seed=seed, **constant)), None
    model = ur.UpliftRec().fit(ur.Log(world.log, items=world.items))
    if jitter:
        log = world.log_through(lambda c: model.rerank(c, strength=0, jitter=jitter))
        model = ur.UpliftRec().fit(ur.Log(log, items=world.items))
    candidates = world.candidates(100)
    before = world.clicks(model.rerank(candidates, strength=0)).sum()
    ratio = world.clicks(model.rerank(candidates)).sum() / before
    gain = None if ratio == 1 else model.verdict(candidates).gain
    return ratio, gain and gain.low <= ratio - 1 <= gain.high


def recommended(world: World) -> float:
    """The true reward of the lists from a fit on rewards."""
    model = ur.UpliftRec().fit(ur.Log(world.log, items=world.items, reward="reward"))
    return world.score(model.recommend(items=world.catalog))["reward"].sum()


def main() -> None:
    logging.disable(logging.WARNING)
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    print(
        "| World | Clicks kept | Worst seed | Seeds with changed lists | Interval holds the truth |"
    )
    print("|---" * 5 + "|")
    for name in sys.argv[2:] or WORLDS:
        ratios, holds = zip(*(kept(*WORLDS[name], seed) for seed in range(seeds)), strict=True)
        margin = 100 * t.ppf(0.975, seeds - 1) * np.std(ratios, ddof=1) / np.sqrt(seeds)
        judged = [x for x in holds if x is not None]
        coverage = f"{sum(judged)} of {len(judged)}" if judged else ""
        print(
            f"| {name} | {np.mean(ratios):.2%} ± {margin:.2f} | {min(ratios):.2%} "
            f"| {sum(x != 1 for x in ratios)} | {coverage} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
