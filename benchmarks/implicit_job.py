"""The peer of whole_job.py: read a log, fit implicit's ALS, and write everyone's top ten.

Usage: python benchmarks/implicit_job.py LOG OUT. It prints the seconds spent on lists.
"""

import os
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As implicit advises: it runs its own threads.

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

N = 10


def main(log, out):
    scan = pl.scan_csv if log.endswith(".csv") else pl.scan_parquet
    clicks = scan(log).filter(pl.col("click") > 0).select("user_id", "item_id").collect()
    ids = [column.unique().sort() for column in clicks]
    codes = [known.search_sorted(x).to_numpy() for known, x in zip(ids, clicks, strict=True)]
    matrix = csr_matrix((np.ones(len(clicks), np.float32), codes))
    model = AlternatingLeastSquares(factors=64, iterations=15, random_state=0)
    model.fit(matrix, show_progress=False)

    start = time.perf_counter()
    users = np.arange(matrix.shape[0])
    items, scores = model.recommend(users, matrix, N, filter_already_liked_items=True)
    lists = {
        "user_id": ids[0].gather(users.repeat(N)),
        "item_id": ids[1].gather(items.ravel()),
        "rank": np.tile(np.arange(1, N + 1), len(users)),
        "score": scores.ravel(),
    }
    pl.DataFrame(lists).write_parquet(out)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
