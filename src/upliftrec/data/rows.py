"""Turn a table of impressions into arrays, given the codes of its users and items."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Bools, Ints
from upliftrec.data import arms, values
from upliftrec.data.columns import OPTIONAL, Columns
from upliftrec.data.contexts import encode_context
from upliftrec.data.copies import (
    Repairs,
    drop_floods,
    has_click_rows,
    merge_copies,
    slates_from_times,
)
from upliftrec.data.features import Feature
from upliftrec.data.ids import Ids
from upliftrec.data.impressions import Impressions
from upliftrec.data.layouts.derived import Derived, Held
from upliftrec.data.layouts.events import find_events
from upliftrec.data.layouts.opening import open_log
from upliftrec.data.limits import MAX_REWARD
from upliftrec.data.order import group_rows, sort_within_users, take_rows
from upliftrec.data.plain import short_list
from upliftrec.data.slate_ids import read_slates, shortened
from upliftrec.data.tables import Column, Source, Table, shown
from upliftrec.data.times import seconds
from upliftrec.data.trials import read_arms
from upliftrec.data.visitors import Roster, find_visitors, is_anonymous, read_optional_ids, recoded
from upliftrec.errors import InputError
from upliftrec.progress import track
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")


class ClickRowsError(InputError):
    """The log's clicks seem to be rows of their own. `as_events` says how to read it again."""


def as_events(table: Table, columns: Columns) -> Columns:
    """`columns` for a table whose clicks turned out to be events. Its distinct rows will do."""
    stream = find_events(table, columns, False, force=True)
    logger.warning(f"{table.name}: its clicks are rows of their own, and are read as events.")
    return stream or replace(columns, event=columns.need(table, columns.kind))


