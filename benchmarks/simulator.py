"""The simulator's time and memory, each size in a process of its own. --large adds 100 million."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import upliftrec as ur
from upliftrec.simulation import write_world


def measure(users, items):
    start = time.perf_counter()
    world = ur.simulate(users=users, items=items, slates=10)
    rows = sum(len(part) for part in world.log_parts())
    made = time.perf_counter()
    with TemporaryDirectory() as folder:
        write_world(world, folder, "parquet", sample=1000)
    written = time.perf_counter()
    slots = np.arange(10 * users)
    world.clicks(pl.DataFrame({"user_id": slots // 10, "item_id": slots % items}))
    seconds = made - start, written - made, time.perf_counter() - written
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"| {rows:,} | {users:,} | {' | '.join(f'{x:.2f}' for x in seconds)} | {peak:.1f} |"


def main():
    print("| Impressions | Users | Make, s | Make and write, s | Score lists, s | Peak GB |")
    print("|---|---|---|---|---|---|")
    sizes = [(2000, 1000), (100_000, 20_000)] + [(1_000_000, 20_000)] * ("--large" in sys.argv)
    for size in sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, *size).result(), flush=True)


if __name__ == "__main__":
    main()
