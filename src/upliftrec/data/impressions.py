"""An impression log as arrays."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec.data.ragged import Ragged, gather, offsets, owners

Kind = Literal["click", "reward", "rating"]


@dataclass(frozen=True)
class Impressions:
    """One row per item served, grouped by user.

    A user's rows run in order of time, a slate's rows staying together at the slate's first time.
    Ties break by slate id, position, item and then the remaining columns, so that the order of the
    source's rows cannot matter. Only a log with neither time nor slates keeps its source's order.
    """

    indptr: Ints
    """User u's rows are `indptr[u]:indptr[u + 1]` (int64)."""
    item: Ints
    """Item codes (int32)."""
    outcome: Floats
    """0 or 1, or a non-negative reward (float32)."""
    n_items: int
    kind: Kind = "click"
    rating: Floats | None = None
    """In a rating log, the rating minus the threshold (float32)."""
    slate: Ints | None = None
    """Each slate's id, or a hash of it (int32)."""
    time: Floats | None = None
    """Seconds (float64)."""
    position: Ints | None = None
    """As logged: non-negative, and from 0 or from 1 (int32)."""
    viewed: Bools | None = None
    score: Floats | None = None
    """The ranker's score at the time (float32)."""
    context: Ints | None = None
    """Rows by context columns (int32), coded below `n_contexts` across columns. -1 is unknown."""
    n_contexts: int = 0
    jitter: Ints | None = None
    """+1 or -1 where a coin gave this row's category one slot more or fewer, else 0 (int8)."""
    trial: Ints | None = None
    """The arm that the row was served under, as `data.trials.read_arms` codes it (int8)."""

    @property
    def n_users(self) -> int:
        return len(self.indptr) - 1

    @property
    def user(self) -> Ints:
        """The user of each row."""
        return owners(self.indptr)

    def __len__(self) -> int:
        return len(self.item)

    def users_between(self, start: int, stop: int) -> Self:
        """A view of consecutive users, renumbered from 0."""
        indptr = self.indptr[start : stop + 1]
        return self._rows(indptr - indptr[0], slice(indptr[0], indptr[-1]))

    def take_users(self, users: Ints) -> Self:
        """A copy of the chosen users, renumbered from 0."""
        return self._rows(*gather(self.indptr, users))

    def filter(self, keep: Bools) -> Self:
        """The chosen rows. Every user keeps their code."""
        return self._rows(offsets(keep)[self.indptr], keep)  # type: ignore[arg-type]

    def latest(self, count: int) -> Self:
        """Each user's last `count` rows."""
        return self.filter(self.indptr[self.user + 1] - np.arange(len(self)) <= count)

    def clicked(self) -> Ragged:
        """Each user's distinct items with a positive outcome."""
        positive = np.flatnonzero(self.outcome > 0)
        return Ragged.from_pairs(self.user[positive], self.item[positive], self.n_users)

    def seen(self) -> Ragged:
        """Each user's distinct items, less any that the log marks as not viewed."""
        rows = slice(None) if self.viewed is None else self.viewed
        return Ragged.from_pairs(self.user[rows], self.item[rows], self.n_users)

    def _rows(self, indptr: Ints, rows: Array | slice) -> Self:
        columns = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        taken: dict[str, Any] = {
            name: x[rows] for name, x in columns.items() if isinstance(x, np.ndarray)
        }
        return replace(self, indptr=indptr, **taken)
