"""One list for one request. Every step here is paid for in microseconds."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from upliftrec._native.arrays import Array, Floats, Ints
from upliftrec.data.categories import Categories
from upliftrec.data.ids import plain_id
from upliftrec.data.limits import MAX_CANDIDATES, at_most
from upliftrec.data.lists import Candidates
from upliftrec.data.plain import packed
from upliftrec.data.tables import Source, shown
from upliftrec.data.visitors import is_anonymous
from upliftrec.errors import InputError
from upliftrec.model.arms import arm_of
from upliftrec.model.choose import choose
from upliftrec.model.inventory import Inventory
from upliftrec.model.recipients import Recipients
from upliftrec.model.request import category_reader, extended, one_list, request_facets
from upliftrec.model.state import State
from upliftrec.ranking.candidates import NonFiniteScoreError, categorise_new_items, prepare
from upliftrec.ranking.checks import RULES, broken_rules, required_categories
from upliftrec.ranking.plan import Plan

_SEQUENCES = (list, tuple)


class _Pair(NamedTuple):
    item_ids: Array
    scores: Floats


class Reranked(_Pair):
    """One list. It unpacks as `item_ids, scores`, and its properties tell the rest."""

    _details: tuple[
        Recipients, Candidates, Categories, Ints, Ints, Ints | None, Plan, Inventory, Ints
    ]

    @property
    def positions(self) -> Ints:
        """Where each item stood in the arrays that were given."""
        source, picked = self._details[3:5]
        return source[picked]

    @property
    def original_ranks(self) -> Ints:
        """Each item's rank by the ranker's score, from 1."""
        return self._details[4] + 1

    @property
    def categories(self) -> list[str]:
        """Each item's categories, joined by `|`."""
        _, candidates, categories, _, picked, *_ = self._details
        return [categories.label(row) for row in candidates.categories.set_of[picked].tolist()]

    @property
    def picks(self) -> tuple[Ints, Ints]:
        """Each candidate's row of `Categories.sets`, best first, and which the list holds."""
        return self._details[1].categories.set_of, self._details[4]

    @property
    def jitter(self) -> Ints:
        """The marks to log in the `jitter` column."""
        marks, count = self._details[5], len(self.scores)
        return np.zeros(count, np.int8) if marks is None else marks[0, :count]

    @property
    def trial(self) -> str:
        """The user's arm, to log in the `trial` column."""
        return arm_of(self._details[0].ids[0], self._details[6].trial)

    @property
    def unknown_user(self) -> bool:
        """Whether the user got the population's estimates."""
        return bool(self._details[0].unknown[0])

    @property
    def off_scale(self) -> bool:
        """Whether the scores were not on the log's scale, so that only their order was used."""
        recipients, candidates, plan = self._details[0], self._details[1], self._details[6]
        return plan.rule is None and bool(recipients.method.off_scale(candidates, plan))

    @property
    def unmet_rules(self) -> list[str]:
        """The options that the list fails to meet, because the rules could not all be met."""
        _, candidates, categories, _, _, _, plan, inventory, lists = self._details
        required = required_categories(plan, categories, len(inventory.categories.names))
        broken = broken_rules(lists, candidates, plan, required)
        return [] if broken is None else list(compress(RULES, broken[0].tolist()))

    @property
    def unknown_items(self) -> int:
        """How many of the candidates the model does not know."""
        recipients, item = self._details[0], self._details[1].item
        listed = np.inf if recipients.new is None else recipients.new.first
        return int(np.count_nonzero((item < 0) | (item >= listed)))


