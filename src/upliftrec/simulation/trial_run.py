"""A trial on simulated users, as its plan prescribes."""

import numpy as np
import polars as pl

from upliftrec.estimator import UpliftRec
from upliftrec.simulation.world import World

_CANDIDATES = 100


def run_trial(world: World, model: UpliftRec, share: float, days: int) -> pl.DataFrame:
    """The world's log and then the trial's rows. Users come as often as they did in the log."""
    settings, log = world.settings, world.log
    rng = np.random.default_rng([settings.seed, days])
    for day in range(days):
        today = world.later(day)
        visitors = np.flatnonzero(rng.random(settings.users) * settings.visit_gap < 1)
        lists = model.rerank(today.candidates(_CANDIDATES, visitors, log), trial=share, strength=0)
        rows = today.serve(lists.select("user_id", "item_id", "rank", "trial"), log=log)
        log = pl.concat([log, rows], how="diagonal_relaxed")
    return log
