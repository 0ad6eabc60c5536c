"""Lists for many users, from tables to a table."""

import logging
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.threads import map_threads
from upliftrec.data.candidates import CandidateRows, read_pinned
from upliftrec.data.categories import Categories, Combinations
from upliftrec.data.columns import ITEM_ID, SLATE_ID, USER_ID
from upliftrec.data.ids import Ids
from upliftrec.data.labels import read_labels
from upliftrec.data.limits import at_most
from upliftrec.data.lists import NO_ITEM, Candidates, Lists
from upliftrec.data.order import user_blocks
from upliftrec.data.pairs import Pairs
from upliftrec.data.ragged import Ragged, offsets, owners
from upliftrec.data.scores import RULED_OUT
from upliftrec.data.tables import shown
from upliftrec.data.visitors import counted
from upliftrec.errors import InputError
from upliftrec.methods.protocol import Method
from upliftrec.model.arms import arms_column, by_arm
from upliftrec.model.choose import choose, with_jitter
from upliftrec.model.inventory import Inventory
from upliftrec.model.recent import NewItems
from upliftrec.model.recipients import Recipients
from upliftrec.model.state import State
from upliftrec.progress import report_progress, track
from upliftrec.ranking.arrange import CODE, LIVE, NO_MARKS, SET
from upliftrec.ranking.candidates import Pool, by_user, categorise_new_items
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import spelled
from upliftrec.stats.metrics import contains

logger = logging.getLogger("upliftrec")

POOL = 200
"""How many of its best items `recommend` offers to a policy."""
_BLOCK_ROWS = 1 << 16


class _Chosen(NamedTuple):
    """The lists, one entry per row of the result."""

    user: Ints
    rank: Ints
    row: Ints
    """In the pool."""
    score: Floats
    original_rank: Ints
    jitter: Ints


def recommend(recipients: Recipients, inventory: Inventory, plan: Plan) -> pl.DataFrame:
    pinned, exclude = read_pinned(plan.pinned), recipients.history(plan.exclude or "clicked")
    plan = plan.coded(inventory.categories)
    user: Ints
    place: Ints
    marks = None
    if plan.policy is None and pinned is None:
        lists = _recommended(recipients, inventory, exclude, plan)
        if plan.jitter:
            lists, marks = _jittered(lists, recipients, inventory, exclude, plan)
            marks = marks[lists.index != NO_ITEM]
        user, place = np.nonzero(lists.index != NO_ITEM)
        item, score = lists.index[user, place], lists.score[user, place]
    else:
        depth = max(2 * plan.n, 0 if plan.policy is None else POOL)
        pool = _own_pool(recipients, inventory, exclude, plan, pinned, depth)
        chosen = _choose_all(recipients, pool, plan, None)
        user, place, score, marks = chosen.user, chosen.rank, chosen.score, chosen.jitter
        item = inventory.code[pool.entry[chosen.row]]
    labels = inventory.categories.labels.gather(inventory.catalog.categories.set_of[item])
    frame = _frame(recipients.ids.gather(user), inventory.decode(item), place, score, labels)
    return _marked(frame, recipients, user, marks, plan)


def rerank(
    recipients: Recipients, inventory: Inventory, rows: CandidateRows, plan: Plan
) -> pl.DataFrame:
    """`recipients` is `rows.people`."""
    pool = read_pool(recipients.state, inventory, rows, plan, recipients.new)
    chosen = _choose_all(recipients, pool, plan.coded(pool.categories), plan.exclude, True)
    item = rows.item[chosen.row]
    frame = _frame(
        recipients.ids.gather(chosen.user),
        rows.items.decode(item),
        chosen.rank,
        rows.scores_as_given(chosen.row),
        pool.categories.labels.gather(pool.entries[item, SET]),
    ).with_columns(original_rank=chosen.original_rank + 1)
    if rows.slate is not None:
        frame = frame.with_columns(rows.slate.values.gather(chosen.row).alias(SLATE_ID))
    return _marked(frame, recipients, chosen.user, chosen.jitter, plan)


def read_entries(
    state: State, inventory: Inventory, rows: CandidateRows | Pairs, recent: NewItems | None
) -> tuple[Ints, Categories]:
    """The entry of each of `rows.items`, and the categories with any that new items add."""
    entries = inventory.entries[inventory.ids.find(rows.items)]
    categories, column = inventory.open_categories, rows.category
    if column is not None:

        def read(new: Ints) -> Combinations:
            owner, separator = np.full(len(entries), -1), state.shared.columns.category_sep
            owner[new] = np.arange(len(new))
            return Combinations.of(read_labels(column(), owner[rows.item], len(new), separator))

        categories = categorise_new_items(entries, categories, read)
    if recent is not None:
        recent.name(entries, recent.ids.find(rows.items))
    return entries, categories


