"""Put a call's candidates together with what its options say of items and pages."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Ints
from upliftrec.data import values
from upliftrec.data.candidates import CandidateRows
from upliftrec.data.categories import Categories, Combinations
from upliftrec.data.contexts import read_contexts
from upliftrec.data.facets import NO_VALUE, Facet
from upliftrec.data.ids import Ids
from upliftrec.data.labels import read_labels
from upliftrec.data.lists import Above
from upliftrec.data.named import read_blocked, read_pins
from upliftrec.data.pages import AboveRows, Requests, read_above
from upliftrec.data.pairs import Pairs
from upliftrec.data.scores import RULED_OUT
from upliftrec.data.tables import Column, shown
from upliftrec.errors import InputError
from upliftrec.model.inventory import Inventory
from upliftrec.model.recent import NewItems
from upliftrec.model.state import Shared
from upliftrec.ranking.arrange import DROPPED, PINNED, SET
from upliftrec.ranking.candidates import Named, Pool, by_user, categorise_new_items
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")

_Described = tuple[CandidateRows | AboveRows, Callable[[str], Column]]
"""A table's rows, and what reads its columns."""


class NamedItems(NamedTuple):
    """What `pinned`, `blocked` and `above` hold."""

    pins: Ids
    ranks: Ints
    blocked: Ids | None
    above: AboveRows | None

    @classmethod
    def read(cls, shared: Shared, plan: Plan, requests: Requests) -> "NamedItems":
        blocked = read_blocked(plan.blocked, shared.columns)
        above = read_above(plan.above, shared.columns, requests)
        return cls(*read_pins(plan.pinned, plan.n), blocked, above)

    def into(self, pool: Pool, items: Ids, inventory: Inventory, facets: Ints | None) -> Pool:
        """`items` are those of the pool's entries, and `facets` those of the rows above."""
        pins, ranks, blocked, above = self
        if not len(pins) and blocked is None and above is None:
            return pool
        others = pins if above is None else pins.union(above.items)

        def keys(ids: Ids) -> Ints:
            found = items.find(ids).astype(np.int64)
            return np.where(found < 0, len(items) + others.find(ids), found)

        barred = np.zeros(0, np.int64) if blocked is None else items.find(blocked)
        barred = barred[barred >= 0]
        marks = np.r_[PINNED + ranks, np.full(len(barred), DROPPED)].astype(np.int32)
        named = Named(np.r_[keys(pins), barred], marks)
        if above is None:
            return pool._replace(named=named)
        entries, categories = _entries(inventory, pool.categories, above, above.separator)
        rows = above.pages.values
        item, facets = above.item[rows], None if facets is None else facets[rows]
        pages = Above(above.pages.indptr, entries[item, SET], facets)
        named = named._replace(above=pages, above_key=keys(above.items)[item])
        return pool._replace(categories=categories, named=named, page=above.page)


def read_pool(
    shared: Shared, inventory: Inventory, rows: CandidateRows, plan: Plan,
    recent: NewItems | None = None,
) -> tuple[Pool, Plan]:  # fmt: skip
    """A list's worth of rows for each request, and the plan in their codes."""
    if plan.score_kind == "value":
        remedy = (
            f"Expected values are 0 or more. For other scores use {spelled('score_kind', 'rank')}."
        )
        negative = (rows.score < 0) & (rows.score > RULED_OUT)
        rows.score_column.refuse(negative, "a negative score", remedy)
    requests, names = rows.requests, plan.facet_columns(inventory.catalog.facet_names)
    named = NamedItems.read(shared, plan, requests)
    if len(rows.item) and (absent := rows.items.find(named.pins) < 0).any():
        example = shown(named.pins.series[int(absent.argmax())])
        logger.warning(f"The pinned item {example} is no user's candidate, so no list has it.")
    for name in names[len(inventory.facets) :]:
        if rows.table.find(name) is None:
            raise no_such_facet(inventory, name, "give the candidates that column")
    tables: list[_Described] = [(rows, rows.column)]
    if named.above is not None:
        tables.append((named.above, named.above.table.column))
    facets = read_facets(inventory, names, tables)
    indptr, order = by_user(requests.of_row, len(requests.person))
    entries, categories = read_entries(shared, inventory, rows, recent)
    pool = Pool(
        indptr,
        order,
        rows.item,
        rows.score,
        _own_marks(rows, plan.n),
        entries,
        categories,
        facets[0],
    )
    pool = named.into(pool, rows.items, inventory, facets[-1])
    plan = plan.coded(pool.categories, names, shared.contexts)
    found = (rows.table.find(feature.name) for feature in shared.contexts)
    columns = [None if name is None else rows.column(name) for name in found]
    context = read_contexts(
        shared.contexts, columns, requests.of_row, len(indptr) - 1, plan.contexts
    )
    return pool._replace(context=context), plan


