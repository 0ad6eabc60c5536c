"""Fit on a `local[2]` Spark cluster: true clicks against a local fit, and the driver's memory when
the log grows tenfold. Reads /proc, so it needs Linux.
"""

import argparse
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import upliftrec as ur

ITEMS = 2_000
SPARK = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "3g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.shuffle.partitions": "2",
}


def drive(folder: Path, sample_rows: int) -> tuple[float, float, float]:
    """Be the driver, in a new process: seconds to fit and to recommend, and peak megabytes."""
    from pyspark.sql import SparkSession

    from upliftrec.spark import SparkUpliftRec

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    with SparkSession.builder.master("local[2]").config(map=SPARK).getOrCreate():
        start = time.perf_counter()
        model = SparkUpliftRec(partitions=2, sample_rows=sample_rows)
        model.fit(folder / "log", folder / "items.parquet").save(folder / "model")
        fitted = time.perf_counter()
        model.recommend().write.parquet(str(folder / "lists"))
        done = time.perf_counter()
    # getrusage would count the memory of the process that started this one.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return fitted - start, done - fitted, int(peak) / 1024


def compare(users: int, sample_rows: int) -> str:
    world = ur.simulate(users=users, items=ITEMS, dose="fatigue", churn=0)
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "log").mkdir()
        for k, part in enumerate(world.log_parts()):
            part.write_parquet(folder / "log" / f"{k}.parquet")
        world.items.write_parquet(folder / "items.parquet")

        start = time.perf_counter()
        log = ur.Log(folder / "log", folder / "items.parquet")
        local = ur.UpliftRec(sample_rows=sample_rows).fit(log)
        local_seconds = time.perf_counter() - start
        with ProcessPoolExecutor(1, get_context("spawn")) as driver:
            fit, recommend, peak = driver.submit(drive, folder, sample_rows).result()
        ours, theirs = world.clicks(folder / "lists"), world.clicks(local.recommend())
    if len(log) <= 2 * sample_rows:
        sys.exit("A log this small is fitted on the driver. Raise --users, or lower --sample-rows.")
    gap = (ours - theirs) / theirs.mean()
    margin = 1.96 * gap.std() / np.sqrt(len(gap))
    return (
        f"| {len(log):,} | {theirs.mean():.4f} | {ours.mean():.4f} "
        f"| {gap.mean():+.2%} ± {margin:.2%} | {peak:.0f} "
        f"| {local_seconds:.0f} | {fit:.0f} | {recommend:.0f} |"
    )


def main(users: int = 3_000, sample_rows: int = 100_000) -> None:
    print(
        "| Impressions | True clicks, local | On Spark | Difference | Python driver's peak, MB "
        "| Local fit, s | Spark fit, s | Spark `recommend`, s |\n|" + "---:|" * 8
    )
    for count in (users, 10 * users):
        print(compare(count, sample_rows), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--users", type=int, help="in the smaller log")
    parser.add_argument("--sample-rows", type=int, help="for both fits")
    main(**vars(parser.parse_args()))
