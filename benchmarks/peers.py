"""UpliftRec beside what an engineer would otherwise build: LightGBM's ranker, a cap, and MMR.

Each serves six visits behind the ranker that made the log. The cap and MMR are tuned on the true
clicks of those very visits. It needs the `benchmarks` dependency group.
"""

import argparse
import logging
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from peers_lightgbm import Ranker, log_odds

import upliftrec as ur
from upliftrec.simulation import deploy

N, VISITS = 10, 6
CAPS, PENALTIES = (7, 6, 5, 4, 3, 2, 1), (0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2.5)
PAST_THE_PEAK = 0.001
PRESETS = ("ranker", "choice", "blind", "repeats", "boredom", "neighbours", "brands", "fads")

Serve = Callable[[pl.DataFrame, pl.DataFrame | None, int | None], pl.DataFrame]
"""Makes lists from candidates, the rows since the fit, and the time if the world tells it.
Every user has equally many candidates, best first."""


class Scene(NamedTuple):
    name: str
    log: pl.DataFrame
    items: pl.DataFrame
    facets: list[str]
    users: int
    clicks: Callable[[Serve], float]
    """True clicks over the next visits. Every call starts from the end of the log."""

    @property
    def labels(self) -> np.ndarray:
        """Codes of each item's category and facets."""
        columns = self.items.select("category", *self.facets)
        return columns.select(pl.all().rank("dense").cast(pl.Int64) - 1).to_numpy().T


def preset_scene(name: str, seed: int, **settings) -> Scene:
    world = ur.simulate(name, seed=seed, overlap=0, churn=0, **settings)

    def clicks(serve: Serve) -> float:
        visits = deploy(
            world, lambda offered, recent, day: serve(offered, recent, day.time), VISITS
        )
        return visits["clicks"].sum()

    facets = ["brand"] if world.settings.brand_fatigue else []
    return Scene(name, world.log, world.items, facets, world.settings.users, clicks)


def outside_scenes(folder: Path, names: list[str], seed: int) -> Iterator[Scene]:
    sys.path.append(str(folder))
    from score_visits import EFFECT, NO_EFFECT, World, candidates

    def clicks(world: World, serve: Serve) -> float:
        logged = []

        def choose(_, offer) -> np.ndarray:
            lists = serve(candidates(offer), pl.concat(logged) if logged else None, None)
            user, item = lists.sort("user_id", "rank").select("user_id", "item_id").to_numpy().T
            return (offer.item[user] == item[:, None]).argmax(1).reshape(-1, N)

        return world.deploy(choose, VISITS, logged)

    every = NO_EFFECT | {name: habits for name, (habits, _) in EFFECT.items()}
    for name in names or every:
        world = World(habits := every[name], seed)
        facets = ["creator"] if habits.creators else []
        yield Scene(name, world.log(), world.items(), facets, habits.users, partial(clicks, world))


