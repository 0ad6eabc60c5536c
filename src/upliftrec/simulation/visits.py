"""One day's visits: the state that users arrive in, and what they do with a list."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Floats, Ints
from upliftrec.simulation.truth import SURFACES, Truth

_CARRY_ON = {"leave": (1.0, 0.2), "scroll": (0.7, 1.0)}
"""The chance of viewing the next item, after no click and after a click."""
_FIRST_MIDNIGHT = 1_704_067_200
_DAY = 86_400


@dataclass(frozen=True)
class Visits:
    truth: Truth
    users: Ints
    day: int
    surface: Ints | None
    mood: Floats | None
    """Users by categories, from -1 to 1."""

    @classmethod
    def draw(cls, truth: Truth, users: Ints, day: int, rng: np.random.Generator) -> Self:
        s = truth.settings
        surface = rng.integers(len(SURFACES), size=len(users)) if s.context else None
        mood = rng.uniform(-s.mood, s.mood, (len(users), s.categories)) if s.mood else None
        return cls(truth, users, day, surface, mood)

    @property
    def slate_ids(self) -> Ints:
        return self.day * self.truth.settings.users + self.users

    def respond(self, lists: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Which slots are viewed, and which clicked."""
        chance = self.truth.rates(self.users, lists, self.day)
        if self.mood is not None:
            # This form stays within [0, 1], and averages to the rate without mood.
            chance = chance + self.truth.both(self.mood, lists) * chance * (1 - chance)
        if self.surface is not None:
            chance = chance * np.array(list(SURFACES.values()))[self.surface, None]
        click = rng.random(lists.shape, np.float32) < chance
        viewed = lists >= 0
        if self.truth.settings.browsing != "all":
            carry_on = np.take(_CARRY_ON[self.truth.settings.browsing], click[:, :-1])
            viewed[:, 1:] &= np.logical_and.accumulate(rng.random(carry_on.shape) < carry_on, 1)
        return viewed.view(np.int8), (click & viewed).view(np.int8)

    def record(
        self, lists: Ints, viewed: Ints, click: Ints, rng: np.random.Generator
    ) -> pl.DataFrame:
        """The log's rows."""
        truth, s = self.truth, self.truth.settings
        kept = np.flatnonzero(lists >= 0 if s.log_viewed else viewed)
        visit, slot = np.divmod(kept, lists.shape[1])
        item, clicked = lists.take(kept), click.take(kept)
        second = rng.integers(_DAY, size=len(lists))
        columns: dict[str, Array] = {
            "user_id": self.users[visit].astype(np.int32),
            "item_id": item.astype(np.int32),
            "click": clicked,
            "slate_id": self.slate_ids[visit],
            "timestamp": (_FIRST_MIDNIGHT + _DAY * self.day + second)[visit],
        }
        if s.log_position:
            columns["position"] = (slot + 1).astype(np.int16)
        if s.log_viewed:
            columns["viewed"] = viewed.take(kept)
        if s.log_score:
            columns["score"] = truth.ranker_score(self.users, lists, self.day).take(kept)
        if s.reward:
            watched = clicked * truth.seconds[item] * rng.gamma(2, 1 / 2, len(kept))
            columns["reward"] = watched.astype(np.float32)
        rows = pl.DataFrame(columns)
        if self.surface is None:
            return rows
        return rows.with_columns(surface=pl.Series(list(SURFACES)).gather(self.surface[visit]))
