"""The users of one call: their codes, their histories, and the method that serves them."""

from hashlib import blake2b
from secrets import randbits
from typing import Any, NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Ints
from upliftrec._native.seeds import mix
from upliftrec.data.bookmarks import since
from upliftrec.data.ids import Ids, plain_id
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged
from upliftrec.data.tables import Source
from upliftrec.data.visitors import VISITOR, Roster
from upliftrec.methods.protocol import Method
from upliftrec.model.inventory import Inventory
from upliftrec.model.recent import NewItems, read_for_many, read_for_one
from upliftrec.model.state import State


class Recipients(NamedTuple):
    state: State
    ids: Any
    """A sequence of the users' ids. Anonymous visitors come last, and have None."""
    fitted: Ints
    """Their codes in the fit, or -1 (int64)."""
    method: Method
    users: Ints
    """Their codes in `method`, which differ once it has taken in recent impressions."""
    recent: Impressions | None = None
    slates: Any = ("",)
    """The slate of each visitor as text, or empty text. The default suits a call for one list."""
    new: NewItems | None = None
    """The items of `recent` that the inventory lacks."""

    @classmethod
    def of(cls, state: State, people: Roster) -> Self:
        codes = people.codes_in(state.users.ids)
        return cls(state, people.series, codes, state.method, codes, None, people.visitors)

    def with_recent(
        self, source: Source, inventory: Inventory, ids: Ids | None = None, interests: bool = True
    ) -> Self:
        """Take in the impressions since the fit. `ids` are these users, if there are several.

        `interests` is as for `Method.fold_in`.
        """
        if isinstance(source, list | dict) and not source:
            return self
        state, fitted = self.state, self.fitted
        if ids is None:
            recent, new = read_for_one(source, state.shared, inventory, self.ids[0])
        else:
            recent, new = read_for_many(source, state.shared, inventory, ids, len(fitted))
        recent = since(state.users.last, fitted, recent)
        if not len(recent):
            return self
        method, users = self.method, self.users
        if interests or not method.ignores_recent(fitted, recent):
            method = method.fold_in(
                fitted, recent, inventory.catalog, new and new.categories, interests
            )
            users = np.arange(len(fitted))
        return type(self)(state, self.ids, fitted, method, users, recent, self.slates, new)

    def part(self, span: slice) -> Self:
        recent = self.recent and self.recent.users_between(span.start, span.stop)
        named = len(self.fitted) - len(self.slates)
        slates = self.slates[max(span.start - named, 0) : max(span.stop - named, 0)]
        ids, fitted, users = self.ids[span], self.fitted[span], self.users[span]
        return type(self)(self.state, ids, fitted, self.method, users, recent, slates, self.new)

    @property
    def unknown(self) -> Bools:
        """Who gets the population's estimates."""
        if self.recent is None:
            return self.fitted < 0
        return (self.fitted < 0) & (np.diff(self.recent.indptr) == 0)

    def history(self, kind: str) -> Ragged:
        """Each user's "clicked" or "seen" items, recent ones included, or "none"."""
        if kind == "none":
            return Ragged.empty(len(self.fitted))
        items: Ragged = getattr(self.state.users, kind)
        if len(self.fitted) != len(items) or (self.fitted != np.arange(len(items))).any():
            items = items.take(self.fitted)
        if self.recent is None:
            return items
        more: Ragged = getattr(self.recent, kind)()
        rows, values = np.r_[items.rows, more.rows], np.r_[items.values, more.values]
        return Ragged.from_pairs(rows, values, len(items))

    def excluded(self, exclude: str | None) -> Ragged | None:
        """The candidates that the option `exclude` leaves out of each user's list."""
        return None if exclude is None or exclude == "none" else self.history(exclude)

    def keys(self, seed: int) -> Ints:
        """A hash of the seed and each user's id, the same in any batch, process and model.

        A visitor's slate stands in for an id. With neither, every call is another visitor's.
        """
        slates = iter(self.slates)
        numbers = (_visitor(next(slates)) if x is None else _number(plain_id(x)) for x in self.ids)
        return np.array([mix(seed, number) for number in numbers], np.int64)


def _visitor(slate: str) -> int:
    return _number(VISITOR + slate) if slate else randbits(63)


def _number(key: int | str) -> int:
    if isinstance(key, int):
        return key
    return int.from_bytes(
        blake2b(key.encode(errors="replace"), digest_size=8).digest(), "little", signed=True
    )
