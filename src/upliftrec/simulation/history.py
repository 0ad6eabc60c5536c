"""Play a world's past, a block of users at a time, to make its log."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import map_threads, spans, thread_count
from upliftrec.errors import InputError
from upliftrec.progress import track
from upliftrec.simulation import ranker
from upliftrec.simulation.past import Past
from upliftrec.simulation.policy import MixPolicy
from upliftrec.simulation.tables import Served, lists_table, read_lists
from upliftrec.simulation.truth import Truth
from upliftrec.simulation.visits import Visits

Serve = Callable[[pl.DataFrame], Any]
"""Turns one day's candidates (`user_id`, `item_id`, `score`, `slate_id`) into lists."""

_PART_ROWS = 2_500_000
_BLOCK_CELLS = 4_000_000
_CLICK_MEMORY = 0.5
"""The `mix` policy forgets by the visit. The ordinary ranker forgets by the day."""


class Part(NamedTuple):
    log: pl.DataFrame
    past: Past | None
    """What its users remember at the end, which includes any visits that were not logged."""


def log_parts(truth: Truth, serve: Serve | None = None) -> Iterator[Part]:
    """The log, in parts of whole users. Only a few parts are in memory at once."""
    s = truth.settings
    width = max(s.categories, s.pool if s.policy == "ranker" else 0)
    size = min(_PART_ROWS // (s.slates * s.longest), _BLOCK_CELLS // width)
    blocks = spans(s.users, size)
    policy = MixPolicy(truth)
    at_once = 1 if serve else thread_count()  # The caller's function may not be thread-safe.
    parts = (
        part
        for batch in spans(len(blocks), at_once)
        for part in map_threads(lambda block: _play(policy, block, serve), blocks[batch])
    )
    return track(parts, "Simulating", len(blocks))


def _play(policy: MixPolicy, block: slice, serve: Serve | None) -> Part:
    s = policy.truth.settings
    truth = policy.truth.remembering(Past.blank(s, block) if s.remembers else None)
    rng = np.random.default_rng([s.seed, 2, block.start])
    left = truth.visits[block].copy()
    recent = np.zeros((len(left), s.categories)) if s.reaction else None
    days = []
    for day in range(s.days):
        if recent is not None and s.policy == "ranker":
            recent *= ranker.fading(truth)
        here = np.flatnonzero(rng.random(len(left)) * (s.days - day) < left)
        if not len(here):
            continue
        left[here] -= 1
        remembered = None if recent is None else recent[here]
        visits = Visits.draw(truth, block.start + here, day, remembered, rng)
        served = _serve(policy, visits, serve, rng)
        served = served._replace(lists=visits.cut(served.lists))
        viewed, click = visits.respond(served.lists, rng)
        days.append(visits.record(served, viewed, click, rng))
        truth = truth.after(visits.users, day, served.lists, viewed, click)
        if recent is not None:
            click *= visits.known[:, None]
            clicked = truth.slots(np.where(click, served.lists, -1))
            recent[here] = (_CLICK_MEMORY if s.policy == "mix" else 1) * recent[here] + clicked
    return Part(pl.concat(days, how="diagonal_relaxed", rechunk=True), truth.past)


def _serve(
    policy: MixPolicy, visits: Visits, serve: Serve | None, rng: np.random.Generator
) -> Served:
    s = visits.truth.settings
    if s.policy == "ranker":
        candidates, score = ranker.ranked_pool(
            visits.truth, visits.users, visits.day, visits.recent
        )
    else:
        candidates = policy.slates(visits, rng)
        if serve:
            candidates = policy.with_spares(candidates, visits.day, rng)
        score = np.linspace(1, 0.5, candidates.shape[1])
    if serve:
        return _rerank(visits, candidates, score.astype(np.float64), serve)
    return Served(visits.users, candidates[:, : s.longest], None)


def _rerank(visits: Visits, candidates: Ints, score: Floats, serve: Serve) -> Served:
    table = lists_table(visits.users, candidates, score=score, slate_id=visits.slate_ids[:, None])
    served = read_lists(serve(table), visits.truth.settings)
    if not np.array_equal(served.users, visits.users):
        raise InputError(
            "`serve` must return a list for each user in its candidates, and no other."
        )
    return served
