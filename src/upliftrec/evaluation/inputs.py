"""Read the lists, the truth and the items' categories for an evaluation."""

import logging
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Ints
from upliftrec.data import values
from upliftrec.data.catalog import Membership
from upliftrec.data.columns import STANDARD, Columns
from upliftrec.data.ids import Ids
from upliftrec.data.items import read_items
from upliftrec.data.labels import membership, with_default
from upliftrec.data.layouts.opening import open_log
from upliftrec.data.lists import NO_ITEM
from upliftrec.data.ragged import Ragged
from upliftrec.data.scores import RULED_OUT, read_scores
from upliftrec.data.tables import Source, Table
from upliftrec.data.visitors import VISITOR, Roster, counted, read_roster
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")


class Pairs(NamedTuple):
    """The chosen rows of a table of users and items."""

    table: Table
    people: Roster
    users: Ids
    """The keys of `people`."""
    user: Ints
    items: Ids
    item: Ints
    outcomes: str = "clicks"
    """What messages call the rows of a truth."""

    def codes(self, users: Ids, items: Ids) -> tuple[Ints, Ints]:
        """The rows of those who are among `users`, coded by `users` and `items`."""
        user, item = users.find(self.users)[self.user], items.find(self.items)[self.item]
        return user[user >= 0], item[user >= 0]

    def take(self, rows: Ints | Bools) -> "Pairs":
        return self._replace(user=self.user[rows], item=self.item[rows])


def read_lists(source: Source, columns: Columns, what: str) -> Pairs:
    """Each user's distinct items, grouped by user and in order of rank, or else of score."""
    table = columns.open(source, what)
    score = None if table.find("rank") else columns.find(table, "score")
    name = score or table.need("rank")
    pairs, column = _read_pairs(table, columns, name), table.column(name)
    place = -read_scores(column) if score else values.numbers(column)
    order = np.lexsort((pairs.item, place, pairs.user))
    if score:
        order = order[place[order] < -RULED_OUT]
    pair = pairs.user[order].astype(np.int64) << 32 | pairs.item[order]
    order = order[np.sort(np.unique(pair, return_index=True)[1])]
    if not score:
        tied = np.zeros(len(place), bool)
        tied[order[1:]] = (np.diff(pairs.user[order]) == 0) & (np.diff(place[order]) == 0)
        remedy = "Give one list per user, with one item at each rank."
        column.refuse(tied, "a rank that another of the user's items has too", remedy)
    return pairs.take(order)


def as_table(lists: Pairs, users: Ids, items: Ids, n: int) -> Ints:
    """`users` by `n` item codes, padded with `NO_ITEM`."""
    user, item = lists.codes(users, items)
    place = np.arange(len(user)) - np.searchsorted(user, user)
    table = np.full((len(users), n), NO_ITEM, np.int32)
    table[user[place < n], place[place < n]] = item[place < n]
    if (common := lists.users.find_one(VISITOR)) >= 0:
        # A list with neither user nor slate is that of every visitor who has none of their own.
        shared = items.find(lists.items)[lists.item[lists.user == common]][:n]
        is_visitor = np.arange(len(users)) >= len(Roster.from_keys(users).users)
        table[is_visitor & (table[:, 0] == NO_ITEM), : len(shared)] = shared
    return table


def with_listed_visitors(truth: Pairs, given: list[Pairs]) -> Pairs:
    """The truth, less its anonymous visitors unless they have slates, and some have lists."""
    people = truth.people
    visitors = np.unique(truth.user[truth.user >= len(people.users)])
    if not len(visitors):
        return truth
    if not all(len(lists.people.visitors) for lists in given):
        cause = "there are no lists with a null user_id"
    elif (people.visitors == "").any():
        cause = "they need a slate_id to tell them apart"
    else:
        found = counted(len(visitors), "anonymous visitor")
        logger.warning(f"{truth.table.name}: {found} with {truth.outcomes}, each scored as a user.")
        return truth
    named = truth.take(truth.user < len(people.users))
    rows = f"{counted(len(truth.user) - len(named.user), 'row')} of anonymous visitors"
    if not len(named.user):
        raise InputError(f"{truth.table.name} has only {rows} to score, and {cause}. Add them.")
    logger.warning(f"{truth.table.name}: left out {rows}, because {cause}.")
    return named


def read_truth(source: Source, columns: Columns, strict: bool) -> Pairs:
    """The rows that are clicks, or all if there is no outcome.

    If `strict`, the outcome that `columns` describes must be there: no other table could use it.
    """
    table = open_log(source, columns, "the truth", lone_clicks=True).table
    named = getattr(columns, columns.kind)
    if strict and named:
        columns.need(table, columns.kind, strict)
    name = table.find(named, STANDARD[columns.kind], "click", "rating", "reward")
    # Where the options describe a column that the truth lacks, its own `click` is plain 0 or 1.
    threshold = (
        None if named and name == table.find("click") != table.find(named) else columns.threshold
    )
    if name is None and strict and threshold is not None:
        columns.need(table, "click", strict)
    pairs = _read_pairs(table, columns, name)
    if name is None and len(table.header) > 2:
        logger.info(
            f"{table.name} has no click column, so every row counts as a click. "
            f"If one of its columns is the outcome, name it with {spelled('click')}."
        )
    if name is not None:
        column = table.column(name)
        if threshold is not None:
            pairs = pairs.take(values.at_least(column, threshold))
        elif name == table.find(columns.reward, "reward"):
            pairs = pairs.take(values.numbers(column) > 0)._replace(outcomes="rewards")
        else:
            remedy = f"Say which values are clicks with {spelled('threshold')}."
            pairs = pairs.take(values.clicks(column, remedy))
    if not len(pairs.user):
        raise InputError(
            f"{table.name} has no {pairs.outcomes}, so there is nothing to find. "
            f"Check its rows, and {spelled('threshold')} if you gave one."
        )
    return pairs


def read_categories(source: Source, columns: Columns) -> tuple[Ids, Membership]:
    """An items table's ids, and their categories."""
    table = columns.open(source, "the items table")
    columns.need(table, "category", strict=True)
    listed = read_items(table, columns, known=Ids.of([])[0])
    names, rows = with_default(listed.labels(listed.ids, columns.category_sep))
    return listed.ids, membership(rows, len(names))


def with_unknown(categories: Membership, codes: Ints) -> Membership:
    """The categories of `codes`, where item -1 has a category that no other has."""
    sets = categories.sets
    extra = np.int32(categories.n_categories)
    sets = Ragged(np.append(sets.indptr, sets.indptr[-1] + 1), np.append(sets.values, extra))
    set_of = np.append(categories.set_of, np.int32(len(sets) - 1))[codes]
    return Membership(set_of, sets, categories.n_categories + 1)


def _read_pairs(table: Table, columns: Columns, other: str | None) -> Pairs:
    user, item = (
        table.need(getattr(columns, word), STANDARD[word], keyword=word)
        for word in ("user", "item")
    )
    slate = columns.find(table, "slate")
    table.prefetch([user, item, other, slate], [user, item, slate])
    slates = None if slate is None else table.column(slate, True)
    people, codes = read_roster(table.column(user, True), slates)
    return Pairs(table, people, people.keys(), codes, *Ids.read(table.column(item, True)))