def listed(candidates: pl.DataFrame, places: np.ndarray) -> pl.DataFrame:
    """The lists that hold, for each user, the candidates at these places."""
    users = len(places)
    rows = places + np.arange(users)[:, None] * (len(candidates) // users)
    return candidates[rows.ravel()].with_columns(rank=np.tile(np.arange(1, N + 1), users))


def fit_ranker_alone(scene: Scene) -> Serve:
    return lambda candidates, *_: listed(candidates, np.tile(np.arange(N), (scene.users, 1)))


def fit_upliftrec(scene: Scene) -> Serve:
    model = ur.UpliftRec().fit(ur.Log(scene.log, scene.items, facets=scene.facets))
    return lambda candidates, recent, at: model.rerank(candidates, N, recent=recent, at=at)


def fit_lightgbm(scene: Scene) -> Serve:
    ranker = Ranker(scene.log, scene.users, scene.labels)

    def serve(candidates: pl.DataFrame, recent: pl.DataFrame | None, _) -> pl.DataFrame:
        score = ranker.score(candidates, recent).reshape(scene.users, -1)
        return listed(candidates, np.argsort(-score, 1)[:, :N])

    return serve


def rule(users: int, label: np.ndarray, slots: int, penalty: float) -> Serve:
    """Take the best candidate each time. Once a label has `slots`, its others lose `penalty`.

    A large penalty makes a cap. One slot makes MMR, where items are alike if they share the label.
    """

    def serve(candidates: pl.DataFrame, *_) -> pl.DataFrame:
        value = log_odds(candidates["score"].to_numpy()).astype(np.float32).reshape(users, -1)
        labels = label.astype(np.int16)[candidates["item_id"].to_numpy()].reshape(users, -1)
        everyone, held, places = np.arange(users), np.zeros((users, label.max() + 1), int), []
        for _ in range(N):
            places.append(value.argmax(1))
            chosen = labels[everyone, places[-1]]
            held[everyone, chosen] += 1
            full = np.flatnonzero(held[everyone, chosen] == slots)
            value[full] -= np.float32(penalty) * (labels[full] == chosen[full, None])
            value[everyone, places[-1]] = -np.inf
        return listed(candidates, np.stack(places, 1))

    return serve


def timed(scene: Scene, fit: Callable[[Scene], Serve]) -> tuple[float, float, float]:
    """True clicks, CPU seconds to fit, and CPU microseconds to serve a list."""
    start, spent = time.process_time(), []
    serve = fit(scene)
    fitting = time.process_time() - start

    def watched(*request) -> pl.DataFrame:
        start = time.process_time()
        lists = serve(*request)
        spent.append(time.process_time() - start)
        return lists

    return scene.clicks(watched), fitting, 1e6 * np.mean(spent) / scene.users


def tuned(scene: Scene, base: float, grid: dict[float, tuple[int, float]]) -> tuple[str, float]:
    """The best gain with its setting, and the microseconds for a list.

    `grid` holds each setting's slots and penalty. It is tried from the mildest until clicks fall.
    """
    best, setting, costs = 0.0, "off", []
    for name, label in zip(["", *scene.facets], scene.labels, strict=True):
        peak = 0.0
        for value, strictness in grid.items():
            serve = rule(scene.users, label, *strictness)
            clicks, _, cost = timed(scene, lambda _, serve=serve: serve)
            gain = clicks / base - 1
            costs.append(cost)
            if gain > best:
                best, setting = gain, f"{value} {name}".strip()
            if gain < (peak := max(peak, gain)) - PAST_THE_PEAK:
                break
    return f"{best:+.1%} ({setting})", np.mean(costs)


def compare(scene: Scene) -> str:
    base = scene.clicks(fit_ranker_alone(scene))
    clicks, fitting, serving = zip(
        *(timed(scene, x) for x in (fit_upliftrec, fit_lightgbm)), strict=True
    )
    cap, cap_cost = tuned(scene, base, {slots: (slots, 100) for slots in CAPS})
    mmr, mmr_cost = tuned(scene, base, {penalty: (1, penalty) for penalty in PENALTIES})
    cells = [scene.name, *(f"{x / base - 1:+.1%}" for x in clicks), cap, mmr]
    cells += [f"{x:.1f}" for x in (*fitting, *serving, cap_cost, mmr_cost)]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folder = "a folder with score_visits.py and visits.py, in place of the simulator's presets"
    parser.add_argument("worlds", nargs="?", type=Path, help=folder)
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="worlds to run")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.worlds is None:
        scenes = (preset_scene(name, options.seed) for name in options.only or PRESETS)
    elif (options.worlds / "score_visits.py").exists():
        scenes = outside_scenes(options.worlds, options.only, options.seed)
    else:
        parser.error(f"{options.worlds} has no score_visits.py")
    logging.disable(logging.WARNING)
    # Loads the kernels, so that no timing does.
    timed(preset_scene("repeats", 0, dose="fatigue", boredom=2, neighbours=0.6), fit_upliftrec)
    print(
        "| World | UpliftRec | LightGBM | Cap | MMR | Fit, s: UpliftRec | LightGBM "
        "| A list, µs: UpliftRec | LightGBM | Cap | MMR |\n|---|" + "---:|" * 10
    )
    for scene in scenes:
        print(compare(scene), flush=True)


if __name__ == "__main__":
    main()
