"""One list for one request. Every step here is paid for in microseconds."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec.data.categories import Categories, Combinations
from upliftrec.data.cells import combined, split_cells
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
from upliftrec.model.state import State
from upliftrec.ranking.candidates import NonFiniteScoreError, categorise_new_items, prepare
from upliftrec.ranking.plan import Plan

_SEQUENCES = (list, tuple)


class _Pair(NamedTuple):
    item_ids: Array
    scores: Floats


class Reranked(_Pair):
    """One list. It unpacks as `item_ids, scores`, and its properties tell the rest."""

    _details: tuple[Recipients, Candidates, Categories, Ints, Ints, Ints | None, Plan]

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
        recipients, candidates, *_, plan = self._details
        return plan.rule is None and bool(recipients.method.off_scale(candidates, plan))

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
) -> Reranked:
    ids = item_ids if isinstance(item_ids, _SEQUENCES) else np.asarray(item_ids)
    if isinstance(ids, np.ndarray) and ids.ndim != 1:
        raise InputError("The item ids must be a list or an array with one dimension.")
    if len(ids) > MAX_CANDIDATES:
        at_most(len(ids), MAX_CANDIDATES, "Candidates", "Keep the best.")
    entry, key = inventory.ids.find_each(ids)
    score = _as_scores(scores)
    if score.shape != key.shape:
        raise InputError(
            f"There are {len(key)} items and {score.size} scores. Give one score for each."
        )
    try:
        codes = np.array((-1 if user is None else state.users.ids.find_one(user),))
    except InputError:
        if not is_anonymous(user):
            raise
        user, codes = None, np.array((-1,))
    recipients = Recipients(state, (user,), codes, state.method, codes)
    if recent is not None:
        recipients = recipients.with_recent(recent, inventory, None, plan.explore > 0)
    pinned = None if plan.pinned is None else _pinned_rows(inventory, ids, entry, plan.pinned)
    facets = None if inventory.facet_codes is None else inventory.facet_codes.take(entry, 0)
    entries, names = inventory.entries, inventory.open_categories
    separator, new = state.shared.columns.category_sep, recipients.new
    read = None if categories is None else _category_reader(categories, ids, separator)
    if (read or new) and np.count_nonzero(entry < 0):
        # The request gets entries of its own, one for each row.
        entries, entry = entries.take(entry, 0), np.arange(len(entry), dtype=np.int32)
        if read:
            names = categorise_new_items(entries, names, read)
        if new:
            new.name(entries, new.ids.find_each(ids)[0])
    excluded = None if plan.exclude is None else recipients.excluded(plan.exclude)
    try:
        candidates, source = prepare(
            _one_user(len(key)), key, entry, score, entries, names, pinned, excluded, facets
        )
    except NonFiniteScoreError as error:
        raise _bad_score(ids, score, error.row) from None
    if plan.score_kind == "value" and candidates.score.min(initial=0) < 0:
        raise _bad_score(ids, score, int(source[candidates.score < 0].min()))
    lists, jitter = choose(recipients, candidates, plan.coded(names))
    picked = lists.index[0]
    if picked.item(-1) < 0:
        picked = picked[picked >= 0]
    result = Reranked(_take(ids, source[picked]), candidates.score[picked])
    result._details = recipients, candidates, names, source, picked, jitter, plan
    return result


@lru_cache(maxsize=1024)
def _one_user(n_rows: int) -> Ints:
    """The offsets of one user's rows. Looking them up is quicker than making them."""
    return np.array((0, n_rows))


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


def _pinned_rows(inventory: Inventory, ids: Any, entry: Ints, pinned: Any) -> Bools:
    pins = [pinned] if isinstance(pinned, str) or not np.iterable(pinned) else list(pinned)
    if pins and all(isinstance(pin, bool | np.bool_) for pin in pins):
        if len(pins) != len(ids):
            raise InputError("pinned must be item ids, or one true or false for each candidate.")
        return np.array(pins)
    is_pinned, wanted = np.zeros(len(ids), bool), set(map(plain_id, pins))
    for code in set(map(inventory.ids.find_one, wanted)):
        for row in (entry == code).nonzero()[0].tolist():
            is_pinned[row] = code >= 0 or plain_id(ids[row]) in wanted
    return is_pinned


def _category_reader(
    categories: Any, ids: Any, separator: str | None
) -> Callable[[Ints], Combinations]:
    """A function from rows of the request to the category names of their items."""
    is_mapping = isinstance(categories, Mapping)
    is_sequence = hasattr(categories, "__len__") and not isinstance(categories, str)
    if not is_mapping and not (is_sequence and len(categories) == len(ids)):
        raise InputError(
            "categories must map item ids to categories, or have one for each candidate."
        )

    def read(rows: Ints) -> Combinations:
        if is_mapping:
            by_id = {plain_id(item): cell for item, cell in categories.items()}
            cells = [by_id.get(plain_id(ids[row])) for row in rows.tolist()]
        else:
            given = list(categories)
            cells = [given[row] for row in rows.tolist()]
        return combined(split_cells(cells, separator))

    return read
