"""One day's visits: the state that users arrive in, and what they do with a list."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec.simulation import clicking, ranker
from upliftrec.simulation.draws import Draw
from upliftrec.simulation.settings import WorldSettings
from upliftrec.simulation.tables import Served
from upliftrec.simulation.truth import SURFACES, Truth

_CARRY_ON = {"leave": (1.0, 0.2), "scroll": (0.7, 1.0)}
"""The chance of viewing the next item, after no click and after a click."""
_FIRST_MIDNIGHT = 1_704_067_200


def day_seconds(settings: WorldSettings) -> int:
    return round(3600 * settings.day_hours)


def day_start(settings: WorldSettings, day: int) -> int:
    """In seconds since 1970."""
    return _FIRST_MIDNIGHT + day_seconds(settings) * day


def logged_day(settings: WorldSettings) -> pl.Expr:
    """The world's day on which a row of the log was served."""
    return (pl.col("timestamp") - _FIRST_MIDNIGHT) // day_seconds(settings)


@dataclass(frozen=True)
class Visits:
    truth: Truth
    users: Ints
    day: int
    surface: Ints | None
    mood: Floats | None
    """Users by categories, from -1 to 1: a mood that true clicks average over."""
    recent: Floats | None
    """Users by categories: the fading count of clicks that the logging policy reacts to."""

    @classmethod
    def draw(
        cls, truth: Truth, users: Ints, day: int, recent: Floats | None, rng: np.random.Generator
    ) -> Self:
        s = truth.settings
        surface = rng.integers(len(SURFACES), size=len(users)) if s.context else None
        mood = None
        if s.mood and s.mood_averages_out:
            mood = rng.uniform(-s.mood, s.mood, (len(users), s.categories))
        return cls(truth, users, day, surface, mood, recent)

    @property
    def slate_ids(self) -> Ints:
        return self.day * self.truth.settings.users + self.users

    @property
    def known(self) -> Bools:
        """Whether each visit is logged with its user."""
        s = self.truth.settings
        if not s.anonymous:
            return np.ones(len(self.users), bool)
        return Draw.ANONYMOUS.uniform(s.seed, self.day, self.users)[:, 0] >= s.anonymous

    def cut(self, lists: Ints) -> Ints:
        """The lists, each cut to its visit's length where lengths are mixed."""
        s = self.truth.settings
        if not s.slate_lengths:
            return lists
        lists = lists[:, : s.longest]
        which = Draw.LENGTH.uniform(s.seed, self.day, self.users) * len(s.slate_lengths)
        length = np.take(s.slate_lengths, which.astype(int))
        return np.where(np.arange(lists.shape[1]) < length, lists, -1)

    def respond(self, lists: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Which slots are viewed, and which clicked."""
        s = self.truth.settings
        chance = self.truth.rates(self.users, lists, self.day)
        if self.mood is not None:
            # This form stays within [0, 1], and averages to the rate without mood.
            chance = chance + self.truth.both(self.mood, lists) * chance * (1 - chance)
        if self.surface is not None:
            chance = chance * np.array(list(SURFACES.values()))[self.surface, None]
        click = clicking.sample(s, chance, rng)
        viewed = lists >= 0
        if s.clicking == "cascade" and s.log_viewed:
            viewed &= click.cumsum(1) == click
        if s.browsing != "all":
            carry_on = np.take(_CARRY_ON[s.browsing], click[:, :-1])
            viewed[:, 1:] &= np.logical_and.accumulate(rng.random(carry_on.shape) < carry_on, 1)
        return viewed.view(np.int8), (click & viewed).view(np.int8)

    def record(
        self, served: Served, viewed: Ints, click: Ints, rng: np.random.Generator
    ) -> pl.DataFrame:
        """The log's rows."""
        s, lists = self.truth.settings, served.lists
        logged = lists >= 0 if s.log_viewed else viewed
        kept = np.flatnonzero(logged & click.any(1, keepdims=True) if s.clicked_only else logged)
        visit, slot = np.divmod(kept, lists.shape[1])
        item, clicked = lists.take(kept), click.take(kept)
        second = rng.integers(day_seconds(s), size=len(lists))
        columns: dict[str, Array] = {
            "user_id": self.users[visit].astype(np.int32),
            "item_id": item.astype(np.int32),
            "click": clicked,
            "slate_id": self.slate_ids[visit],
            "timestamp": (day_start(s, self.day) + second)[visit],
        }
        if s.log_position:
            columns["position"] = (slot + 1).astype(np.int16)
        if s.log_viewed:
            columns["viewed"] = viewed.take(kept)
        if s.log_score:
            columns["score"] = self._scores(lists).take(kept)
        if s.reward:
            amount = clicked * self.truth.seconds[item] * self._luck(len(kept), rng)
            columns["reward"] = amount.astype(np.float32)
        rows = pl.DataFrame(columns)
        if self.surface is not None:
            rows = rows.with_columns(surface=pl.Series(list(SURFACES)).gather(self.surface[visit]))
        rows = served.carry(rows)
        if s.anonymous:
            rows = rows.with_columns(pl.when(pl.Series(self.known[visit])).then("user_id"))
        return rows

    def _scores(self, lists: Ints) -> Floats:
        if self.truth.settings.policy == "ranker":
            return ranker.scores(self.truth, self.users, lists, self.day, self.recent)
        return self.truth.ranker_score(self.users, lists, self.day)

    def _luck(self, size: int, rng: np.random.Generator) -> Floats:
        """Factors on rewards, with a mean of 1."""
        s = self.truth.settings
        if s.reward is True:
            return rng.gamma(2, 1 / 2, size)
        [own] = rng.spawn(1)  # So that the clicks are the same whatever the amounts.
        if s.reward == "lognormal":
            return own.lognormal(-(s.reward_sigma**2) / 2, s.reward_sigma, size)
        return (1 + own.pareto(s.reward_tail, size)) * (1 - 1 / s.reward_tail)