class LogReader:
    """Reads a log, a part of one, or the impressions that came after a fit.

    If `strict`, the table must have every column that `columns` names. Otherwise it may use the
    standard names instead, and may leave out any but the item and the outcome. Unless `quiet`, what
    is mended or left out is counted in messages.
    """

    def __init__(
        self,
        source: Source,
        columns: Columns,
        what: str = "the log",
        strict: bool = False,
        quiet: bool = False,
    ) -> None:
        table, columns, events, self.described = open_log(source, columns, what, strict)
        self.table, self.columns, self._strict, self._quiet = table, columns, strict, quiet
        if not quiet:
            events.report(table.name, strict)
        self._user = (columns.need if strict else columns.find)(table, "user", strict)
        self._item = columns.need(table, "item", strict)
        self._outcome = columns.need(table, columns.kind, strict)
        found = {word: columns.find(table, word, strict) for word in OPTIONAL}
        found["jitter"] = table.find("jitter")
        found["trial"] = table.find(arms.COLUMN) if strict else None
        self._optional = {word: name for word, name in found.items() if name is not None}
        self._context = [
            table.need(name, keyword="context") if strict else table.find(name)
            for name in columns.context
        ]
        if strict:
            self._require_distinct()
        # Later tables may give clicks where the log gave a value and a threshold.
        renamed = columns.click and not strict and table.find(columns.click) is None
        self._threshold = None if renamed else columns.threshold
        repetitive = [self._user, self._item, found["slate"], found["trial"], *self._context]
        table.prefetch([*repetitive, self._outcome, *self._optional.values()], repetitive)
        self._held: dict[str, Column] = {}
        """Columns that were read to find visitors, and will be wanted again."""
        self._slate_ids: Ids | None = None
        self._n_users: int | None = None
        """Those who come before the visitors."""
        self.repairs = Repairs()

    @property
    def names(self) -> dict[str, str]:
        """The table's name for each part that it has, but for contexts."""
        user = {} if self._user is None else {"user": self._user}
        return user | {"item": self._item, "outcome": self._outcome} | self._optional

    @property
    def used(self) -> dict[str, str]:
        """As `names`, by the keywords that name them."""
        used = {self.columns.kind if x == "outcome" else x: name for x, name in self.names.items()}
        return used | ({"event": self.columns.event} if self.columns.event else {})

    @property
    def is_plain(self) -> bool:
        """Whether it has a row for each impression, no context, and no need of a threshold."""
        is_flat = not isinstance(self.table, Derived | Held)
        return is_flat and self._threshold is None and not any(self._context)

    @property
    def has_users(self) -> bool:
        return self._user is not None

    def users(self) -> tuple[Ids, Ints]:
        """The distinct users, and the code of each row. That of a row with no user is -1."""
        return read_optional_ids(self._user_column())

    def people(self, item: Ints) -> tuple[Roster, Ints]:
        """The users and the anonymous visitors, and the code of each row, given its item's."""

        def hold(word: str) -> Column | None:
            if name := self.names.get(word):
                self._held[word] = self.table.column(name, word == "slate")
            return self._held.get(word)

        def clicked() -> Bools:
            column = self._held["outcome"] = self.table.column(self._outcome)
            return next(self._outcomes(column))[1] > 0

        people, codes = read_people(self._user_column(), item, hold, clicked)
        self._n_users = len(people.users)
        return people, codes

    def items(self) -> tuple[Ids, Ints]:
        """The distinct items, and the code of each row."""
        return Ids.read(self.table.column(self._item, repetitive=True))

    def item_codes(self, known: Ids) -> Ints:
        """The code among `known` of each row's item, or -1."""
        return known.encode(self.table.column(self._item, repetitive=True))

    def rows_of(self, user: object) -> Ints:
        """0 for each row of one user, and -1 for the rest. None stands for rows with no user."""
        column = self._user_column()
        if user is None:
            if (rows := short_list(column.given)) is not None:
                return np.array([0 if is_anonymous(x) else -1 for x in rows], np.int32)
            return np.where(read_optional_ids(column)[1] < 0, 0, -1).astype(np.int32)
        only = Ids.only(user)
        with suppress(InputError):  # The quick way, unless some row has no user.
            return only.encode(column)
        users, codes = read_optional_ids(column)
        return recoded(codes, users, only)

    def learn_contexts(self) -> tuple[Feature, ...]:
        """The coding of the context columns, which later tables must share."""
        return tuple(
            Feature.learn(name, self.table.column(found, repetitive=True), several=False)
            for name, found in zip(self.columns.context, self._context, strict=True)
            if found is not None
        )

    def impressions(
        self, user: Ints, n_users: int, item: Ints, n_items: int, contexts: Sequence[Feature] = ()
    ) -> Impressions:
        """Read the other columns. Rows whose `user` or `item` code is -1 are left out."""
        if min(user.min(initial=0), item.min(initial=0)) < 0:
            kept = np.flatnonzero((user >= 0) & (item >= 0))
            indptr, rows = group_rows(user[kept], n_users)
            rows = kept if rows is None else kept[rows]
        else:
            indptr, rows = group_rows(user, n_users)
        # Each column is regrouped as soon as it is read, so that one at a time is held twice.
        arrays: dict[str, Any] = {"item": take_rows(item, rows)}
        total = 1 + len(self._optional) + bool(self.columns.rating) + bool(contexts)
        for name, array in track(self._parse(len(item), contexts), "Reading the log", total):
            arrays[name] = take_rows(array, rows)
            del array
        arrays["outcome"] = arrays["outcome"].astype(np.float32, copy=False)
        if "viewed" in arrays:
            arrays["viewed"] |= arrays["outcome"] > 0
        sort_within_users(indptr, arrays)
        if "slate" in arrays:
            arrays["slate"] = shortened(arrays["slate"], self._slate_ids)
        indptr = self._mend(indptr, arrays, n_items)
        n_contexts = sum(map(len, contexts))
        return Impressions(
            indptr, n_items=n_items, kind=self.columns.kind, n_contexts=n_contexts, **arrays
        )

    def _mend(self, indptr: Ints, arrays: dict[str, Array], n_items: int) -> Ints:
        by_time = slates_from_times(indptr, arrays, self._strict)
        n_users = len(indptr) - 1 if self._n_users is None else self._n_users
        indptr, copies = merge_copies(indptr, arrays, n_items, n_users)
        if self._may_have_click_rows and has_click_rows(indptr, arrays, n_items):
            raise self._click_rows("come alone, soon after an unclicked row of their item")
        indptr, floods = drop_floods(indptr, arrays, n_items) if self._strict else (indptr, 0)
        self.repairs = Repairs(copies, by_time, floods)
        if not self._quiet:
            self.repairs.report(self.table.name)
        return indptr

    @property
    def _may_have_click_rows(self) -> bool:
        is_flat = not isinstance(self.table, Derived)
        return self._strict and is_flat and self.columns.event is None and not self.columns.rating

    def _click_rows(self, sign: str) -> "ClickRowsError":
        return ClickRowsError(
            f"{self.table.name}: most clicked rows {sign}, so they look like click events. If they "
            f"are, give {spelled('event', self._outcome)}, and otherwise {spelled('event', '')}."
        )

    def _column(self, word: str, name: str) -> Column:
        return self._held.pop(word, None) or self.table.column(name, word == "slate")

    def _user_column(self) -> Column:
        name = self._user or self.columns.need(self.table, "user")
        return self.table.column(name, repetitive=True)

    def _require_distinct(self) -> None:
        """An outcome that also explains itself, or users who are items, is a slip."""
        parts = {"user": self._user, "item": self._item, self.columns.kind: self._outcome}
        others = [*self._optional.items(), *(("context", name) for name in self._context)]
        pairs = [*combinations(parts.items(), 2)]
        pairs += [((self.columns.kind, self._outcome), other) for other in others]
        for (word, name), (other_word, other_name) in pairs:
            if name == other_name:
                raise InputError(
                    f"{self.table.name}: the column {shown(name)} cannot be both {spelled(word)} "
                    f"and {spelled(other_word)}. Name another column for one of them."
                )

    def _parse(self, n_rows: int, contexts: Sequence[Feature]) -> Iterator[tuple[str, Array]]:
        column = self._column("outcome", self._outcome)
        yield from (outcomes := dict(self._outcomes(column))).items()
        clicked = outcomes["outcome"] > 0 if self._may_have_click_rows else None
        del outcomes
        for word, name in self._optional.items():
            column = self._column(word, name)
            if clicked is not None and word in ("slate", "position") and _lacks(column, clicked):
                raise self._click_rows(f"have no {word}, while every other row has one")
            if word == "slate":
                codes, self._slate_ids = read_slates(column, _remedy(word))
                yield word, codes
            else:
                yield word, _optional(word, column)
            del column
        if contexts:
            codes, start = np.full((n_rows, len(contexts)), -1, np.int32), 0
            for k, (feature, found) in enumerate(zip(contexts, self._context, strict=True)):
                if found is not None:
                    code = encode_context(feature, self.table.column(found, repetitive=True))
                    codes[:, k] = np.where(code < 0, -1, code + start)
                start += len(feature)
            yield "context", codes

    def _outcomes(self, column: Column) -> Iterator[tuple[str, Array]]:
        if self.columns.reward:
            reward = values.small_numbers(column)
            column.refuse(reward < 0, "a negative reward", "Rewards are 0 or more: correct them.")
            column.refuse(reward > MAX_REWARD, f"a reward beyond {MAX_REWARD:g}", "Rescale them.")
            yield "outcome", reward
        elif self._threshold is None:
            remedy = (
                f"Say which values are clicks with {spelled('threshold')}, "
                f"or name it with {spelled('reward')}."
            )
            yield "outcome", values.clicks(column, remedy)
        else:
            yield "outcome", values.at_least(column, self._threshold)
            if self.columns.rating:
                yield "rating", values.small_numbers(column) - np.float32(self._threshold)


