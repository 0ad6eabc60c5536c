"""Play a world's past, a block of users at a time, to make its log."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec._native.threads import map_threads, spans, thread_count
from upliftrec.errors import InputError
from upliftrec.progress import track
from upliftrec.simulation.policy import LoggingPolicy
from upliftrec.simulation.tables import Served, lists_table, read_lists
from upliftrec.simulation.truth import Truth
from upliftrec.simulation.visits import Visits

Serve = Callable[[pl.DataFrame], Any]
"""Turns one day's candidates (`user_id`, `item_id`, `score`, `slate_id`) into lists."""

_PART_ROWS = 2_500_000
_BLOCK_CELLS = 4_000_000
_CLICK_MEMORY = 0.5


def log_parts(truth: Truth, serve: Serve | None = None) -> Iterator[pl.DataFrame]:
    """The log, in parts of whole users. Only a few parts are in memory at once."""
    s = truth.settings
    size = min(_PART_ROWS // (s.slates * s.slate_length), _BLOCK_CELLS // s.categories)
    blocks = spans(s.users, size)
    policy = LoggingPolicy(truth)
    at_once = 1 if serve else thread_count()  # The caller's function may not be thread-safe.
    parts = (
        part
        for batch in spans(len(blocks), at_once)
        for part in map_threads(lambda block: _play(policy, block, serve), blocks[batch])
    )
    return track(parts, "Simulating", len(blocks))


def _play(policy: LoggingPolicy, block: slice, serve: Serve | None) -> pl.DataFrame:
    truth, s = policy.truth, policy.truth.settings
    rng = np.random.default_rng([s.seed, 2, block.start])
    left = truth.visits[block].copy()
    recent = np.zeros((len(left), s.categories)) if s.reaction else None
    days = []
    for day in range(s.days):
        here = np.flatnonzero(rng.random(len(left)) * (s.days - day) < left)
        if not len(here):
            continue
        left[here] -= 1
        visits = Visits.draw(truth, block.start + here, day, rng)
        slates = policy.slates(visits, None if recent is None else recent[here], rng)
        served = Served(visits.users, slates, None)
        if serve:
            served = _rerank(visits, policy.with_spares(slates, day, rng), serve)
        viewed, click = visits.respond(served.lists, rng)
        days.append(served.carry(visits.record(served.lists, viewed, click, rng)))
        if recent is not None:
            clicked = truth.shares(np.where(click, served.lists, -1)) * click.sum(1, keepdims=True)
            recent[here] = _CLICK_MEMORY * recent[here] + clicked
    return pl.concat(days, how="diagonal_relaxed", rechunk=True)


def _rerank(visits: Visits, candidates: Ints, serve: Serve) -> Served:
    score = np.linspace(1, 0.5, candidates.shape[1])
    table = lists_table(visits.users, candidates, score=score, slate_id=visits.slate_ids[:, None])
    served = read_lists(serve(table), visits.truth.settings)
    if not np.array_equal(served.users, visits.users):
        raise InputError(
            "`serve` must return a list for each user in its candidates, and no other."
        )
    return served
