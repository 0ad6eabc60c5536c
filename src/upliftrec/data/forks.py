"""Polars' threads do not survive a fork. A child whose parent had started them waits for ever."""

import os
from functools import cache
from threading import Event, Thread

import polars as pl

from upliftrec import FIRST_PROCESS

_PATIENCE = 2.0


def require_polars() -> None:
    """Raise where a query would hang. Loading a model and `rerank_one` make none."""
    if (process := os.getpid()) != FIRST_PROCESS and not _answered(process).is_set():
        raise RuntimeError(
            "This call needs tables, and Polars cannot work in a process that was forked after it "
            "had run. Before a fork, call only upliftrec.load, and read tables afterwards. Or "
            "start workers afresh: use multiprocessing's 'spawn', or gunicorn without preloading."
        )


@cache
def _answered(process: int) -> Event:
    """Set once Polars has answered a query in this process. Only the first caller waits for it."""
    answered = Event()

    def ask() -> None:
        pl.Series([2, 1]).sort()
        pl.LazyFrame({"x": [2, 1]}).unique().collect(engine="streaming")
        answered.set()

    Thread(target=ask, name="upliftrec-fork-check", daemon=True).start()
    answered.wait(_PATIENCE)
    return answered
