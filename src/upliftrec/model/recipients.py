"""The users of one call: their codes, their histories, and the method that serves them."""

from hashlib import blake2b
from itertools import repeat
from secrets import randbits
from typing import Any, NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Ints
from upliftrec._native.seeds import mix
from upliftrec.data.bookmarks import since
from upliftrec.data.ids import Ids, plain_id
from upliftrec.data.impressions import Impressions
from upliftrec.data.pages import Requests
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
    """A sequence of the users' ids, one for each list. Anonymous visitors have None."""
    fitted: Ints
    """Their codes in the fit, or -1 (int64)."""
    method: Method
    users: Ints
    """Their codes in `method`, which differ once it has taken in recent impressions."""
    recent: Impressions | None = None
    slates: Any = None
    """A sequence of the lists' slate ids as text, which is empty for none. None if none has one."""
    new: NewItems | None = None
    """The items of `recent` that the inventory lacks."""
    person: Ints | None = None
    """Each list's user in `recent`, if they are not in the same order."""

    @classmethod
    def of(cls, state: State, people: Roster) -> Self:
        codes = people.codes_in(state.users.ids)
        return cls(state, people.series, codes, state.method, codes)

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

    def for_requests(self, requests: Requests) -> Self:
        """With an entry for each request of these people."""
        if requests.slates is None:
            return self
        return self.part(requests.person)._replace(slates=requests.slates)

    def part(self, lists: slice | Ints) -> Self:
        some = np.arange(lists.start, lists.stop) if isinstance(lists, slice) else lists
        return self._replace(
            ids=self.ids[lists],
            fitted=self.fitted[lists],
            users=self.users[lists],
            slates=None if self.slates is None else self.slates[lists],
            person=some if self.person is None else self.person[lists],
        )

    @property
    def unknown(self) -> Bools:
        """Who gets the population's estimates."""
        if self.recent is None:
            return self.fitted < 0
        has_none = np.diff(self.recent.indptr) == 0
        return (self.fitted < 0) & (has_none if self.person is None else has_none[self.person])

    def history(self, kind: str) -> Ragged:
        """Each user's "clicked" or "seen" items, recent ones included, or "none"."""
        if kind == "none":
            return Ragged.empty(len(self.fitted))
        items: Ragged = getattr(self.state.users, kind)
        if len(self.fitted) != len(items) or (self.fitted != np.arange(len(items))).any():
            items = items.take(self.fitted)
        if self.recent is None:
            return items
        recent = self.recent if self.person is None else self.recent.take_users(self.person)
        return united(items, getattr(recent, kind)())

    def excluded(self, exclude: str | None) -> Ragged | None:
        """The candidates that the option `exclude` leaves out of each user's list."""
        return None if exclude is None or exclude == "none" else self.history(exclude)

    def keys(self, seed: int) -> Ints:
        """A hash of the seed and each list's ids, the same in any batch, process and model.

        With neither a user nor a slate id, every call is another visitor's.
        """
        slates = repeat("") if self.slates is None else self.slates
        return np.array([_key(seed, *ids) for ids in zip(self.ids, slates, strict=False)], np.int64)


def united(first: Ragged, second: Ragged) -> Ragged:
    """Each row's distinct values in either, in ascending order."""
    rows, values = np.r_[first.rows, second.rows], np.r_[first.values, second.values]
    return Ragged.from_pairs(rows, values, len(first))


def _key(seed: int, user: object, slate: str) -> np.int64:
    if user is None:
        return mix(seed, _number(VISITOR + slate) if slate else randbits(63))
    key = mix(seed, _number(plain_id(user)))
    return mix(key, _number(slate)) if slate else key


def _number(key: int | str) -> int:
    if isinstance(key, int):
        return key
    return int.from_bytes(
        blake2b(key.encode(errors="replace"), digest_size=8).digest(), "little", signed=True
    )