def read_pool(
    state: State, inventory: Inventory, rows: CandidateRows, plan: Plan,
    recent: NewItems | None = None,
) -> Pool:  # fmt: skip
    """The rows with their pins and their entries."""
    entries, categories = read_entries(state, inventory, rows, recent)
    if plan.score_kind == "value":
        remedy = (
            f"Expected values are 0 or more. For other scores use {spelled('score_kind', 'rank')}."
        )
        negative = (rows.score < 0) & (rows.score > RULED_OUT)
        rows.score_column.refuse(negative, "a negative score", remedy)
    pins = _pinned_rows(rows, read_pinned(plan.pinned))
    indptr, order = by_user(rows.user, len(rows.people))
    facets = inventory.facet_codes
    facets = None if facets is None else facets[inventory.ids.find(rows.items)][rows.item]
    return Pool(indptr, order, rows.item, rows.score, pins, entries, categories, facets)


def report_unknown(
    recipients: Recipients,
    inventory: Inventory | None = None,
    items: Ids | None = None,
    fate: str = "stay in the running",
) -> None:
    """Count the visitors, and the users and candidates that the model lacks, in one message."""
    parts, visitors = [], len(recipients.slates)
    if (unknown := recipients.unknown[: len(recipients.fitted) - visitors]).any():
        parts.append(
            f"{unknown.sum():,} of {len(unknown):,} users (such as "
            f"{shown(recipients.ids[int(unknown.argmax())])}), who get the population's estimates"
        )
    if inventory is not None and items is not None and (new := inventory.ids.find(items) < 0).any():
        parts.append(
            f"{new.sum():,} of {len(new):,} candidate items (such as "
            f"{shown(items.series[int(new.argmax())])}), which {fate}"
        )
    sentences = [f"Unknown to the model: {', and '.join(parts)}."] if parts else []
    if visitors:
        sentences.append(
            f"{counted(visitors, 'anonymous visitor')} got the population's estimates."
        )
    if sentences:
        logger.warning(" ".join(sentences))


def _frame(
    user: pl.Series, item: pl.Series, place: Ints, score: Any, labels: pl.Series
) -> pl.DataFrame:
    columns = {USER_ID: user, ITEM_ID: item, "rank": place + 1, "score": score}
    return pl.DataFrame(columns | {"category": labels})


def _marked(
    frame: pl.DataFrame, recipients: Recipients, user: Ints, jitter: Ints | None, plan: Plan
) -> pl.DataFrame:
    """With the columns that the caller must log."""
    if plan.jitter:
        frame = frame.with_columns(jitter=jitter)
    if plan.trial:
        frame = frame.with_columns(arms_column(recipients.ids, plan.trial).gather(user))
    return frame


def _recommended(
    recipients: Recipients, inventory: Inventory, exclude: Ragged, plan: Plan
) -> Lists:
    def fill(method: Method, some: Ints | None, plan: Plan) -> Lists:
        if some is None:
            return method.recommend(recipients.users, inventory.catalog, exclude, plan)
        return method.recommend(recipients.users[some], inventory.catalog, exclude.take(some), plan)

    return by_arm(recipients, plan, fill)


def _pinned_rows(rows: CandidateRows, pinned: Ids | None) -> Bools | None:
    """Those that the table pins, and those of the `pinned` items."""
    if pinned is None:
        return rows.pinned
    if (absent := rows.items.find(pinned) < 0).any():
        example = shown(pinned.series[int(absent.argmax())])
        logger.warning(f"The pinned item {example} is no user's candidate, so no list has it.")
    named = (pinned.find(rows.items) >= 0)[rows.item]
    return named if rows.pinned is None else rows.pinned | named


