"""What `rerank` gains from neighbours, facets, surfaces and long lists, in simulated worlds.

Usage: python benchmarks/pages.py [SEEDS] [FIRST_SEED]
"""

import logging
import sys
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.stats import t

import upliftrec as ur

NO_SCORE, FATIGUE = {"log_score": False}, {"dose": "fatigue"}
WORLDS = {
    "Neighbours": ("neighbours", {}),
    "Neighbours, no score": ("neighbours", NO_SCORE),
    "Neighbours, one choice": ("neighbours", {"clicking": "choice"}),
    "Weak neighbours, up to three places above": (
        "ranker",
        {"neighbours": 0.2, "neighbour_reach": 3},
    ),
    "Neighbours and fatigue": ("neighbours", FATIGUE),
    "Brands": ("brands", {}),
    "Brands, no score": ("brands", NO_SCORE),
    "No effect": ("ranker", {}),
    "No effect, no score": ("ranker", NO_SCORE),
}
Figures = Iterator[tuple[str, float]]


def fit(world, log: pl.DataFrame | None = None, **columns: str) -> ur.UpliftRec:
    return ur.UpliftRec().fit(ur.Log(world.log if log is None else log, world.items, **columns))


def gain(world, model: ur.UpliftRec, n: int = 10, top: int | None = None, **options) -> float:
    """The change in the true clicks on the `top` of lists of `n`, against the ranker's."""
    candidates = world.candidates(100)
    ours, theirs = (
        world.clicks(model.rerank(candidates, n, **x).filter(pl.col("rank") <= (top or n))).sum()
        for x in (options, {"strength": 0})
    )
    return ours / theirs - 1


def effects(seed: int) -> Figures:
    for name, (preset, settings) in WORLDS.items():
        world = ur.simulate(preset, seed=seed, **settings)
        yield name, gain(world, fit(world, facets="brand"))


def surfaces(seed: int) -> Figures:
    """The same users visit a home page with fatigue, and a search page without."""
    home, search = (ur.simulate("ranker", seed=seed, slates=32, **x) for x in (FATIGUE, {}))
    for part in (2, 4):
        at_home = pl.col("slate_id").hash(seed) % part == 0
        own = home.log.filter(at_home).with_columns(surface=pl.lit("home"))
        rest = search.log.filter(~at_home).with_columns(surface=pl.lit("search"))
        model, name = (
            fit(home, pl.concat([own, rest]), context="surface"),
            f"1 visit in {part} at home",
        )
        yield f"{name}: home", gain(home, model, context={"surface": "home"})
        yield f"{name}: home, by a model of its own", gain(home, fit(home, own))
        yield f"{name}: search", gain(search, model, context={"surface": "search"})
        yield f"{name}: search, with no `context`", gain(search, model)


def lengths(seed: int) -> Figures:
    world = ur.simulate("ranker", seed=seed, **FATIGUE)
    model = fit(world)
    yield "Fatigue, lists of 10", gain(world, model)
    yield "Fatigue, the first 10 of 30", gain(world, model, 30, 10)
    yield "Fatigue, all of 30", gain(world, model, 30)
    for rule in ("slots", "share"):
        world = ur.simulate("lengths", seed=seed, dose_by=rule)
        model = fit(world)
        for n in (4, 30):
            yield f"Mixed lengths, fatigue by {rule}, lists of {n}", gain(world, model, n)


def main() -> None:
    logging.disable(logging.WARNING)
    count, first = (int(x) for x in [*sys.argv[1:], *("5", "0")[len(sys.argv) - 1 :]])
    print("| World | Change in true clicks | Worst seed |\n|---|---:|---:|")
    for figures in (effects, lengths, surfaces):
        runs = [dict(figures(seed)) for seed in range(first, first + count)]
        for name in runs[0]:
            gains = np.array([run[name] for run in runs])
            margin = 100 * t.ppf(0.975, count - 1) * gains.std(ddof=1) / np.sqrt(count)
            print(
                f"| {name} | {gains.mean():+.1%} ± {margin:.1f} | {gains.min():+.2%} |", flush=True
            )


if __name__ == "__main__":
    main()
