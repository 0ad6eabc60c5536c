"""Lists for many users, from tables to a table."""

import logging
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.threads import map_threads
from upliftrec.data.candidates import CandidateRows
from upliftrec.data.ids import Ids
from upliftrec.data.labels import read_labels
from upliftrec.data.limits import MAX_CANDIDATES, at_most
from upliftrec.data.lists import NO_ITEM, Candidates, Lists, Plan
from upliftrec.data.order import group_rows, user_blocks
from upliftrec.data.ragged import Ragged, offsets, owners
from upliftrec.data.tables import shown
from upliftrec.errors import InputError
from upliftrec.model.arrange import DROPPED, NO_MARKS, PINNED, arrange
from upliftrec.model.choose import choose, with_jitter
from upliftrec.model.inventory import CODE, LIVE, SET, Categories, Inventory
from upliftrec.model.options import ListOptions
from upliftrec.model.recipients import Recipients
from upliftrec.model.state import State
from upliftrec.progress import report_progress, track
from upliftrec.stats.metrics import contains

logger = logging.getLogger("upliftrec")

POOL = 200
"""How many of its best items `recommend` offers to a policy."""
_BLOCK_ROWS = 1 << 16


class _Pool(NamedTuple):
    """Raw candidates. `entry` is a row of `entries`, which are in the order of their ids."""

    user: Ints
    entry: Ints
    score: Floats
    pinned: Bools | None
    entries: Ints
    categories: Categories


class _Chosen(NamedTuple):
    """The lists, one entry per row of the result."""

    user: Ints
    rank: Ints
    row: Ints
    """In the pool."""
    score: Floats
    original_rank: Ints
    jitter: Ints


def recommend(
    recipients: Recipients, inventory: Inventory, options: ListOptions, pinned: Ids | None
) -> pl.DataFrame:
    exclude = recipients.history(options.exclude or "clicked")
    plan = options.plan(inventory.categories)
    user: Ints
    place: Ints
    marks = None
    if options.policy is None and pinned is None:
        lists = recipients.method.recommend(recipients.users, inventory.catalog, exclude, plan)
        if options.jitter:
            lists, marks = _jittered(lists, recipients, inventory, exclude, options, plan)
            marks = marks[lists.index != NO_ITEM]
        user, place = np.nonzero(lists.index != NO_ITEM)
        item, score = lists.index[user, place], lists.score[user, place]
    else:
        depth = max(2 * plan.n, 0 if options.policy is None else POOL)
        pool = _own_pool(recipients, inventory, exclude, plan, pinned, depth)
        chosen = _choose_all(recipients, pool, options, "none")
        user, place, score, marks = chosen.user, chosen.rank, chosen.score, chosen.jitter
        item = inventory.code[pool.entry[chosen.row]]
    labels = inventory.categories.labels.gather(inventory.catalog.categories.set_of[item])
    frame = _frame(recipients.ids.gather(user), inventory.decode(item), place, score, labels)
    return frame.with_columns(jitter=marks) if options.jitter else frame


def rerank(
    recipients: Recipients,
    inventory: Inventory,
    rows: CandidateRows,
    options: ListOptions,
    pinned: Ids | None,
) -> pl.DataFrame:
    """`recipients` is `rows.users`."""
    entries, categories = candidate_entries(recipients.state, inventory, rows, options)
    pins = rows.pinned
    if pinned is not None:
        if (absent := rows.items.find(pinned) < 0).any():
            example = shown(pinned.series[int(absent.argmax())])
            logger.warning(f"The pinned item {example} is no user's candidate, so no list has it.")
        named = (pinned.find(rows.items) >= 0)[rows.item]
        pins = named if pins is None else pins | named
    pool = _Pool(rows.user, rows.item, rows.score, pins, entries, categories)
    chosen = _choose_all(recipients, pool, options, options.exclude or "none")
    item = rows.item[chosen.row]
    frame = _frame(
        recipients.ids.gather(chosen.user),
        rows.items.decode(item),
        chosen.rank,
        rows.scores_as_given(chosen.row),
        categories.labels.gather(entries[item, SET]),
    ).with_columns(original_rank=chosen.original_rank + 1)
    return frame.with_columns(jitter=chosen.jitter) if options.jitter else frame


