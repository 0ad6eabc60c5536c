"""Ten rounds of recommend, click and refit, for five recommenders. Simulated.

Usage: python benchmarks/feedback_loop.py [PICTURE.png]
"""

import sys

import polars as pl
from matplotlib.figure import Figure

import upliftrec as ur
from upliftrec.simulation import feedback_loop

SEEDS = 3
RECOMMENDERS = {
    "ALS": ("mtef", {"strength": 0}),
    "mtef": ("mtef", {}),
    "adrf": ("adrf", {}),
    "dose": ("dose", {}),
    "dose, explore=1": ("dose", {"explore": 1}),
}
MEASURES = {"clicks": "True clicks per list of 10", "hidden_found": "Hidden interests found"}


def run(seed: int) -> pl.DataFrame:
    world = ur.simulate(users=1000, items=800, slates=10, seed=seed)

    def recommender(method: str, options: dict) -> object:
        def lists(log: pl.DataFrame, today: object) -> pl.DataFrame:
            items = pl.concat([world.items, today.items]).unique()
            model = ur.UpliftRec(method).fit(ur.Log(log, items))
            return model.recommend(items=today.catalog, **options)

        return lists

    return feedback_loop(world, {name: recommender(*how) for name, how in RECOMMENDERS.items()})


def main() -> None:
    rounds = pl.concat(run(seed).with_columns(seed=seed) for seed in range(SEEDS))
    means = rounds.group_by("recommender", "round", maintain_order=True).mean()
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = figure.subplots(1, 2)
    print("| Recommender | Clicks, round 1 | Round 10 | All rounds (range of seeds) "
          "| Hidden interests found, round 1 | Round 10 |\n|---|---|---|---|---|---|")  # fmt: skip
    for (name,), own in means.group_by("recommender", maintain_order=True):
        clicks, found = own["clicks"], own["hidden_found"]
        by_seed = rounds.filter(recommender=name).group_by("seed").agg(pl.mean("clicks"))
        by_seed = by_seed["clicks"]
        print(
            f"| {name} | {clicks[0]:.2f} | {clicks[-1]:.2f} | {clicks.mean():.2f} "
            f"({by_seed.min():.2f} to {by_seed.max():.2f}) | {found[0]:.0%} | {found[-1]:.0%} |"
        )
        for panel, (measure, title) in zip(panels, MEASURES.items(), strict=True):
            panel.plot(own["round"], own[measure], marker=".", label=name)
            panel.set(title=f"{title} (simulated)", xlabel="Round")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1], dpi=100)


if __name__ == "__main__":
    main()
