"""Read the items that an option names."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.columns import Columns
from upliftrec.data.ids import Ids, plain_id
from upliftrec.data.sources import names_files
from upliftrec.data.tables import Column, is_table, open_table, shown
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

ANY_RANK = 0
"""The rank of an item that is pinned at no particular place."""


def gives_a_table(source: Any) -> bool:
    """Whether it is a table or its file, as opposed to a sequence of ids or one id."""
    return names_files(source) if isinstance(source, str) else is_table(source)


def as_list(ids: Any) -> list[Any]:
    """A sequence of ids, one id or None, as a list."""
    if type(ids) is list:
        return ids
    if ids is None:
        return []
    if isinstance(ids, np.ndarray):
        return np.atleast_1d(ids).tolist()
    return [ids] if isinstance(ids, str) or not np.iterable(ids) else list(ids)


def id_column(ids: Any, what: str) -> Column:
    """A sequence of ids, or one id, as a column."""
    if isinstance(ids, str | range) or not (np.iterable(ids) and hasattr(ids, "__getitem__")):
        ids = as_list([None] if ids is None else ids)
    return open_table({"id": ids}, what).column("id")


def read_blocked(source: Any, columns: Columns) -> Ids | None:
    """From a table, a sequence or one id. None if there are none."""
    if source is None:
        return None
    if not gives_a_table(source):
        return Ids.read(id_column(source, "the blocked items"))[0] or None
    table = columns.open(source, "the table of blocked items")
    return Ids.read(table.column(columns.need(table, "item")))[0] or None


def listed_pins(pinned: Any, n: int) -> tuple[list[Any], list[int]]:
    """The ids that `pinned` names, and the rank of each.

    >>> listed_pins({"a": 2, "b": None}, 10), listed_pins(7, 10)
    ((['a', 'b'], [2, 0]), ([7], [0]))
    """
    if type(pinned) is list or not isinstance(pinned, Mapping):
        ids = as_list(pinned)
        return ids, [ANY_RANK] * len(ids)
    holder: dict[int, Any] = {}
    for item, rank in pinned.items():
        if rank is None:
            continue
        is_whole = type(rank) is int or (isinstance(rank, Integral) and not isinstance(rank, bool))
        if not is_whole or not 1 <= rank <= n:
            raise InputError(
                f"{spelled('pinned')} puts {shown(item)} at rank {shown(rank)}. "
                f"Ranks are whole numbers from 1 to n = {n}."
            )
        if (other := holder.setdefault(rank, item)) != item and plain_id(other) != plain_id(item):
            raise InputError(
                f"{spelled('pinned')} puts both {shown(other)} and {shown(item)} at rank {rank}. "
                "Move one."
            )
    return list(pinned), [int(rank or ANY_RANK) for rank in pinned.values()]


def read_pins(pinned: Any, n: int) -> tuple[Ids, Ints]:
    """As `listed_pins`, with each item once."""
    listed, ranks = listed_pins(pinned, n)
    ids, codes = Ids.of(listed, "the pinned items")
    rank = np.full(len(ids), ANY_RANK, np.int32)
    np.maximum.at(rank, codes, np.array(ranks, np.int32))
    return ids, rank
