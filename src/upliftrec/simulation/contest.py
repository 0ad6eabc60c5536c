"""Every method on one simulated log, scored against the truth."""

import polars as pl

from upliftrec.data.log import Log
from upliftrec.estimator import UpliftRec
from upliftrec.simulation.world import World


def contest(world: World, log: Log, model: UpliftRec, candidates: pl.DataFrame) -> pl.DataFrame:
    """True clicks per list, and the change from the candidates' own top ten or from ALS."""
    mtef, adrf = (UpliftRec(method).fit(log) for method in ("mtef", "adrf"))
    today = world.catalog
    heats = {
        "the ranker": {
            "The ranker that made the log": model.rerank(candidates, strength=0),
            "The same, after rerank": model.rerank(candidates),
        },
        "ALS": {
            "ALS, from all items": mtef.recommend(items=today, strength=0),
            "mtef (the paper)": mtef.recommend(items=today),
            "adrf (the paper)": adrf.recommend(items=today),
            f"{model.method} (the default)": model.recommend(items=today),
            "The oracle, which knows the truth": world.best_lists(),
        },
    }
    rows: list[tuple[str, str, str | None]] = []
    for first, lists in heats.items():
        clicks = [world.clicks(table).mean() for table in lists.values()]
        changes = [None, *(f"{x / clicks[0] - 1:+.1%} on {first}" for x in clicks[1:])]
        rows += zip(lists, (f"{x:.3f}" for x in clicks), changes, strict=True)
    return pl.DataFrame(rows, ["lists", "clicks", "change"], orient="row")
