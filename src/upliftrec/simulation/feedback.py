"""Rounds of recommend, click and refit."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from upliftrec.errors import InputError
from upliftrec.progress import track
from upliftrec.simulation.world import World, summary

Recommender = Callable[[pl.DataFrame, World], Any]
"""Fits on the log so far and `world.items`, and returns lists from `world.catalog`."""


def feedback_loop(
    world: World, recommenders: Mapping[str, Recommender], rounds: int = 10
) -> pl.DataFrame:
    """Let each recommender serve every user once a round, and learn from its own clicks.

    All start from the world's log. There is a row per `recommender` and `round`: true `clicks`
    and `hidden_clicks` per user, and the fraction of hidden interests shown (`hidden_found`).
    """
    if rounds < 1 or not recommenders:
        raise InputError("A feedback loop needs at least one round and one recommender.")
    logs, worlds = dict.fromkeys(recommenders, world.log), dict.fromkeys(recommenders, world)
    turns = [(name, turn) for name in recommenders for turn in range(rounds)]
    results = []
    for name, turn in track(turns, "Feedback loop", len(turns)):
        today = worlds[name]
        lists = recommenders[name](logs[name], today)
        labels = pl.lit(name).alias("recommender"), pl.lit(turn + 1).alias("round")
        results.append(today.score(lists).select(*labels, *summary(world.settings.users)))
        rows, worlds[name] = today.visit(lists, log=logs[name])
        logs[name] = pl.concat([logs[name], rows], how="diagonal_relaxed")
    return pl.concat(results)