def candidate_entries(
    state: State, inventory: Inventory, rows: CandidateRows, options: ListOptions
) -> tuple[Ints, Categories]:
    """An entry for each of `rows.items`, and the categories with any that the rows add."""
    entries, categories = (
        inventory.entries[inventory.ids.find(rows.items)],
        inventory.open_categories,
    )
    is_new = entries[:, CODE] < 0
    if rows.category is not None and is_new.any():
        owner = np.where(is_new, np.cumsum(is_new) - 1, -1)[rows.item]
        separator = state.shared.columns.category_sep
        labels = read_labels(rows.category(), owner, int(is_new.sum()), separator)
        categories, entries[is_new, SET] = categories.adopt(labels)
    if options.score_kind == "value":
        remedy = "Expected values are 0 or more. For other scores use --score-kind rank."
        rows.score_column.refuse(rows.score < 0, "a negative score", remedy)
    return entries, categories


def report_unknown(
    recipients: Recipients, inventory: Inventory | None = None, items: Ids | None = None
) -> None:
    """Count the users and the candidates that the model does not know, in one message."""
    parts = []
    if (unknown := recipients.unknown).any():
        parts.append(
            f"{unknown.sum():,} of {len(unknown):,} users (such as "
            f"{shown(recipients.ids[int(unknown.argmax())])}), who get the population's estimates"
        )
    if inventory is not None and items is not None and (new := inventory.ids.find(items) < 0).any():
        parts.append(
            f"{new.sum():,} of {len(new):,} candidate items (such as "
            f"{shown(items.series[int(new.argmax())])}), which stay in the running"
        )
    if parts:
        logger.warning(f"Unknown to the model: {', and '.join(parts)}.")


def _frame(
    user: pl.Series, item: pl.Series, place: Ints, score: Any, labels: pl.Series
) -> pl.DataFrame:
    columns = {"user_id": user, "item_id": item, "rank": place + 1, "score": score}
    return pl.DataFrame(columns | {"category": labels})


def _choose_all(recipients: Recipients, pool: _Pool, options: ListOptions, exclude: str) -> _Chosen:
    indptr, order = group_rows(pool.user, len(recipients.users))
    at_most(
        int(np.diff(indptr).max(initial=0)),
        MAX_CANDIDATES,
        "Candidates of one user",
        "Keep the best.",
    )
    plan = options.plan(pool.categories)

    def work(span: slice) -> _Chosen:
        start, stop = indptr[span.start], indptr[span.stop]
        rows = slice(start, stop) if order is None else order[start:stop]
        part, bounds = recipients.part(span), indptr[span.start : span.stop + 1] - start
        entry = np.array(pool.entry[rows], np.int32)
        score: Floats = np.array(pool.score[rows], np.float64)
        marks = NO_MARKS if pool.pinned is None else pool.pinned[rows] * np.int8(PINNED)
        if exclude != "none":
            old = contains(part.history(exclude), owners(bounds), pool.entries[entry, CODE])
            marks = np.where(old, DROPPED, marks if len(marks) else 0).astype(np.int8)
        bounds, source, item, score, set_of, pinned, _ = arrange(
            bounds, entry.astype(np.int64), entry, score, marks, pool.entries
        )
        members = pool.categories.members(set_of)
        candidates = Candidates(bounds, item, score, members, pinned if pinned.any() else None)
        with report_progress(None):
            lists, jitter = choose(part, candidates, options, plan)
        user, place = np.nonzero(lists.index != NO_ITEM)
        picked = lists.index[user, place]
        return _Chosen(
            user + span.start,
            place,
            source[picked] + start if order is None else order[source[picked] + start],
            score[picked],
            picked - bounds[user],
            NO_MARKS if jitter is None else jitter[user, place],
        )

    # A policy may prepare something for each call, and need not be safe to share between threads.
    blocks = user_blocks(indptr, _BLOCK_ROWS if options.rule is None else 64 * _BLOCK_ROWS)
    results = map_threads(work, blocks) if options.rule is None else map(work, blocks)
    none = np.zeros(0, np.int64)
    parts = [_Chosen(none, none, none, np.zeros(0), none, NO_MARKS)]
    parts += track(results, "Choosing lists", len(blocks))
    return _Chosen(*map(np.concatenate, zip(*parts, strict=True)))


