"""What each part of `dose` adds: the change in true clicks when it is taken away. Simulated.

Usage: python benchmarks/ablation.py [SEEDS]
"""

import sys
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

import upliftrec as ur
from upliftrec.dose.preferences.users import LEVEL

WORLDS = {
    "Fatigue": {"users": 3000},
    "Hump, long histories": {"dose": "hump", "slates": 40},
    "Drift and fatigue": {"preset": "drift", "dose": "fatigue"},
}


def variants(world: object) -> Iterator[tuple[str, object]]:
    """Lists by the name of the part left out, the whole model first."""

    def fit(
        log: object = world.log, features: str | None = "brand,style", **settings: float
    ) -> object:
        return ur.UpliftRec(**settings).fit(ur.Log(log, world.items, features=features))

    def lists(model: object, **options: float) -> object:
        return model.recommend(items=world.catalog, **options)

    whole = fit()
    yield "", lists(whole)
    yield "Dose curves", lists(whole, strength=0)
    method = whole.state.method
    yield "Segments of users", lists(fit(user_groups=1))
    with patch("upliftrec.dose.passes.exposure_bands", return_value=None):
        yield "Exposure as a hint", lists(fit())
    yield "`discovery`", lists(fit(discovery=0))
    yield "Taste", lists(fit(taste_passes=0))
    yield "Features", lists(fit(features=None))
    yield "Position", lists(fit(world.log.drop("position")))
    yield "(Adding a half-life of 30 days)", lists(fit(half_life=30))
    quality = method.shared.response.vectors[:, 0, 0]
    kept, quality[:] = quality.copy(), quality.mean()
    yield "Item quality", lists(whole)
    quality[:] = kept
    interest = method.people.response.interest
    interest[:, LEVEL] = interest[:, LEVEL].mean(0)
    yield "Personal interests", lists(whole)


def changes(settings: dict, seed: int) -> dict[str, np.ndarray]:
    world = ur.simulate(seed=seed, **settings)
    scores = {
        name: world.score(lists).select("clicks", "hidden_clicks").sum().to_numpy()[0]
        for name, lists in variants(world)
    }
    return {name: 100 * (score / scores[""] - 1) for name, score in scores.items() if name}


def main() -> None:
    from scipy.stats import t

    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 4
    runs = [[changes(world, seed) for seed in range(seeds)] for world in WORLDS.values()]
    print(f"| Without | {' | '.join(WORLDS)} | Hidden clicks, fatigue |\n|---|---|---|---|---|")
    for name in runs[0][0]:
        columns = [[run[name][0] for run in world] for world in runs]
        columns.append([run[name][1] for run in runs[0]])
        margin = t.ppf(0.975, seeds - 1) / np.sqrt(seeds)
        cells = (f"{np.mean(x):+.1f}% ± {margin * np.std(x, ddof=1):.1f}" for x in columns)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
