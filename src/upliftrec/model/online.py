"""One list for one request. Every step here is paid for in microseconds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from upliftrec._native.arrays import Array, Floats, Ints
from upliftrec.data.ids import plain_id
from upliftrec.data.labels import NO_CATEGORY, split_cell
from upliftrec.data.limits import MAX_CANDIDATES, at_most
from upliftrec.data.lists import Candidates
from upliftrec.data.plain import packed
from upliftrec.data.tables import Source, shown
from upliftrec.errors import InputError
from upliftrec.model.arrange import DROPPED, NO_MARKS, PINNED, arrange
from upliftrec.model.choose import choose
from upliftrec.model.inventory import CODE, Categories, Inventory
from upliftrec.model.options import ListOptions
from upliftrec.model.recipients import Recipients
from upliftrec.model.state import State


class _Pair(NamedTuple):
    item_ids: Array
    scores: Floats


class Reranked(_Pair):
    """One list. It unpacks as `item_ids, scores`, and its properties tell the rest."""

    _details: tuple[Recipients, Candidates, Categories, Ints, Ints, Ints | None]

    @property
    def positions(self) -> Ints:
        """Where each item stood in the arrays that were given."""
        _, _, _, source, picked, _ = self._details
        return source[picked]

    @property
    def original_ranks(self) -> Ints:
        """Each item's rank by the ranker's score, from 1."""
        return self._details[4] + 1

    @property
    def categories(self) -> list[str]:
        _, candidates, categories, _, picked, _ = self._details
        return [categories.label(row) for row in candidates.categories.set_of[picked].tolist()]

    @property
    def jitter(self) -> Ints:
        """The marks to log in the `jitter` column."""
        marks, count = self._details[5], len(self.scores)
        return np.zeros(count, np.int8) if marks is None else marks[0, :count]

    @property
    def unknown_user(self) -> bool:
        """Whether the user got the population's estimates."""
        return bool(self._details[0].unknown[0])

    @property
    def unknown_items(self) -> int:
        """How many of the candidates the model does not know."""
        return int(np.count_nonzero(self._details[1].item < 0))


def rerank_one(
    state: State,
    inventory: Inventory,
    user: object,
    item_ids: Any,
    scores: Any,
    options: ListOptions,
    recent: Source | None,
    categories: Any,
    pinned: Any,
) -> Reranked:
    ids = item_ids if isinstance(item_ids, list | tuple) else np.asarray(item_ids)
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
    codes = np.array((state.users.ids.find_one(user),))
    recipients = Recipients(state, (user,), codes, state.method, codes)
    if recent is not None:
        recipients = recipients.with_recent(recent, inventory)
    marks = NO_MARKS
    if pinned is not None or options.exclude is not None:
        marks = _marks(recipients, inventory, ids, entry, pinned, options.exclude)
    indptr, source, item, kept_score, set_of, pins, broken = arrange(
        np.array((0, len(key))), key, entry, score, marks, inventory.entries
    )
    if broken >= 0 or (options.score_kind == "value" and score.min(initial=0) < 0):
        row = broken if broken >= 0 else int(np.argmax(score < 0))
        raise InputError(
            f"The score in row {row + 1} (item {shown(ids[row])}) is {score[row]}. "
            "Scores must be finite, and expected values 0 or more."
        )
    names = inventory.open_categories
    if categories is not None:
        cells = _new_cells(categories, ids, source[item < 0], state.shared.columns.category_sep)
        if cells:
            distinct = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
            names, sets = names.extend(list(distinct))
            set_of[item < 0] = sets[[distinct[cell] for cell in cells]]
    held = pins if pinned is not None and pins.any() else None
    candidates = Candidates(indptr, item, kept_score, names.members(set_of), held)
    lists, jitter = choose(recipients, candidates, options, options.plan(names))
    picked = lists.index[0]
    if picked[-1] < 0:
        picked = picked[picked >= 0]
    result = Reranked(_take(ids, source[picked]), kept_score[picked])
    result._details = recipients, candidates, names, source, picked, jitter
    return result


def _as_scores(scores: Any) -> Floats:
    if type(scores) is list and (score := packed(scores, "d")) is not None:
        return score
    try:
        return np.array(scores, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError("The scores must be a sequence of numbers, one for each item.") from None


def _take(ids: Sequence[Any] | Array, rows: Ints) -> Array:
    """Integers as integers, and anything else as objects, which NumPy cannot round or pad."""
    if isinstance(ids, np.ndarray):
        return ids[rows]
    taken = [ids[row] for row in rows.tolist()]
    numbers = None if taken and type(taken[0]) is str else packed(taken, "q")
    return np.array(taken, object) if numbers is None else numbers


def _marks(
    recipients: Recipients,
    inventory: Inventory,
    ids: Any,
    entry: Ints,
    pinned: Any,
    exclude: str | None,
) -> Ints:
    marks = np.zeros(len(ids), np.int8)
    if pinned is not None:
        pins = [pinned] if isinstance(pinned, str) or not np.iterable(pinned) else list(pinned)
        if pins and all(isinstance(pin, bool | np.bool_) for pin in pins):
            if len(pins) != len(ids):
                raise InputError(
                    "pinned must be item ids, or one true or false for each candidate."
                )
            marks[np.array(pins)] = PINNED
        elif pins:
            wanted = set(map(plain_id, pins))
            for code in set(map(inventory.ids.find_one, wanted)):
                for row in np.flatnonzero(entry == code).tolist():
                    if code >= 0 or plain_id(ids[row]) in wanted:
                        marks[row] = PINNED
    if exclude is not None:
        marks[np.isin(inventory.entries[entry, CODE], recipients.history(exclude).values)] = DROPPED
    return marks


def _new_cells(
    categories: Any, ids: Any, rows: Ints, separator: str | None
) -> list[tuple[str, ...]]:
    """The category names of the items in `rows`."""
    if isinstance(categories, Mapping):
        by_id = {plain_id(item): cell for item, cell in categories.items()} if len(rows) else {}
        cells = [by_id.get(plain_id(ids[row])) for row in rows.tolist()]
    elif (
        isinstance(categories, str)
        or not hasattr(categories, "__len__")
        or len(categories) != len(ids)
    ):
        raise InputError(
            "categories must map item ids to categories, or have one for each candidate."
        )
    else:
        given = list(categories)
        cells = [given[row] for row in rows.tolist()]
    return [split_cell(_hashable(cell), separator) or (NO_CATEGORY,) for cell in cells]


def _hashable(cell: Any) -> str | tuple[str, ...]:
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()
    if np.iterable(cell):
        return tuple(str(label) for label in cell if label is not None)
    return "" if cell is None or cell != cell else str(cell)
