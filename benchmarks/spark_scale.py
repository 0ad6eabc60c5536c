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


def peak_megabytes() -> float:
    """getrusage would count the memory of the process that started this one."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def locally(folder: Path, sample_rows: int) -> tuple[float, float]:
    """Fit and write everyone's lists. Returns the seconds taken and the peak memory."""
    start, log = time.perf_counter(), ur.Log(folder / "log", folder / "items.parquet")
    model = ur.UpliftRec(sample_rows=sample_rows).fit(log)
    model.recommend().write_parquet(folder / "local.parquet")
    return time.perf_counter() - start, peak_megabytes()


def on_spark(folder: Path, sample_rows: int) -> tuple[float, float]:
    """The same, as the Python driver. The JVM is left out, because here it is the executor too."""
    from pyspark.sql import SparkSession

    from upliftrec.spark import SparkUpliftRec

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    with SparkSession.builder.master("local[2]").config(map=SPARK).getOrCreate():
        start = time.perf_counter()
        model = SparkUpliftRec(partitions=2, sample_rows=sample_rows)
        model.fit(folder / "log", folder / "items.parquet")
        model.recommend().write.parquet(str(folder / "spark"))
        return time.perf_counter() - start, peak_megabytes()


def compare(users: int, sample_rows: int) -> str:
    world, rows, costs = ur.simulate(users=users, items=ITEMS, dose="fatigue", churn=0), 0, []
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "log").mkdir()
        for part in world.log_parts():
            part.write_parquet(folder / "log" / f"{rows}.parquet")
            rows += len(part)
        if rows <= 2 * sample_rows:
            sys.exit("So small a log is fitted on the driver. Raise --users.")
        world.items.write_parquet(folder / "items.parquet")
        for job in (locally, on_spark):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                costs.append(process.submit(job, folder, sample_rows).result())
        local, spark = (world.clicks(folder / x).mean() for x in ("local.parquet", "spark"))
    seconds, peaks = zip(*costs, strict=True)
    cells = " | ".join(f"{x:.0f}" for x in (*peaks, *seconds))
    return f"| {rows:,} | {local:.4f} | {spark:.4f} | {spark / local - 1:+.3%} | {cells} |"


def main(users: int = 2_000, sample_rows: int = 100_000) -> None:
    print(
        "| Impressions | True clicks, local | On Spark | Difference | Peak MB, local "
        "| Python driver | Seconds, local | On Spark |\n|" + "---:|" * 8
    )
    for count in (users, 10 * users):
        print(compare(count, sample_rows), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--users", type=int, help="in the smaller log")
    parser.add_argument("--sample-rows", type=int, help="for both fits")
    main(**vars(parser.parse_args()))
