"""Rows with no user. Each slate of them is an anonymous visitor, who is coded after the users."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.ids import Ids
from upliftrec.data.impressions import Impressions
from upliftrec.data.plain import short_list
from upliftrec.data.ragged import Ragged
from upliftrec.data.tables import Column
from upliftrec.data.values import missing
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

logger = logging.getLogger("upliftrec")

VISITOR = "\U0010ffff"
"""Starts a visitor's key. It is no character, and sorts after all that are."""


@dataclass(frozen=True)
class Roster:
    """The people of a table, in the order of their codes: users, and then visitors."""

    users: Ids
    visitors: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    """The slate of each, as text in ascending order. It is empty text if there is none."""

    def __len__(self) -> int:
        return len(self.users) + len(self.visitors)

    @cached_property
    def series(self) -> pl.Series:
        """Everyone's id, which for a visitor is null."""
        return self.users.series.extend_constant(None, len(self.visitors))

    def codes_in(self, known: Ids) -> Ints:
        """Everyone's code among `known`, or -1 (int64)."""
        codes = np.arange(len(known)) if self.users is known else known.find(self.users)
        return np.r_[codes, np.full(len(self.visitors), -1)].astype(np.int64)

    def keys(self) -> Ids:
        """Ids with the same codes, by which visitors can be matched and ordered across tables."""
        return self.users.union(Ids.of(VISITOR + self.visitors)[0])

    @classmethod
    def from_keys(cls, keys: Ids) -> Self:
        """The inverse of `keys`. The users' ids may come back as text."""
        count = int(keys.words.str.starts_with(VISITOR).sum())
        if not count:
            return cls(keys)
        users = Ids.of(keys.series.head(len(keys) - count))[0]
        return cls(users, keys.words.tail(count).str.strip_prefix(VISITOR))


def is_anonymous(user: object) -> bool:
    """Whether one value is what a table would hold for no user.

    >>> [is_anonymous(user) for user in (None, float("nan"), " ", 0, "null")]
    [True, True, True, False, False]
    """
    if isinstance(user, str):
        return not user.strip()
    return user is None or (isinstance(user, float | np.floating) and bool(np.isnan(user)))


def read_optional_ids(column: Column) -> tuple[Ids, Ints]:
    """As `Ids.read`, but a row with no id has the code -1."""
    if short_list(column.given) is None and not column.values.null_count():
        try:
            return Ids.read(column)
        except InputError:
            if missing(column) is None:
                raise
    if (empty := missing(column)) is None:
        return Ids.read(column)
    codes = np.full(len(empty), -1, np.int32)
    ids, codes[~empty] = Ids.read(column.only(~empty))
    return ids, codes


def recoded(codes: Ints, own: Ids, known: Ids) -> Ints:
    """Codes among `own` as codes among `known`. -1 stands for an unknown id, and for none."""
    return np.append(known.find(own), np.int32(-1))[codes]


def read_roster(user: Column, slate: Column | None = None) -> tuple[Roster, Ints]:
    """The people of a table that is not a log, and each row's code.

    Rows with no user are one visitor for each slate, and those with no slate either are one.
    """
    users, codes = read_optional_ids(user)
    anonymous = np.flatnonzero(codes < 0)
    if not len(anonymous):
        return Roster(users), codes
    if slate is None:
        return _with_visitors(users, codes, pl.Series([""]), np.zeros(len(anonymous), int))
    return _with_visitors(users, codes, *_slate_names(slate, anonymous))


def find_visitors(
    users: Ids,
    codes: Ints,
    slate: Column | None,
    time: Floats | None,
    place: Ints,
    clicked: Bools | None = None,
) -> tuple[Roster, Ints]:
    """The people of a log whose rows with no user have the code -1, and each row's code.

    It needs `slate` or `time`. `place` is each row's position, or else its item. A slate id with
    one place twice has been used again, as ids that count each person's slates are, and so its
    rows are told apart by time. Nothing depends on other slates, so a log can be read in parts.
    A row that is `clicked` may be a second row of its impression, and so is no sign of that.
    """
    anonymous = np.flatnonzero(codes < 0)
    entry: Ints
    names, entry = pl.Series([""]), np.zeros(len(anonymous), np.int32)
    if slate is not None:
        names, entry = _slate_names(slate, anonymous)
    if time is not None:
        shown = slice(None) if clicked is None else ~clicked[anonymous]
        by_time = _repeats(entry[shown], place[anonymous][shown], len(names))
        by_time |= (names == "").to_numpy()
        timed = by_time[entry]
        moments, moment = np.unique(time[anonymous[timed]], return_inverse=True)
        keys = entry[timed].astype(np.int64) * len(moments) + moment
        pairs, pair = np.unique(keys, return_inverse=True)
        which, when = np.divmod(pairs, max(len(moments), 1))
        entry[timed] = len(names) + pair
        names = pl.concat(
            [names, names.gather(which) + "\1" + pl.Series(moments[when]).cast(pl.String)]
        )
    return _with_visitors(users, codes, names, entry)


class Tally(NamedTuple):
    """A log's visitors. Those of its parts add up."""

    visitors: int
    rows: int
    mixed_rows: int
    """Those of visitors who have one place twice, and so may be several people."""

    @classmethod
    def of(cls, log: Impressions, n_users: int) -> Self:
        own = log.users_between(n_users, log.n_users)
        place = own.item if own.position is None else own.position
        mixed = _repeats(own.user, place, own.n_users)
        return cls(own.n_users, len(own), int(np.diff(own.indptr)[mixed].sum()))

    def report(self, name: str) -> None:
        """Count them in one message, or refuse a log in which most cannot be told apart."""
        if not self.rows:
            return
        found = f"{name}: {counted(self.rows, 'row')} with no user"
        mixed = f"{self.mixed_rows:,} of them are in slates that hold a position or an item twice"
        if self.mixed_rows > self.rows / 2:
            raise InputError(
                f"{found} cannot be told apart by visitor: {mixed}. Give each of their slates an "
                f"id that no other has, and name that column with {spelled('slate')}. If one slate "
                f"does repeat its positions, ignore them with {spelled('position', '')}."
            )
        logger.warning(
            f"{found}, taken as {counted(self.visitors, 'anonymous visitor')}, one for each slate."
            + (f" {mixed}, and so may mix several people." if self.mixed_rows else "")
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _slate_names(slate: Column, rows: Ints) -> tuple[pl.Series, Ints]:
    """Slate ids as text, the first of them empty, and the entry of each of `rows`."""
    if slate.values.dtype.is_temporal():
        slate = Column(slate.values.to_physical(), slate.table)
    ids, codes = read_optional_ids(slate)
    used, entry = np.unique(np.r_[-1, codes[rows]], return_inverse=True)
    return pl.concat([pl.Series([""]), ids.decode(used[1:]).cast(pl.String)]), entry[1:]


def _with_visitors(users: Ids, codes: Ints, names: pl.Series, entry: Ints) -> tuple[Roster, Ints]:
    """`entry` is the name of each row whose code is -1."""
    used = np.flatnonzero(np.bincount(entry))
    used = used[names.gather(used).arg_sort().to_numpy()]
    code = np.empty(len(names), np.int32)
    code[used] = len(users) + np.arange(len(used))
    codes[codes < 0] = code[entry]
    return Roster(users, names.gather(used)), codes


def _repeats(owner: Ints, place: Ints, n_owners: int) -> Bools:
    """Which owners have one place twice."""
    distinct = Ragged.from_pairs(owner, place, n_owners).lengths
    return distinct < np.bincount(owner, minlength=n_owners)