def rerank_one(
    state: State,
    inventory: Inventory,
    user: object,
    item_ids: Any,
    scores: Any,
    plan: Plan,
    recent: Source | None,
    categories: Any,
    facets: Any = None,
    slate: object = None,
) -> Reranked:
    ids = item_ids if isinstance(item_ids, _SEQUENCES) else np.asarray(item_ids)
    if isinstance(ids, np.ndarray) and ids.ndim != 1:
        raise InputError("The item ids must be a list or an array with one dimension.")
    if len(ids) > MAX_CANDIDATES:
        at_most(len(ids), MAX_CANDIDATES, "Candidates", "Keep the best.")
    every: Any = ids
    more, count = None, len(ids)
    if plan.pinned is not None or plan.blocked is not None or plan.above is not None:
        more = extended(ids, plan)
        every = more.ids
    entry, key = inventory.ids.find_each(every)
    score = _as_scores(scores)
    if score.shape != (count,):
        raise InputError(
            f"There are {count} items and {score.size} scores. Give one score for each."
        )
    try:
        codes = np.array((-1 if user is None else state.users.ids.find_one(user),))
    except InputError:
        if not is_anonymous(user):
            raise
        user, codes = None, np.array((-1,))
    slates = None if slate is None or is_anonymous(slate) else (str(plain_id(slate)),)
    recipients = Recipients(state, (user,), codes, state.method, codes, None, slates)
    if recent is not None:
        recipients = recipients.with_recent(recent, inventory, None, plan.explore > 0)
    columns = inventory.catalog.facet_names
    if plan.max_per is not None:
        columns = plan.facet_columns(columns)
    if facets is not None or len(columns) > len(inventory.facets):
        facets = request_facets(inventory, columns, entry, facets, every, count)
    elif inventory.facet_codes is not None:
        facets = inventory.facet_codes.take(entry, 0)
    entries, names = inventory.entries, inventory.open_categories
    separator, new = state.shared.columns.category_sep, recipients.new
    read = None if categories is None else category_reader(categories, every, count, separator)
    if (read or new) and np.count_nonzero(entry < 0):
        # The request gets entries of its own, one for each row.
        entries, entry = entries.take(entry, 0), np.arange(len(entry), dtype=np.int32)
        if read:
            names = categorise_new_items(entries, names, read)
        if new:
            new.name(entries, new.ids.find_each(every)[0])
    pinned = named = None
    if more is not None:
        pinned, named = more.pinned, more.named(count, key, entry, entries, facets)
        key, entry = key[:count], entry[:count]
    plan = plan.coded(names, columns, state.shared.contexts)
    context = None if plan.contexts is None else plan.contexts[None]
    excluded = None if plan.exclude is None else recipients.excluded(plan.exclude)
    try:
        candidates, source = prepare(
            one_list(count), key, entry, score, entries, names, pinned, excluded, facets, named,
            context,
        )  # fmt: skip
    except NonFiniteScoreError as error:
        raise _bad_score(ids, score, error.row) from None
    if plan.score_kind == "value" and candidates.score.min(initial=0) < 0:
        raise _bad_score(ids, score, int(source[candidates.score < 0].min()))
    lists, jitter = choose(recipients, candidates, plan)
    picked = lists.index[0]
    if picked.item(-1) < 0:
        picked = picked[picked >= 0]
    result = Reranked(_take(ids, source[picked]), candidates.score[picked])
    result._details = (
        recipients, candidates, names, source, picked, jitter, plan, inventory, lists.index
    )  # fmt: skip
    return result


def _as_scores(scores: Any) -> Floats:
    if type(scores) is list and (score := packed(scores, "d")) is not None:
        return score
    try:
        return np.array(scores, float)
    except (TypeError, ValueError, OverflowError):
        raise InputError("The scores must be a sequence of numbers, one for each item.") from None


def _take(ids: Sequence[Any] | Array, rows: Ints) -> Array:
    """Integers as integers, and anything else as objects, which NumPy cannot round or pad."""
    if isinstance(ids, np.ndarray):
        return ids[rows]
    taken = [ids[row] for row in rows.tolist()]
    numbers = None if taken and type(taken[0]) is str else packed(taken, "q")
    return np.array(taken, object) if numbers is None else numbers


def _bad_score(ids: Any, score: Floats, row: int) -> InputError:
    return InputError(
        f"The score in row {row + 1} (item {shown(ids[row])}) is {score[row]}. "
        "Scores must be finite, or -inf to leave an item out, and expected values 0 or more."
    )
