"""Whether a trial keeps its promises, in simulated worlds whose truth is known.

Usage: python benchmarks/trial.py [RUNS]

Each run is a new world: a fit on its log, a trial of everyone, and a fit on the trial's log.
"""

import logging
import sys

import numpy as np
import polars as pl

import upliftrec as ur
from upliftrec.model.trial_reading import GAIN_LEVEL
from upliftrec.stats.contrasts import arm_rates
from upliftrec.stats.winner import winner

FIRST_SEED = 1000  # The trial was developed on seeds below 100.
SMALL = {"users": 700, "items": 200, "slates": 6, "churn": 0}
LARGE = {"users": 7000, "slates": 8, "items": 400, "categories": 12, "pool": 200, "churn": 0}
WORLDS = {
    # name: (preset, settings, visits in the trial, runs as a part of RUNS)
    "Nothing helps, and caps cost much": ("ranker", SMALL, 8, 1),
    "Nothing helps, and caps cost little": ("ranker", SMALL | {"categories": 40}, 8, 1),
    "Users tire": ("default", SMALL, 8, 0.25),
    "Users binge": ("ranker", LARGE | {"dose": "binge"}, 12, 0.05),
}


def run(preset, settings, visits, seed):
    world = ur.simulate(preset, seed=seed, **settings)
    table = world.candidates(100)

    def gain(model, **options):
        return world.clicks(model.rerank(table, **options)).sum() / ranker - 1

    def refit(model, first, **options):
        lists = model.rerank(table, **options)
        seeds = range(first, first + visits)
        log = pl.concat(world.serve(lists, k).with_columns(slate_id=k) for k in seeds)
        return ur.UpliftRec(taste_passes=0).fit(ur.Log(log, world.items), keep_trial=model)

    first = ur.UpliftRec(taste_passes=0).fit(ur.Log(world.log, world.items))
    ranker = world.clicks(first.rerank(table, strength=0)).sum()
    second = refit(first, 0, trial=1)
    trial, plan = second.trial, first.plan_trial(table)
    truth = {arm.name: gain(first, arm=arm.name) for arm in trial.arms}
    plain = next(arm.lift for arm in trial.arms if arm.name == trial.best)
    won, best = trial.outcome == "gain", truth[trial.best]
    return {
        "An arm wins": won,
        "A harmful arm is served": truth[trial.served] < 0,
        "Interval holds the truth": trial.best_gain.low <= best <= trial.best_gain.high,
        "The plain interval would": plain.low <= best <= plain.high,
        "Cost within the plan's": -np.mean(list(truth.values())) <= plan.cost,
        "Cost": -np.mean(list(truth.values())),
        "Plan's most cost": plan.cost,
        "Gain from the log": truth["model"],
        "After the trial": gain(second),
        "After a later fit": gain(refit(second, visits)) if won else gain(second),
    }


def nightly_wins(runs, days=14, users=2100):
    """How often any of a trial's nightly fits finds a winner, among arms that are all alike."""
    rng, arm, wins = np.random.default_rng(FIRST_SEED), np.arange(users) % 7, 0
    for _ in range(runs):
        totals = rng.poisson(rng.gamma(2, 0.25, (users, 1)), (users, days)).cumsum(1)
        looks = (arm_rates(arm, x.astype(float)) for x in totals.T)
        wins += any(winner(x[0], x[1:], GAIN_LEVEL).beats_control for x in looks)
    return wins


def cell(values):
    if values.dtype == pl.Boolean:
        return f"{values.sum()}"
    return f"{values.mean():+.1%} ± {1.96 * values.std() / len(values) ** 0.5:.1%}"


def main():
    logging.disable(logging.WARNING)
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for number, (name, (*world, part)) in enumerate(WORLDS.items()):
        seeds = FIRST_SEED * (number + 1) + np.arange(max(round(runs * part), 2))
        results = pl.DataFrame([run(*world, int(seed)) for seed in seeds])
        print(f"\n{name}, {len(results)} runs")
        print(*(f"  {column.name:28}{cell(column)}" for column in results), sep="\n", flush=True)
    print(
        f"\nWith 14 nightly fits, {nightly_wins(5 * runs)} of {5 * runs:,} trials had a false win."
    )


if __name__ == "__main__":
    main()
