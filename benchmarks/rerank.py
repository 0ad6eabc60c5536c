"""Time `rerank_one` and batch `rerank` against pyversity's MMR: 200 candidates to 10."""

import time
from collections.abc import Callable

import numpy as np
import polars as pl
from pyversity import diversify

import upliftrec as ur

USERS, ITEMS, CANDIDATES, N, DIMENSIONS = 5_000, 2_000, 200, 10, 64
REQUESTS, ROUNDS = 500, 9


PAST = {"dose": "fatigue", "boredom": 2.0, "uneven": 0, "boredom_hours": 32}
PAGE = {"dose": "fatigue", "neighbours": 0.5, "brand_fatigue": 0.5}


def recent_rows(world) -> dict[str, list[int]]:
    """Two slates of ten, ten minutes apart."""
    return {
        "item_id": np.random.default_rng(0).choice(ITEMS, 20, replace=False).tolist(),
        "click": [1, 0, 0, 0, 0] * 4,
        "slate_id": [900_001] * 10 + [900_002] * 10,
        "timestamp": [int(world.time)] * 10 + [int(world.time) + 600] * 10,
    }


def main() -> None:
    world = ur.simulate(users=USERS, items=ITEMS, dose="fatigue", churn=0)
    model = ur.UpliftRec().fit(ur.Log(world.log, world.items))
    ranked = world.candidates(CANDIDATES).select("user_id", "item_id", "score")
    rng = np.random.default_rng(0)
    shuffled = ranked.sample(fraction=1, shuffle=True, seed=0)
    unranked = shuffled.sort("user_id", maintain_order=True)
    vectors = rng.normal(size=(ITEMS, DIMENSIONS)).astype(np.float32)

    def requests(table: pl.DataFrame) -> list[tuple[int, np.ndarray, np.ndarray]]:
        parts = table.head(REQUESTS * CANDIDATES).partition_by("user_id")
        return [(x["user_id"][0], x["item_id"].to_numpy(), x["score"].to_numpy()) for x in parts]

    def online(calls: list, recent: dict | None = None) -> Callable[[], object]:
        return lambda: [
            model.rerank_one(user, ids, scores, N, recent).item_ids for user, ids, scores in calls
        ]

    # MMR is handed its embeddings ready, whereas our times include mapping the ids.
    embedded = [(vectors[ids], scores) for _, ids, scores in requests(unranked)]
    as_text = [(str(user), list(map(str, ids)), scores) for user, ids, scores in requests(unranked)]
    as_lists = [(user, ids.tolist(), scores.tolist()) for user, ids, scores in requests(unranked)]
    recent = recent_rows(world)
    scored = recent | {"score": rng.normal(-3, 0.5, 20).tolist()}

    def in_world(preset: str, recent: dict, **settings: object) -> Callable[[], object]:
        """Requests to a model that acts on more of what recent rows say."""
        other = ur.simulate(preset, users=2000, items=ITEMS, pool=CANDIDATES, churn=0, **settings)
        fitted = ur.UpliftRec().fit(ur.Log(other.log, other.items))
        calls = requests(other.candidates(CANDIDATES))
        recent = recent | {"timestamp": [x - world.time + other.time for x in recent["timestamp"]]}
        return lambda: [fitted.rerank_one(*call, N, recent).item_ids for call in calls]

    def on_a_page(**rules: object) -> Callable[[], object]:
        """Requests to a model that spaces lists and acts on a facet."""
        other = ur.simulate(users=USERS, items=ITEMS, churn=0, **PAGE)
        fitted = ur.UpliftRec().fit(ur.Log(other.log, other.items, facets="brand"))
        assert all(effect in " ".join(fitted.notes) for effect in ("spaced", "one brand"))
        calls = [
            (*call, {"pinned": {int(ids[50]): 3}, "blocked": ids[:9:4].tolist(), **rules})
            for call in requests(other.candidates(CANDIDATES))
            for ids in call[1:2]
        ]
        return lambda: [fitted.rerank_one(*call, N, **own).item_ids for *call, own in calls]

    jobs = {
        "pyversity MMR": lambda: [diversify(*call, N, strategy="mmr").indices for call in embedded],
        "`rerank_one`, candidates best first": online(requests(ranked)),
        "`rerank_one`, candidates in any order": online(requests(unranked)),
        "`rerank_one`, ids as a list of text": online(as_text),
        "`rerank_one`, ids and scores as lists": online(as_lists),
        "`rerank_one`, with 20 recent impressions": online(requests(ranked), recent),
        "`rerank_one`, the same, acting on repeats and boredom": in_world(
            "repeats", recent, **PAST
        ),
        "`rerank_one`, the same with scores, acting on missed interests": in_world("blind", scored),
        "`rerank_one`, with a facet, spacing, a pin, blocked items and two limits": on_a_page(
            max_per={"brand": 2}, max_slots=4
        ),
        "`rerank`, candidates best first": lambda: model.rerank(ranked, N),
        "`rerank`, each user's in any order": lambda: model.rerank(unranked, N),
        "`rerank`, all rows shuffled": lambda: model.rerank(shuffled, N),
    }
    # Each round times every job, so that a slow moment costs them all alike. The first warms up.
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            lists = USERS if name.startswith("`rerank`") else REQUESTS
            times[name].append((time.perf_counter() - start) / lists * 1e6)
    median = {name: float(np.median(rounds[1:])) for name, rounds in times.items()}
    print("| 200 candidates to 10 | µs per list | Times as fast as MMR |\n|---|---:|---:|")
    for name, micros in median.items():
        print(f"| {name} | {micros:.1f} | {median['pyversity MMR'] / micros:.1f} |")


if __name__ == "__main__":
    main()