def _jittered(
    lists: Lists,
    recipients: Recipients,
    inventory: Inventory,
    exclude: Ragged,
    options: ListOptions,
    plan: Plan,
) -> tuple[Lists, Ints]:
    """Jitter lists of items. The spare ones come from a list twice as long."""
    longer = Plan(2 * options.n, strength=options.strength)
    spare = recipients.method.recommend(recipients.users, inventory.catalog, exclude, longer)
    listed = lists.index != NO_ITEM
    own = Ragged.from_pairs(np.nonzero(listed)[0], lists.index[listed], len(listed))
    is_spare = spare.index != NO_ITEM
    is_spare[is_spare] = ~contains(own, np.nonzero(is_spare)[0], spare.index[is_spare])
    lowest = np.where(listed, lists.score, np.inf).min(1, keepdims=True)
    kept = np.hstack([listed, is_spare])
    item = np.hstack([lists.index, spare.index])[kept].astype(np.int32)
    score = np.hstack([lists.score, np.minimum(spare.score, lowest)])[kept].astype(np.float64)
    pool = Candidates(offsets(kept.sum(1)), item, score, inventory.catalog.categories.take(item))
    rows = np.where(listed, pool.indptr[:-1, None] + np.arange(options.n), NO_ITEM)
    moved, marks = with_jitter(Lists(rows, lists.score), recipients, pool, options, plan)
    return Lists(np.append(item, NO_ITEM)[moved.index], moved.score), marks


def _own_pool(
    recipients: Recipients,
    inventory: Inventory,
    exclude: Ragged,
    plan: Plan,
    pinned: Ids | None,
    depth: int,
) -> _Pool:
    """The method's best items as candidates, then any others that it lists or that are pinned."""
    method, users = recipients.method, recipients.users
    best = method.recommend(users, inventory.catalog, exclude, Plan(depth, strength=0.0))
    own = method.recommend(users, inventory.catalog, exclude, plan)
    pins = np.zeros(0, np.int32) if pinned is None else _pinned_codes(inventory, pinned, plan.n)
    lowest = np.where(best.index == NO_ITEM, np.inf, best.score).min(1, keepdims=True)
    lowest[np.isinf(lowest)] = 0
    index = np.hstack([best.index, own.index, np.broadcast_to(pins, (len(users), len(pins)))])
    score = np.hstack([best.score, np.minimum(own.score, lowest), lowest.repeat(len(pins), 1)])
    listed = index != NO_ITEM
    user, item = owners(offsets(listed.sum(1))), index[listed]
    is_pinned = np.isin(item, pins) if len(pins) else None
    entry = inventory.position[item]
    return _Pool(user, entry, score[listed], is_pinned, inventory.entries, inventory.categories)


def _pinned_codes(inventory: Inventory, pinned: Ids, n: int) -> Ints:
    entries = inventory.entries[inventory.ids.find(pinned)]
    if (absent := (entries[:, CODE] < 0) | (entries[:, LIVE] == 0)).any():
        raise InputError(
            f"The pinned item {shown(pinned.series[int(absent.argmax())])} is not in the "
            "catalogue. Check the id, or add the item with --items."
        )
    at_most(len(pinned), n, "Pinned items in a list", "Pin fewer, or raise n.")
    return entries[:, CODE]
