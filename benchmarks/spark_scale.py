"""Fit logs of growing size on a Spark cluster of two executors, and compare with local fits.

The cluster is Spark's `local-cluster`, on loopback: a driver and two executors of one core, each
in a JVM of its own. Each size gets a new one. The log has a facet and a context column.
"""

import argparse
import os
import sys
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from processes import apart, run, world_folder
from spark_usage import KINDS, Usage, gigabytes_in

import upliftrec as ur

ROWS_PER_USER, HEAP_MB = 100, 1024
WORLD = {"items": 40_000, "categories": 30, "slates": 10, "churn": 0, "log_score": "true"}
WORLD |= {"brand_fatigue": 0.5, "context": "true"}
COLUMNS = {"facets": "brand", "context": "surface"}
SPARK = {
    "spark.master": f"local-cluster[2, 1, {HEAP_MB}]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.executor.memory": f"{HEAP_MB}m",
    "spark.executorEnv.POLARS_MAX_THREADS": "1",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.sql.shuffle.partitions": "2",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}


@contextmanager
def cluster(folder: Path):
    """Executors write under Spark's home, so they get one in `folder`, of links to the real one."""
    import pyspark
    from pyspark.sql import SparkSession

    (home := folder / "home").mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    os.environ.update(
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=str(home),
        SPARK_LOCAL_DIRS=str(folder / "scratch"),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
    )
    with SparkSession.builder.config(map=SPARK).getOrCreate() as spark:
        yield spark


def on_spark(world: Path, folder: Path) -> dict[str, str]:
    """The figures of a fit that is saved. Leaves the model's lists and predictions in `folder`."""
    from upliftrec.spark import SparkUpliftRec

    with cluster(folder) as spark:
        start = time.perf_counter()
        with Usage(spark.sparkContext, folder / "scratch") as used:
            model = SparkUpliftRec().fit(world / "log.parquet", world / "items.parquet", **COLUMNS)
            model.save(folder / "saved")
        seconds = time.perf_counter() - start
        model.rerank(folder / "candidates.parquet").write.parquet(str(folder / "lists"))
        model.predict(folder / "candidates.parquet").write.parquet(str(folder / "predictions"))
    return {
        "Spark: seconds": f"{seconds:.0f}",
        "Spark: CPU seconds": f"{used.cpu.total():.0f}",
        **{f"{kind}: CPU seconds": f"{used.cpu[kind]:.0f}" for kind in KINDS},
        **{f"{kind}: peak GB": f"{used.peak[kind]:.2f}" for kind in KINDS},
        "Stored by Spark: peak GB": f"{used.peak['stored']:.2f}",
        "Shuffled in all: GB": f"{used.peak['shuffled']:.2f}",
        "Executors' disks: peak GB": f"{used.peak['disk']:.2f}",
        "Saved model: GB": f"{gigabytes_in(folder / 'saved'):.3f}",
    }


def agreement(world: Path, folder: Path) -> dict[str, str]:
    """The local model against what the executors served, for the same candidates."""
    model, candidates = ur.load(folder / "local"), folder / "candidates.parquet"
    lists = model.rerank(candidates), pl.read_parquet(folder / "lists" / "*.parquet")
    local, spark = (x.sort("rank").group_by("user_id").agg("item_id") for x in lists)
    same = len(local.join(spark, ["user_id", "item_id"])) / len(local)
    predicted = pl.read_parquet(folder / "predictions" / "*.parquet")
    both = model.predict(candidates).join(predicted, ["user_id", "item_id"])
    gap = (both["prediction_right"] / both["prediction"] - 1).abs().max()
    truth = ur.simulate(**tomllib.loads((world / "world.toml").read_text()))
    local, spark = (truth.clicks(x).sum() for x in lists)
    return {
        "Lists that equal the local model's": f"{same:.1%}",
        "Largest relative gap in a prediction": f"{gap:.1g}",
        "True clicks against the local model's": f"{spark / local - 1:+.3%}",
    }


def measure(rows: int) -> dict[str, str]:
    world = world_folder(users=rows // ROWS_PER_USER, **WORLD)
    with TemporaryDirectory() as name:
        folder = Path(name)
        candidates = pl.read_parquet(world / "candidates.parquet").filter(pl.col("user_id") < 2000)
        candidates.write_parquet(folder / "candidates.parquet")
        flags = " ".join(f"--{word} {column}" for word, column in COLUMNS.items())
        local = run(f"fit log.parquet --items items.parquet {flags} --out {folder}/local", world)
        logged = pl.scan_parquet(world / "log.parquet").select(pl.len()).collect().item()
        return {
            "Impressions": f"{logged:,}",
            "Local fit: seconds": f"{local.seconds:.0f}",
            "Local fit: CPU seconds": f"{local.cpu:.0f}",
            "Local fit: peak GB": f"{local.gigabytes:.2f}",
            **apart(on_spark, world, folder),
            **apart(agreement, world, folder),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", nargs="*", type=float, default=[2, 10], help="of impressions")
    columns = [measure(int(millions * 1e6)) for millions in parser.parse_args().millions]
    for name in columns[0]:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")
        if name == "Impressions":
            print("|---|" + "---:|" * len(columns))


if __name__ == "__main__":
    main()
