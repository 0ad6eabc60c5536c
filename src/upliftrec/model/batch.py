"""Lists for many requests, from a pool of candidates to a table."""

import logging
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.threads import map_threads
from upliftrec.data.candidates import CandidateRows
from upliftrec.data.carried import carried_names, with_carried
from upliftrec.data.columns import ITEM_ID, SLATE_ID, USER_ID
from upliftrec.data.ids import Ids
from upliftrec.data.lists import NO_ITEM
from upliftrec.data.order import user_blocks
from upliftrec.data.tables import Library, shown
from upliftrec.data.visitors import counted
from upliftrec.model.arms import arms_column
from upliftrec.model.choose import choose
from upliftrec.model.inventory import Inventory
from upliftrec.model.recipients import Recipients
from upliftrec.progress import report_progress, track
from upliftrec.ranking.arrange import SET
from upliftrec.ranking.candidates import Pool
from upliftrec.ranking.checks import Unmet, broken_rules, required_categories
from upliftrec.ranking.plan import Plan

logger = logging.getLogger("upliftrec")

_BLOCK_ROWS = 1 << 16
_NO_JITTER = np.zeros(0, np.int8)


class Chosen(NamedTuple):
    """The lists, one entry per row of the result."""

    user: Ints
    """Among the recipients."""
    rank: Ints
    row: Ints
    """In the pool."""
    score: Floats
    original_rank: Ints
    jitter: Ints


def rerank(
    recipients: Recipients, inventory: Inventory, rows: CandidateRows, pool: Pool, plan: Plan,
    library: Library | None,
) -> tuple[Any, Unmet]:  # fmt: skip
    """`recipients` are `rows.requests`, and `read_pool` gave the pool and the plan."""
    chosen, unmet = choose_all(recipients, inventory, pool, plan, plan.exclude, True)
    item = rows.item[chosen.row]
    frame = lists_frame(
        recipients.ids.gather(chosen.user),
        rows.items.decode(item),
        chosen.rank,
        rows.scores_as_given(chosen.row),
        pool.categories.labels.gather(pool.entries[item, SET]),
    ).with_columns(original_rank=chosen.original_rank + 1)
    if rows.slate is not None:
        frame = frame.with_columns(rows.slate.values.gather(chosen.row).alias(SLATE_ID))
    frame = marked(frame, recipients, chosen.user, chosen.jitter, plan)
    names = carried_names(frame.columns, rows.others)
    carried = {new: rows.column(name) for name, new in names.items()}
    return with_carried(frame, carried, chosen.row, library), unmet


def report_unknown(
    recipients: Recipients,
    inventory: Inventory | None = None,
    items: Ids | None = None,
    fate: str = "stay in the running",
) -> None:
    """Count the visitors, and the users and candidates that the model lacks, in one message.

    `recipients` have an entry for each person, as `Recipients.of` gives them.
    """
    parts, visitors = [], recipients.ids.null_count()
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


def lists_frame(
    user: pl.Series, item: pl.Series, place: Ints, score: Any, labels: pl.Series
) -> pl.DataFrame:
    columns = {USER_ID: user, ITEM_ID: item, "rank": place + 1, "score": score}
    return pl.DataFrame(columns | {"category": labels})


def marked(
    frame: pl.DataFrame, recipients: Recipients, user: Ints, jitter: Ints | None, plan: Plan
) -> pl.DataFrame:
    """With the columns that the caller must log."""
    if plan.jitter:
        frame = frame.with_columns(jitter=jitter)
    if plan.trial:
        frame = frame.with_columns(arms_column(recipients.ids, plan.trial).gather(user))
    return frame


def choose_all(
    recipients: Recipients, inventory: Inventory, pool: Pool, plan: Plan, exclude: str | None,
    theirs: bool = False,
) -> tuple[Chosen, Unmet]:  # fmt: skip
    """`theirs` is for a pool that someone else's ranker has scored."""
    off_scale: list[int] = []
    unmet = [Unmet()]
    required = required_categories(plan, pool.categories, len(inventory.categories.names))

    def work(span: slice) -> Chosen:
        part = recipients.part(span)
        candidates, source = pool.prepare(span, part.excluded(exclude))
        with report_progress(None):
            lists, jitter = choose(part, candidates, plan)
        off_scale.append(0 if plan.rule or not theirs else part.method.off_scale(candidates, plan))
        broken = broken_rules(lists.index, candidates, plan, required)
        unmet.append(Unmet.of(broken, len(lists.index)))
        user, place = np.nonzero(lists.index != NO_ITEM)
        picked = lists.index[user, place]
        return Chosen(
            user + span.start,
            place,
            source[picked],
            candidates.score[picked],
            picked - candidates.indptr[user],
            _NO_JITTER if jitter is None else jitter[user, place],
        )

    # A policy may prepare something for each call, and need not be safe to share between threads.
    blocks = user_blocks(pool.indptr, _BLOCK_ROWS if plan.rule is None else 64 * _BLOCK_ROWS)
    results = map_threads(work, blocks) if plan.rule is None else map(work, blocks)
    none = np.zeros(0, np.int64)
    parts = [Chosen(none, none, none, np.zeros(0), none, _NO_JITTER)]
    parts += track(results, "Choosing lists", len(blocks))
    if any(off_scale):
        whom = "users" if recipients.slates is None else "lists"
        logger.warning(
            f"For {sum(off_scale):,} of {len(pool.indptr) - 1:,} {whom}, the candidates' scores "
            "are not on the scale of the log's. Only their order is used, so missed interests are "
            "not corrected. Fit on a log of the same ranker to use them in full."
        )
    return Chosen(*map(np.concatenate, zip(*parts, strict=True))), reduce(Unmet.plus, unmet)
