"""True clicks in simulated worlds whose items age or drift.

Usage: python benchmarks/freshness.py [--seeds N] [--released FOLDER]

FOLDER is the `src` of a checkout of version 0.1.0, which then gets a column of its own.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import upliftrec as ur
from upliftrec.simulation import World
from upliftrec.stats.intervals import mean_interval

WORLDS = {
    "News": ("news", {}),
    "News, 300 users": ("news", {"users": 300}),
    "Appeal drifts": ("default", {"dose": "flat", "item_drift": 0.5}),
    "New items start high": ("default", {"dose": "flat", "novelty": 1, "churn": 0.6}),
}
_RANKER = {"policy": "ranker", "log_score": True, "ranker_noise": 0.3, "hidden": 0}
RANKERS = {
    "News, which the ranker misses": ("news", _RANKER | {"stale_ranker": True}),
    "News, which the ranker knows": ("news", _RANKER),
    "Drift, which the ranker misses": ("fads", {}),
    "Drift, which the ranker knows": ("fads", {"stale_ranker": False}),
    "Neither": ("ranker", {}),
}
WINDOWS = (1, 2, 4, 8, 16, 32)
"""In the world's days."""


def popularity(world: World) -> list[float]:
    """The top ten by recent clicks or click rate, less what each user has clicked."""
    log, found = world.log.join(world.catalog, "item_id", "semi"), []
    users, clicked = pl.DataFrame({"user_id": range(world.settings.users)}), log.filter(click=1)
    clicks = pl.sum("click")
    for days in WINDOWS:
        lately = log.filter(pl.col("timestamp") > world.later(-days - 1).time)
        for score in (clicks, (clicks + 20 * lately["click"].mean()) / (pl.len() + 20)):
            top = lately.group_by("item_id").agg(score=score).top_k(60, by=["score", "item_id"])
            lists = users.join(top, how="cross").join(clicked, ["user_id", "item_id"], "anti")
            lists = lists.sort("score", "item_id", descending=True).group_by("user_id").head(10)
            found.append(world.clicks(lists).mean())
    return found


def released(world: World, source: Path) -> float:
    with TemporaryDirectory() as folder:
        for name, table in (("log", world.log), ("items", known(world)), ("today", world.catalog)):
            table.write_parquet(Path(folder, f"{name}.parquet"))
        for command in (
            "fit log.parquet --items items.parquet --out model",
            "recommend model --items today.parquet --out lists.parquet",
        ):
            subprocess.run(
                [sys.executable, "-m", "upliftrec", *command.split()],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": str(source.resolve())},
                check=True,
                capture_output=True,
            )
        return world.clicks(Path(folder, "lists.parquet")).mean()


def known(world: World) -> pl.DataFrame:
    """The items at the time of the fit. Today's are added afterwards."""
    return world.later(-1).items


def fitted(world: World) -> ur.UpliftRec:
    return ur.UpliftRec().fit(ur.Log(world.log, known(world))).with_items(world.catalog)


def change(ratios: np.ndarray) -> str:
    found = mean_interval(ratios - 1)
    return f"{found.mean:+.1%} ({found.low:+.1%} to {found.high:+.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--released", type=Path)
    given = parser.parse_args()
    rivals = ["Over recent popularity", *["Over 0.1.0"] * bool(given.released)]
    print(f"| `recommend` | Clicks | {' | '.join(rivals)} |\n" + "|---" * (2 + len(rivals)) + "|")
    for name, (preset, settings) in WORLDS.items():
        worlds = [ur.simulate(preset, seed=seed, **settings) for seed in range(given.seeds)]
        ours = np.array([x.clicks(fitted(x).recommend(at=x.time)).mean() for x in worlds])
        # Popularity gets the window and the form that do best by the truth, which favours it.
        theirs = [max(np.array([popularity(x) for x in worlds]).T, key=np.mean)]
        theirs += (
            [np.array([released(x, given.released) for x in worlds])] if given.released else []
        )
        cells = " | ".join(change(ours / clicks) for clicks in theirs)
        print(f"| {name} | {ours.mean():.3f} | {cells} |", flush=True)

    print(
        "\n| `rerank` | Over the ranker | Worst seed | Seeds with changed lists |\n"
        + "|---" * 4
        + "|"
    )
    for name, (preset, settings) in RANKERS.items():
        ratios = []
        for seed in range(given.seeds):
            world = ur.simulate(preset, seed=seed, **settings)
            lists = fitted(world).rerank(world.candidates(100), at=world.time)
            ratios.append(world.clicks(lists).sum() / world.clicks(world.candidates(10)).sum())
        found = np.array(ratios)
        print(
            f"| {name} | {change(found)} | {found.min() - 1:+.2%} | {(found != 1).sum()} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
