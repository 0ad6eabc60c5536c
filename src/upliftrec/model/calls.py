"""The calls of a fitted model that take tables and give one back."""

import logging
from typing import Any

import polars as pl

from upliftrec.data.candidates import read_candidates, read_users
from upliftrec.data.columns import USER_ID
from upliftrec.data.output import to_library
from upliftrec.data.pages import Requests
from upliftrec.data.pairs import read_pairs
from upliftrec.data.tables import Library, Source, shown
from upliftrec.data.visitors import Roster
from upliftrec.model import batch
from upliftrec.model import predict as predicting
from upliftrec.model import recommend as recommending
from upliftrec.model.effects import Effect, average_effects, effects_table, past_table
from upliftrec.model.inventory import Inventory
from upliftrec.model.pools import read_pool
from upliftrec.model.recipients import Recipients
from upliftrec.model.related import require_related
from upliftrec.model.state import State
from upliftrec.ranking.checks import Unmet
from upliftrec.ranking.options import EVERY_CATEGORY
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")


def recommend(
    state: State, inventory: Inventory, users: Any, plan: Plan, recent: Source | None,
    library: Library | None = None,
) -> tuple[Any, Unmet]:  # fmt: skip
    """`library`, here and below, is for a result whose input came in none."""
    people, order, theirs = Roster(state.users.ids), None, None
    if users is not None:
        people, order, theirs = read_users(users, state.shared.columns)
    recipients = Recipients.of(state, people)
    if recent is not None:
        recipients = recipients.with_recent(recent, inventory, people.users)
    frame, unmet = recommending.recommend(recipients, inventory, Requests.one_each(people), plan)
    batch.report_unknown(recipients)
    _report_unused(state, inventory.categories.names, plan)
    if order is not None:
        asked = people.series.gather(order).alias(USER_ID).to_frame()
        frame = asked.join(frame, USER_ID, nulls_equal=True, maintain_order="left_right")
    return to_library(frame, theirs or library), unmet


def recommend_one(
    state: State, inventory: Inventory, user: object, plan: Plan, recent: Source | None
) -> tuple[pl.DataFrame, Unmet, bool]:
    """For one request, with no messages. Last comes whether the user is unknown."""
    people = read_users([user], state.shared.columns)[0]
    recipients = Recipients.of(state, people)
    if recent is not None:
        recipients = recipients.with_recent(recent, inventory)
    frame, unmet = recommending.recommend(recipients, inventory, Requests.one_each(people), plan)
    return frame, unmet, bool(recipients.unknown[0])


def rerank(
    state: State, inventory: Inventory, candidates: Source, plan: Plan, recent: Source | None,
    library: Library | None = None,
) -> tuple[Any, Unmet]:  # fmt: skip
    rows = read_candidates(candidates, state.shared.columns)
    offered, people = rows.offered, rows.requests.people
    require_related(state.shared, inventory.ids, offered, rows.category, rows.table.name)
    recipients = Recipients.of(state, people)
    if recent is not None:
        recipients = recipients.with_recent(recent, inventory, people.users, plan.explore > 0)
    pool, plan = read_pool(state.shared, inventory, rows, plan, recipients.new)
    lists = recipients.for_requests(rows.requests)
    served = batch.rerank(lists, inventory, rows, pool, plan, rows.table.library or library)
    batch.report_unknown(recipients, inventory, offered)
    _report_unused(state, pool.categories.names, plan)
    return served


def predict(
    state: State, inventory: Inventory, pairs: Source, plan: Plan, recent: Source | None,
    library: Library | None = None,
) -> Any:  # fmt: skip
    rows = read_pairs(pairs, state.shared.columns)
    require_related(state.shared, inventory.ids, rows.items, rows.category, rows.table.name)
    recipients = Recipients.of(state, rows.people)
    if recent is not None:
        recipients = recipients.with_recent(recent, inventory, rows.people.users)
    values = predicting.predict(recipients, inventory, rows, plan)
    batch.report_unknown(recipients, inventory, rows.items, "have no estimate of their own")
    _report_unused(state, (), plan)
    return rows.with_predictions(values, library)


def effects(
    state: State, inventory: Inventory, users: Any, of: Effect, plan: Plan, library: Library | None
) -> Any:
    contexts = plan.coded(inventory.categories, (), state.shared.contexts).contexts
    _report_unused(state, (), plan)
    if of != "share":
        return to_library(past_table(state, of, users), library)
    if users is None:
        return to_library(effects_table(state, average_effects(state, contexts), None), library)
    people, order, theirs = read_users(users, state.shared.columns)
    recipients = Recipients.of(state, people)
    curves = state.method.effects(recipients.users[order], state.users.clicked, contexts)
    batch.report_unknown(recipients)
    return to_library(effects_table(state, curves, people.series.gather(order)), theirs or library)


def _report_unused(state: State, categories: tuple[str, ...], plan: Plan) -> None:
    """Options that change nothing are no error, as the next fit may differ. They may be slips."""
    for option in ("min_slots", "max_slots"):
        named = getattr(plan, option) or {}
        if unknown := named.keys() - {EVERY_CATEGORY, *(categories if named else ())}:
            logger.warning(
                f"{spelled(option)} names {shown(min(unknown))}, which is no category of the "
                f"model. It has {', '.join(map(shown, categories[:5]))}, say."
            )
    if plan.context and not state.shared.contexts:
        logger.warning(f"The model was fitted with no {spelled('context')}, so it ignores any.")
