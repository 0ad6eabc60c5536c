"""Bring the driver the very users that a fit on one machine would sample.

Checks and priors are chosen on the sample, so with another one a fit could differ as much as with
another seed.
"""

from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.ids import Ids
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import offsets
from upliftrec.data.sampling import choose_users, latest_slates
from upliftrec.spark.blocks import SparkBlocks

_MOST_IDS = 1_000_000
"""Beyond this many users, the driver chooses among a random part of them."""


def draw_sample(
    blocks: SparkBlocks[Impressions], n_users: int, rows: int, seed: int
) -> Impressions:
    """What `data.sampling.sample_users` gives. Each block is paired with the ids of its users."""
    names, sizes = zip(*blocks.sum_pairs(partial(_roster, _MOST_IDS / n_users, seed)), strict=True)
    ids, codes = Ids.of(pl.concat(names))
    users, most = choose_users(np.concatenate(sizes)[np.argsort(codes)], rows, seed)
    chosen = Ids.of(ids.decode(users))[0]
    places, logs = zip(*blocks.sum_pairs(partial(_take, chosen, most)), strict=True)
    return _join(logs).take_users(np.argsort(np.concatenate(places)))


def _roster(
    chance: float, seed: int, pair: tuple[Impressions, Ids]
) -> list[tuple[pl.Series, Ints]]:
    log, ids = pair
    listed = np.random.default_rng([seed, len(log)]).random(log.n_users) < chance
    return [(ids.series.filter(listed).cast(pl.String), np.diff(log.indptr)[listed])]


def _take(chosen: Ids, most: int, pair: tuple[Impressions, Ids]) -> list[tuple[Ints, Impressions]]:
    log, ids = pair
    place = chosen.find(ids)
    taken = np.flatnonzero(place >= 0)
    return [(place[taken], latest_slates(log.take_users(taken), most))]


def _join(logs: tuple[Impressions, ...]) -> Impressions:
    names = [x.name for x in fields(Impressions)[1:] if np.ndim(getattr(logs[0], x.name))]
    columns: dict[str, Any] = {x: np.concatenate([getattr(log, x) for log in logs]) for x in names}
    lengths = np.concatenate([np.diff(log.indptr) for log in logs])
    return replace(logs[0], indptr=offsets(lengths), **columns)
