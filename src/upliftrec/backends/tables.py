"""Backends made of one's own embeddings or scores, keyed by id."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.backends import pretrained
from upliftrec.backends.protocol import Backend
from upliftrec.data import values
from upliftrec.data.columns import STANDARD
from upliftrec.data.ids import Ids
from upliftrec.data.log import Log
from upliftrec.data.scores import read_scores
from upliftrec.data.tables import Column, Source
from upliftrec.errors import InputError


@dataclass(frozen=True)
class Embeddings:
    """One's own vectors as a backend, scored by inner product.

    Each of `users` and `items` is a table of ids with one list column or one column per dimension,
    a pair of ids and a matrix, or a bare matrix whose row r belongs to the integer id r.
    """

    users: Source
    items: Source
    logistic: bool = False
    """Whether the products are logits."""

    def coded(self, log: Log) -> Backend:
        user, user_rows, user_names = _vectors(self.users, log, "user", log.users)
        item, item_rows, item_names = _vectors(self.items, log, "item", log.items)
        if set(user_names) == set(item_names) and len(item_names) == np.shape(item)[-1]:
            item = item[:, [item_names.index(name) for name in user_names]]
        return pretrained.Embeddings(user, item, self.logistic).with_rows(user_rows, item_rows)


@dataclass(frozen=True)
class Scores:
    """One's own `user_id`, `item_id` and `score` as a backend. No other pair is recommended."""

    table: Source

    def coded(self, log: Log) -> Backend:
        table = log.columns.open(self.table, "the scores table")
        user, item, score = (log.columns.need(table, word) for word in ("user", "item", "score"))
        table.prefetch([user, item, score], [user, item])
        users, items = (Ids.read(table.column(name, repetitive=True)) for name in (user, item))
        if not len(users[1]):
            raise InputError(f"{table.name} has no rows. It needs one for each pair scored.")
        codes = log.codes(table.name, users, items)
        return pretrained.Scores(*codes, read_scores(table.column(score)))


def rows_by_id(ids: Ids, noun: str) -> Ints:
    """The row of each id in a matrix that is indexed by integer id."""
    if not len(ids.numbers):
        raise InputError(
            f"The backend's rows are numbered, and the log's {noun} ids are text. "
            "Pass upliftrec.Embeddings((user_ids, user_vectors), (item_ids, item_vectors))."
        )
    return np.r_[np.maximum(ids.numbers, -1), np.full(len(ids.words), -1)]


def _vectors(source: Any, log: Log, noun: str, known: Ids) -> tuple[Floats, Ints, list[str]]:
    """The matrix, the row of each of `known`, and the names of the columns that it came from."""
    if isinstance(source, np.ndarray):
        return source, rows_by_id(known, noun), []
    if isinstance(source, tuple) and len(source) == 2:
        matrix = np.asarray(source[1])
        if matrix.ndim != 2 or len(matrix) != len(source[0]):
            raise InputError(f"The {noun} vectors must be a matrix with one row for each id.")
        source = {STANDARD[noun]: source[0], "vector": matrix}
    table = log.columns.open(source, f"the table of {noun} vectors")
    key = log.columns.need(table, noun)
    names = [table.need(name) for name in table.header if name and name != key]
    if not names:
        raise InputError(f"{table.name} has only ids. Add a list column, or one per dimension.")
    table.prefetch([key, *names])
    column = table.column(key)
    ids, codes = Ids.read(column)
    if not len(ids):
        raise InputError(f"{table.name} has no rows. It needs one for each {noun}.")
    column.refuse(~pl.Series(codes).is_first_distinct(), "a repeated id", "Keep one row for each.")
    known.require_overlap(ids, table.name, noun)
    matrix = np.column_stack([_dimensions(table.column(name)) for name in names])
    return matrix, np.append(np.argsort(codes), -1)[ids.find(known)], names


def _dimensions(column: Column) -> Floats:
    if not isinstance(column.values.dtype, pl.List | pl.Array):
        return values.small_numbers(column)
    values.require_values(column)
    vectors = column.values
    if not vectors.dtype.inner.is_numeric():  # type: ignore[attr-defined]
        raise InputError(f"{column}: it holds {vectors.dtype}. Give lists of numbers.")
    if isinstance(vectors.dtype, pl.List):
        lengths = vectors.list.len()
        column.refuse(lengths != max(lengths[0], 1), "a vector of another length", "Correct them.")
        vectors = vectors.list.to_array(lengths[0])
    matrix = vectors.to_numpy().astype(np.float32)
    column.refuse(~np.isfinite(matrix).all(1), "NaN or infinity", "Give finite numbers.")
    return matrix
