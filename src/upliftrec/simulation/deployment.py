"""One fitted re-ranker over several visits, each of which users remember."""

from collections.abc import Callable
from typing import Any

import polars as pl

from upliftrec.errors import InputError
from upliftrec.progress import track
from upliftrec.simulation.world import World, summary

Reranker = Callable[[pl.DataFrame, pl.DataFrame | None, World], Any]
"""Makes lists from today's candidates, the rows logged since the fit, if any, and today's world."""


def deploy(
    world: World, rerank: Reranker | None = None, visits: int = 6, candidates: int = 100
) -> pl.DataFrame:
    """Serve every user on each of several visits. With no `rerank`, the ranker's top list serves.

    There is a row per `visit`, with the columns of `feedback_loop`. `world` stays as it was.
    """
    if visits < 1:
        raise InputError(f"visits is {visits}: ask for at least one.")
    s, results = world.settings, []
    log, recent = world.log, None
    for visit in track(range(visits), "Serving visits", visits):
        if rerank is None:
            lists = world.candidates(s.slate_length, log=log)
        else:
            lists = rerank(world.candidates(candidates, log=log), recent, world)
        label = pl.lit(visit + 1).alias("visit")
        results.append(world.score(lists).select(label, *summary(s.users)))
        rows, world = world.visit(lists, log=log)
        log = pl.concat([log, rows], how="diagonal_relaxed")
        recent = log.slice(len(world.log))
    return pl.concat(results)
