"""The whole job as processes, against implicit's ALS: read, fit, top ten for everyone, write.

The log is simulated: 10 million impressions of 100,000 users and 20,000 items. Our `recommend` is
a process that starts, loads the model and writes. The peer's is a stretch of its only process.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import apart, compile_kernels, median, run, run_python, world_folder

WORLD = {"users": 100_000, "items": 20_000, "categories": 20, "slates": 10, "churn": 0}
PEER = Path(__file__).resolve().with_name("implicit_job.py")


def true_clicks(settings, path):
    """The mean over users who have a list: the peer has none for those who never clicked."""
    import polars as pl

    import upliftrec as ur

    lists = pl.read_parquet(path)
    return ur.simulate(**settings).clicks(lists)[lists["user_id"].unique().to_numpy()].mean()


def ours(world, format, scratch):
    fit = run(f"fit log.{format} --items items.{format} --out {scratch}/model", world)
    lists = run("recommend model --out ours.parquet", scratch)
    return fit.then(lists), lists.seconds


def peer(world, format, scratch):
    cost = run_python([PEER, f"log.{format}", scratch / "peer.parquet"], world)
    return cost, float(cost.output.split()[-1])


def report(name, runs, settings, lists):
    whole, recommend = map(median, zip(*runs, strict=True))
    clicks = apart(true_clicks, settings, lists)
    print(f"| {name} | {whole.cells} | {recommend:.2f} | {clicks:.3f} |", flush=True)
    return whole.seconds, recommend


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", action="store_true", help="add ten times the users, for us")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--rounds", type=int, default=3, help="the median is reported")
    options = parser.parse_args()
    format = options.format
    print(f"| From {format} | Seconds | CPU seconds | Peak GB | Recommend, s | True clicks |")
    print("|---|---:|---:|---:|---:|---:|")
    with TemporaryDirectory() as folder:
        scratch, world = Path(folder), world_folder(format, **WORLD)
        compile_kernels(scratch)
        # Each round times both, so that a slow moment costs them alike.
        rounds = [
            [job(world, format, scratch) for job in (ours, peer)] for _ in range(options.rounds)
        ]
        mine, theirs = zip(*rounds, strict=True)
        us = report("UpliftRec, 10 million rows", mine, WORLD, scratch / "ours.parquet")
        them = report("implicit's ALS, the same", theirs, WORLD, scratch / "peer.parquet")
        summary = f"We take {us[0] / them[0]:.2f} of the peer's time"
        summary += f", and {us[1] / them[1]:.2f} of it to recommend."
        if options.tenfold:
            larger = WORLD | {"users": 10 * WORLD["users"]}
            runs = [ours(world_folder(format, **larger), format, scratch)]
            seconds, _ = report("UpliftRec, 100 million", runs, larger, scratch / "ours.parquet")
            summary += f" Ten times the log takes {seconds / us[0]:.1f} times as long."
    print(f"\n{summary}")


if __name__ == "__main__":
    main()
