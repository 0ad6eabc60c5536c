"""How `mtef` grows with the number of users, and what capping its pool of samples costs.

All logs are simulated. Peak memory comes from `os.wait4`, in Linux's units.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import upliftrec as ur

SIZES = 200_000, 400_000
WORLD = {"items": 2000, "slates": 5, "churn": 0}
ACCURACY_USERS = 50_000
CAPS = ACCURACY_USERS, 20_000, 2000


def write_world(folder, users):
    world = ur.simulate(users=users, **WORLD)
    (folder / "log").mkdir(parents=True)
    world.items.write_parquet(folder / "items.parquet")
    for k, part in enumerate(world.log_parts()):
        part.write_parquet(folder / "log" / f"{k}.parquet")


def run(folder, command):
    """One command's seconds, CPU seconds and peak gigabytes."""
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "upliftrec", *command.split()]
    with subprocess.Popen(arguments, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(messages)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def growth(scratch):
    print("| Users | Fit, s | Recommend, s | CPU seconds per 100,000 users | Peak memory, GB |")
    print("|---|---|---|---|---|")
    for users in (1000, *SIZES):  # The first compiles the kernels.
        folder = scratch / str(users)
        # A child's peak starts from its parent's, so this process must never hold a log.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_world, folder, users).result()
        fit = run(folder, "fit log --items items.parquet --method mtef --out model")
        lists = run(folder, "recommend model --out lists.parquet")
        if users in SIZES:
            cpu, peak = (fit[1] + lists[1]) * 100_000 / users, max(fit[2], lists[2])
            print(f"| {users:,} | {fit[0]:.1f} | {lists[0]:.1f} | {cpu:.1f} | {peak:.2f} |")


def accuracy():
    import numpy as np

    from upliftrec.ranking.plan import Plan
    from upliftrec.stages import AdrfSettings, MtefSettings, PaperStages
    from upliftrec.stats.intervals import paired_difference

    world = ur.simulate(users=ACCURACY_USERS, **WORLD)
    log = ur.Log(world.log, world.items)
    stages, clicked = PaperStages(log.training()), log.impressions.clicked()
    users = np.arange(len(log.users))

    def clicks(settings, strength=1):
        lists = stages.fit(settings).recommend(users, log.catalog, clicked, Plan(strength=strength))
        user, place = np.nonzero(lists.index >= 0)
        ids = log.users.decode(user), log.items.decode(lists.index[user, place])
        return world.clicks({"user_id": ids[0], "item_id": ids[1], "rank": place + 1})

    print(f"\n| Samples kept, of {ACCURACY_USERS:,} | Method | True clicks | Against all, % |")
    print("|---|---|---|---|")
    for name, kind in (("mtef", MtefSettings), ("adrf", AdrfSettings)):
        found = {f"{cap:,}": clicks(kind(max_samples=cap)) for cap in CAPS}
        found["None: ALS alone"] = clicks(kind(max_samples=CAPS[0]), strength=0)
        full = found[f"{CAPS[0]:,}"]
        for cap, values in found.items():
            mean, low, high = 100 * np.array(paired_difference(values, full)[:3]) / full.mean()
            change = f"{mean:+.2f} ({low:+.2f} to {high:+.2f})"
            print(f"| {cap} | {name} | {values.mean():.4f} | {change} |")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        growth(Path(scratch))
    accuracy()


if __name__ == "__main__":
    main()
