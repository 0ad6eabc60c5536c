"""How often `experiment` finds a difference between two arms that were treated alike.

Usage: python benchmarks/experiment.py [TESTS]

Each simulated test has 400 users over 14 days. "Welch" is the plain test on the log of the ratio.
"""

import logging
import sys

import numpy as np
import polars as pl
from scipy import stats

import upliftrec as ur

USERS, DAYS = 400, 14
AMOUNTS = {
    "Lognormal revenue (σ = 2)": lambda rng, count: rng.lognormal(0, 2, count),
    "Lognormal revenue (σ = 3)": lambda rng, count: rng.lognormal(0, 3, count),
    "Pareto revenue (index 1.1)": lambda rng, count: rng.pareto(1.1, count),
}


def simulate(rng, share, heavy=0, amounts=None, days=(0, DAYS), keen=None):
    """One row for each visit. `heavy` users have 5,000 clicks each, as a reward."""
    keen = rng.gamma(2, 0.5, USERS) if keen is None else keen
    user = np.arange(USERS).repeat(1 + rng.poisson(4 * keen))
    value = (rng.random(len(user)) < (0.1 if amounts else 0.3)).astype(float)
    if amounts:
        value *= amounts(rng, len(user))
    value[np.searchsorted(user, range(heavy))] = 5000
    arm = np.where(rng.random(USERS) < share, "new", "control")
    columns = {"user_id": user, "item_id": 0, "reward": value, "arm": arm[user]}
    return pl.DataFrame(columns | {"timestamp": 86_400 * rng.uniform(*days, len(user))})


def welch(log):
    arms = log.group_by("arm", "user_id").agg(pl.sum("reward")).partition_by("arm")
    totals = [arm["reward"].to_numpy() for arm in arms]
    if not all(x.any() for x in totals):
        return False
    figures = [(np.log(x.mean()), x.std(ddof=1) / x.mean(), len(x)) for x in totals]
    return stats.ttest_ind_from_stats(*figures[0], *figures[1], equal_var=False).pvalue < 0.05


def found(logs, share, **options):
    """Whether any look at one test finds a difference: by Welch, per impression, and per user."""
    options |= {"reward": "reward", "split": {"new": share, "control": 1 - share}}
    p_values = [ur.experiment(x, "arm", **options).table["p_value"].to_numpy() for x in logs]
    return [any(map(welch, logs)), *(np.min(p_values, 0) < 0.05)]


def once(share, **world):
    return lambda rng: found([simulate(rng, share, **world)], share)


def daily(looks, **world):
    def test(rng):
        log = simulate(rng, 0.5, **world)
        days = [log.filter(pl.col("timestamp") < 86_400 * (k + 1)) for k in range(DAYS)]
        return found(days, 0.5, looks=looks)

    return test


def with_earlier(rng):
    keen = rng.gamma(2, 0.5, USERS)
    before, log = (simulate(rng, 0.5, days=x, keen=keen) for x in ((-DAYS, 0), (0, DAYS)))
    return found([log], 0.5, before=before)


def main():
    logging.disable(logging.WARNING)
    tests = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    worlds = {"Clicks": {}, "One user with 5,000": {"heavy": 1}, "Five such users": {"heavy": 5}}
    worlds |= {name: {"amounts": draw} for name, draw in AMOUNTS.items()}
    cases = [
        (f"{name}, split {split}", once(share, **world), tests)
        for name, world in worlds.items()
        for split, share in (("50:50", 0.5), ("90:10", 0.1))
    ]
    lognormal = worlds["Lognormal revenue (σ = 2)"]
    cases += [
        ("Clicks, with `before`", with_earlier, tests),
        ("Clicks, 14 daily looks with `looks=14`", daily(DAYS), tests // 4),
        ("Lognormal revenue (σ = 2), the same", daily(DAYS, **lognormal), tests // 4),
    ]
    print("| A/A tests | Tests | Welch | Per impression | Per user |\n" + "|---" * 5 + "|")
    for seed, (name, test, count) in enumerate(cases):
        rng = np.random.default_rng(seed)
        rates = np.mean([test(rng) for _ in range(count)], 0)
        print(f"| {name} | {count:,} | {' | '.join(f'{x:.1%}' for x in rates)} |", flush=True)


if __name__ == "__main__":
    main()