def read_entries(
    shared: Shared, inventory: Inventory, rows: CandidateRows | Pairs, recent: NewItems | None
) -> tuple[Ints, Categories]:
    """The entry of each of `rows.items`, and the categories with any that new items add."""
    separator = shared.columns.category_sep
    entries, categories = _entries(inventory, inventory.open_categories, rows, separator)
    if recent is not None:
        recent.name(entries, recent.ids.find(rows.items))
    return entries, categories


def read_facets(
    inventory: Inventory, names: Sequence[str], tables: Sequence[_Described]
) -> Sequence[Ints | None]:
    """Each table's rows by `names`: the catalogue's values, or where it has none the table's."""
    if not names:
        return [None] * len(tables)
    codes = [
        inventory.facets_of(inventory.ids.find(x.items), len(names))[x.item] for x, _ in tables
    ]
    for k, name in enumerate(names):
        lacking = [
            (own[:, k], read(found))
            for own, (rows, read) in zip(codes, tables, strict=True)
            if (found := rows.table.find(name)) is not None and (own[:, k] == NO_VALUE).any()
        ]
        if lacking:
            facet = inventory.facets[k] if k < len(inventory.facets) else Facet.blank(name)
            given = facet.encode_columns([column for _, column in lacking])
            for (own, _), cells in zip(lacking, given, strict=True):
                np.copyto(own, cells, where=own == NO_VALUE)
    return codes


def no_such_facet(inventory: Inventory, name: str, remedy: str) -> InputError:
    known = ", ".join(map(shown, inventory.catalog.facet_names)) or "none"
    return InputError(
        f"{spelled('max_per')} names {shown(name)}, and the model's facets are {known}. "
        f"Fit with that facet, or {remedy}."
    )


def _entries(
    inventory: Inventory, categories: Categories, rows: CandidateRows | Pairs | AboveRows,
    separator: str | None,
) -> tuple[Ints, Categories]:  # fmt: skip
    entries, column = inventory.entries[inventory.ids.find(rows.items)], rows.category
    if column is None:
        return entries, categories

    def read(new: Ints) -> Combinations:
        owner = np.full(len(entries), -1)
        owner[new] = np.arange(len(new))
        return Combinations.of(read_labels(column(), owner[rows.item], len(new), separator))

    return entries, categorise_new_items(entries, categories, read)


def _own_marks(rows: CandidateRows, n: int) -> Ints | Bools | None:
    """Those of the columns `pinned` and `pinned_rank`."""
    if (column := rows.pinned_rank) is None:
        return rows.pinned
    rank = values.numbers(values.filled(column))
    remedy = f"Ranks are whole numbers from 1 to n = {n}. Leave the other rows empty."
    column.refuse((rank < 0) | (rank > n) | (rank % 1 != 0), "a rank that no list has", remedy)
    return np.where(rank > 0, PINNED + rank, 0 if rows.pinned is None else rows.pinned).astype(
        np.int32
    )