def read_people(
    user: Column,
    item: Ints,
    find: Callable[[str], Column | None],
    clicked: Callable[[], Bools | None],
) -> tuple[Roster, Ints]:
    """A log's users and visitors, and each row's code. `find` gives an optional column."""
    users, codes = read_optional_ids(user)
    if codes.min(initial=0) >= 0:
        return Roster(users), codes
    slate, time, position = map(find, ("slate", "time", "position"))
    if slate is None and time is None:
        user.fail(
            codes < 0,
            "no id",
            "Such rows are anonymous visitors, one for each slate, but there are no slates or "
            f"times to tell them apart. Name a column with {spelled('slate')} or "
            f"{spelled('time')}, or remove those rows.",
        )
    has_gaps = position is None or values.missing(position) is not None
    place = item if position is None or has_gaps else _optional("position", position)
    times = None if time is None else _optional("time", time)
    return find_visitors(users, codes, slate, times, place, clicked())


def _lacks(column: Column, clicked: Bools) -> bool:
    """Whether the column is empty on most clicked rows, and on no others."""
    if isinstance(column.given, pl.Series) and not column.given.null_count():
        return False
    empty = values.missing(column)
    return empty is not None and bool(clicked[empty].all() and empty.sum() > clicked.sum() / 2)


def _remedy(word: str) -> str:
    return f"Correct or remove those rows, or ignore the column with {spelled(word, '')}."


def _optional(word: str, column: Column) -> Array:
    remedy = _remedy(word)
    if word == "time":
        return seconds(column, remedy)
    if word == "position":
        return values.whole_numbers(column, 0, 2**31 - 1, remedy)
    if word == "viewed":
        return values.flags(column, remedy)
    if word == "score":
        return values.scores(column, remedy)
    if word == "trial":
        return read_arms(column)
    remedy = f"Log the column as rerank returns it with {spelled('jitter')}, or rename it."
    return values.whole_numbers(values.filled(column), -1, 1, remedy).astype(np.int8)