def _choose_all(
    recipients: Recipients, pool: Pool, plan: Plan, exclude: str | None, theirs: bool = False
) -> _Chosen:
    """`theirs` is for a pool that someone else's ranker has scored."""
    off_scale: list[int] = []

    def work(span: slice) -> _Chosen:
        part = recipients.part(span)
        candidates, source = pool.prepare(span, part.excluded(exclude))
        with report_progress(None):
            lists, jitter = choose(part, candidates, plan)
        off_scale.append(0 if plan.rule or not theirs else part.method.off_scale(candidates, plan))
        user, place = np.nonzero(lists.index != NO_ITEM)
        picked = lists.index[user, place]
        return _Chosen(
            user + span.start,
            place,
            source[picked],
            candidates.score[picked],
            picked - candidates.indptr[user],
            NO_MARKS if jitter is None else jitter[user, place],
        )

    # A policy may prepare something for each call, and need not be safe to share between threads.
    blocks = user_blocks(pool.indptr, _BLOCK_ROWS if plan.rule is None else 64 * _BLOCK_ROWS)
    results = map_threads(work, blocks) if plan.rule is None else map(work, blocks)
    none = np.zeros(0, np.int64)
    parts = [_Chosen(none, none, none, np.zeros(0), none, NO_MARKS)]
    parts += track(results, "Choosing lists", len(blocks))
    if any(off_scale):
        logger.warning(
            f"For {sum(off_scale):,} of {len(pool.indptr) - 1:,} users, the candidates' scores are "
            "not on the scale of the log's. Only their order is used, so missed interests are not "
            "corrected. Fit on a log of the same ranker to use them in full."
        )
    return _Chosen(*map(np.concatenate, zip(*parts, strict=True)))


def _jittered(
    lists: Lists, recipients: Recipients, inventory: Inventory, exclude: Ragged, plan: Plan
) -> tuple[Lists, Ints]:
    """Jitter lists of items. The spare ones come from a list twice as long."""
    longer = Plan(2 * plan.n, at=plan.at, strength=plan.strength, trial=plan.trial, arm=plan.arm)
    spare = _recommended(recipients, inventory, exclude, longer)
    listed = lists.index != NO_ITEM
    own = Ragged.from_pairs(np.nonzero(listed)[0], lists.index[listed], len(listed))
    is_spare = spare.index != NO_ITEM
    is_spare[is_spare] = ~contains(own, np.nonzero(is_spare)[0], spare.index[is_spare])
    lowest = np.where(listed, lists.score, np.inf).min(1, keepdims=True)
    kept = np.hstack([listed, is_spare])
    item = np.hstack([lists.index, spare.index])[kept].astype(np.int32)
    score = np.hstack([lists.score, np.minimum(spare.score, lowest)])[kept].astype(np.float64)
    pool = Candidates.of(inventory.catalog, offsets(kept.sum(1)), item, score)
    rows = np.where(listed, pool.indptr[:-1, None] + np.arange(plan.n), NO_ITEM)
    moved, marks = with_jitter(Lists(rows, lists.score), recipients, pool, plan)
    return Lists(np.append(item, NO_ITEM)[moved.index], moved.score), marks


def _own_pool(
    recipients: Recipients,
    inventory: Inventory,
    exclude: Ragged,
    plan: Plan,
    pinned: Ids | None,
    depth: int,
) -> Pool:
    """The method's best items as candidates, then any others that it lists or that are pinned."""
    method, users = recipients.method, recipients.users
    plain = Plan(depth, at=plan.at, strength=0.0)
    best = method.recommend(users, inventory.catalog, exclude, plain)
    own = _recommended(recipients, inventory, exclude, plan)
    pins = np.zeros(0, np.int32) if pinned is None else _pinned_codes(inventory, pinned, plan.n)
    lowest = np.where(best.index == NO_ITEM, np.inf, best.score).min(1, keepdims=True)
    lowest[np.isinf(lowest)] = 0
    index = np.hstack([best.index, own.index, np.broadcast_to(pins, (len(users), len(pins)))])
    score = np.hstack([best.score, np.minimum(own.score, lowest), lowest.repeat(len(pins), 1)])
    listed = index != NO_ITEM
    user, item = owners(offsets(listed.sum(1))), index[listed]
    is_pinned = np.isin(item, pins) if len(pins) else None
    entry, (indptr, order) = inventory.position[item], by_user(user, len(users))
    facets = None if inventory.facet_codes is None else inventory.facet_codes[entry]
    entries, categories = inventory.entries, inventory.categories
    return Pool(indptr, order, entry, score[listed], is_pinned, entries, categories, facets)


def _pinned_codes(inventory: Inventory, pinned: Ids, n: int) -> Ints:
    entries = inventory.entries[inventory.ids.find(pinned)]
    if (absent := (entries[:, CODE] < 0) | (entries[:, LIVE] == 0)).any():
        raise InputError(
            f"The pinned item {shown(pinned.series[int(absent.argmax())])} is not in the "
            f"catalogue. Check the id, or add the item with {spelled('items')}."
        )
    at_most(len(pinned), n, "Pinned items in a list", "Pin fewer, or raise n.")
    return entries[:, CODE]
