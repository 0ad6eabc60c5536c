"""The true click model. Lists here are arrays of users by slots, padded with -1."""

from copy import copy
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.simulation import clicking
from upliftrec.simulation.draws import Draw
from upliftrec.simulation.freshness import freshness
from upliftrec.simulation.past import Past
from upliftrec.simulation.settings import WorldSettings

KINDS = 6
"""Kinds of user. Those of a kind have similar interests, and tire alike."""
TASTES = 4
FEATURES = {"brand": 12, "style": 4}
SURFACES = {"home": 0.75, "search": 0.5, "related": 1.0}
"""Each surface's factor on click rates."""
MEAN_AMOUNT = 30.0
"""The mean of a reward that has nothing to do with the item."""

_TREND_DAYS = 3  # A trend is the sum of this many days' shocks.
_FRESH = 0.88  # By slots, k of them act as a share of 1 less this to the power of k.
_STEPS = 240  # Doses are tabulated at this many shares.
_NEVER = np.iinfo(np.int32).max
_SHAPES = {
    "fatigue": lambda share, pace: np.exp(-pace * share),
    "hump": lambda share, pace: 0.5 + 0.5 * np.exp(-(((share - 0.36 / pace) / 0.22) ** 2)),
    "binge": lambda share, pace: 0.6 + 0.4 * share ** (1 / pace),
    "flat": lambda share, pace: np.ones_like(share * pace),
}


class Truth:
    """Users, items and how they click. Nothing here grows as users x items."""

    quality: Floats
    traits: Floats
    """Items by `TASTES`."""
    taste: Floats
    """Users by `TASTES`."""
    past: Past | None = None
    """What users remember, in a world where they do."""
    _interest: Floats
    _fresh: tuple[int, Floats] | None = None

    def __init__(self, settings: WorldSettings) -> None:
        self.settings = settings
        # Separate streams, so that a change to one part leaves the others as they were.
        items, users, doses, errors = np.random.default_rng([settings.seed, 0]).spawn(4)
        self._draw_items(items)
        self._draw_users(users)
        self._draw_doses(doses)
        self._errors = _normal(errors, settings.ranker_noise, 2**16)
        self._user_key = errors.integers(2**16, size=settings.users, dtype=np.uint16)
        self._item_key = errors.integers(2**16, size=settings.items, dtype=np.uint16)
        self.base = (-2.4 if settings.multiplicative else -1.9) - settings.rarity
        if settings.multiplicative:
            # These bounds add up to less than -base, so no probability needs capping.
            self._interest, self.quality = self._interest.clip(-9, 1.2), self.quality.clip(-9, 0.7)
            self.taste, self.traits = self.taste.clip(-0.35, 0.35), self.traits.clip(-0.35, 0.35)

    def _draw_items(self, rng: np.random.Generator) -> None:
        s = self.settings
        size = np.exp(s.uneven * rng.normal(size=s.categories))
        self.first, other = rng.choice(s.categories, (2, s.items), p=size / size.sum())
        self.first[: s.categories] = np.arange(s.categories)
        # An item in one category has it twice, each counting a half.
        self.second = np.where(rng.random(s.items) < s.overlap, other, self.first)
        self.features = {name: rng.integers(n, size=s.items) for name, n in FEATURES.items()}
        brand, style = self.features.values()
        self.quality = _normal(rng, 0.25, FEATURES["brand"])[brand] + _normal(rng, 0.31, s.items)
        self.traits = _normal(rng, 0.3, FEATURES["style"], TASTES)[style]
        self.traits += _normal(rng, 0.3, s.items, TASTES)
        self.promotion = np.exp(rng.normal(0, 0.8, s.items) + self.quality)
        self.seconds = 30 * np.exp(
            rng.normal(0, 0.4, s.categories)[self.first] + rng.normal(0, 0.4, s.items)
        )
        if isinstance(s.reward, str):
            self.seconds[:] = MEAN_AMOUNT
        # Late items take the last ids, so that the ids released by any day have no gaps.
        moving = int(s.churn * s.items / 2)
        dates = rng.integers(1, s.horizon + 1, (2, moving))
        self.released, self.retired = np.zeros(s.items, int), np.full(s.items, _NEVER)
        self.released[s.items - moving :] = np.sort(dates[0])
        self.retired[rng.choice(s.items - moving, moving, replace=False)] = dates[1]
        if s.lifetime:
            self.released = (
                np.arange(s.items) * (s.horizon + s.lifetime) // s.items + 1 - s.lifetime
            )
            self.retired = self.released + s.lifetime

    def _draw_users(self, rng: np.random.Generator) -> None:
        s = self.settings
        shape = s.users, s.categories
        self.kind = rng.integers(KINDS, size=s.users)
        self._interest = _normal(rng, 0.7, KINDS, s.categories)[self.kind]
        self._interest += _normal(rng, 0.35, *shape)
        self.taste = _normal(rng, 0.42, s.users, TASTES)
        self.blind = rng.random(shape, np.float32) < s.hidden
        activity = np.exp(s.uneven * rng.normal(size=s.users))
        self.visits = np.rint(s.slates * activity / activity.mean()).clip(1, s.days).astype(int)
        self._wander = _normal(rng, s.drift, 2, *shape) if s.drift else None

    def _draw_doses(self, rng: np.random.Generator) -> None:
        s = self.settings
        pace = np.tile(rng.uniform(0.4, 1.8, s.categories), (KINDS, 1))
        if not s.multiplicative:
            pace *= rng.uniform(0.7, 1.3, pace.shape)
        share = np.linspace(0, 1, _STEPS + 1)
        shapes = list(_SHAPES.values()) if s.dose == "mixed" else [_SHAPES[s.dose]]
        self._log_dose = np.empty((KINDS, s.categories, _STEPS + 1), np.float32)
        for k, shape in enumerate(shapes):
            turn = slice(k, None, len(shapes))
            self._log_dose[:, turn] = np.log(shape(share, pace[:, turn, None]))
        if not s.multiplicative:
            self._log_dose *= 1.4  # A change in the odds moves a probability by less.

    def remembering(self, past: Past | None) -> Self:
        truth = copy(self)
        truth.past = past
        return truth

    def after(self, users: Ints, day: int, lists: Ints, viewed: Ints, click: Ints) -> Self:
        """The truth once `users` have viewed and clicked those slots of their lists."""
        if self.past is None:
            return self
        seen, passed, clicked = (np.where(x, lists, -1) for x in (viewed, viewed > click, click))
        tables = self.shares(seen), self.slots(clicked)
        return self.remembering(self.past.after(users, day, passed, clicked, *tables))

    def weariness(self, users: Ints, items: Ints, day: int) -> Floats | float:
        """What repeats and boredom take off the affinity of each user's row of items."""
        if self.past is None:
            return 0.0
        return self.past.worn(users, items) + self.both(self.past.bored(users, day), items)

    def fresh(self, day: int) -> Floats:
        """What its age and its drift add to each item's affinity."""
        if (known := self._fresh) is None or known[0] != day:
            known = self._fresh = day, freshness(self.settings, self.released, day)
        return known[1]

    def known_affinity(self, users: Ints, items: Ints, day: int) -> Floats:
        """`affinity`, less what a stale ranker does not know."""
        affinity = self.affinity(users, items, day)
        return affinity - self.fresh(day)[items] if self.settings.stale_ranker else affinity

    def available(self, day: int) -> Bools:
        return (self.released <= day) & (day < self.retired)

    def interest(self, users: Ints, day: int) -> Floats:
        """Users by categories, on the scale of `affinity`."""
        interest = self._interest[users]
        if self._wander is not None:
            angle = np.pi * day / self.settings.days
            interest += np.cos(angle) * self._wander[0, users]
            interest += np.sin(angle) * self._wander[1, users]
        return interest

    def passing(self, users: Ints, day: int) -> Floats:
        """Users by categories: what the day's trends and the visit's mood add to `interest`."""
        s = self.settings
        passing = np.zeros((len(users), s.categories), np.float32)
        if s.trends:
            shocks = Draw.TREND.normal(s.seed, 0, day - np.arange(_TREND_DAYS), s.categories)
            passing += s.trends * shocks.sum(0) / _TREND_DAYS**0.5
        if s.mood and not s.mood_averages_out:
            passing += s.mood * Draw.MOOD.normal(s.seed, day, users, s.categories)
        return passing

    def _liking(self, users: Ints, day: int) -> Floats:
        """Users by categories: all of an affinity that is not the item's own."""
        s, liking = self.settings, self.interest(users, day)
        if s.trends or s.mood:
            liking += self.passing(users, day)
        if s.eagerness:
            liking += s.eagerness * Draw.EAGERNESS.normal(s.seed, 0, users)
        return liking

    def hidden_interests(self, users: Ints, day: int) -> Bools:
        """Users by categories: in the user's top third, and unknown to the logging policy."""
        interest = self.interest(users, day)
        return self.blind[users] & (interest >= np.quantile(interest, 2 / 3, 1, keepdims=True))

    def affinity(self, users: Ints, items: Ints, day: int) -> Floats:
        """How much each user likes their row of items, before the dose. `rate` rises with it."""
        interest = self.both(self._liking(users, day), items)
        taste = np.einsum("ud,uid->ui", self.taste[users], self.traits.take(items, 0))
        return self.base + interest + self.quality[items] + taste + self.fresh(day)[items]

    def affinities(self, users: Ints, day: int) -> Floats:
        """`affinity` for every item. Call it on small blocks of users."""
        interest = self._liking(users, day) / 2
        result = self.taste[users] @ self.traits.T
        result += interest.take(self.first, 1)
        result += interest.take(self.second, 1)
        result += self.base + self.quality + self.fresh(day)
        return result

    def both(self, by_category: Floats, items: Ints) -> Floats:
        """The mean of a users by categories table over each item's categories."""
        row = np.arange(0, by_category.size, by_category.shape[1])[:, None]
        first, second = (by_category.take(row + c[items]) for c in (self.first, self.second))
        return (first + second) / 2

    def shares(self, lists: Ints) -> Floats:
        """Users by categories: the share of each list."""
        return self.slots(lists) / (lists >= 0).sum(1, keepdims=True).clip(1)

    def slots(self, lists: Ints) -> Floats:
        """Users by categories: the items of each list."""
        n_rows, n_categories = len(lists), self.settings.categories
        filled = lists >= 0
        row = np.arange(n_rows)[:, None] * n_categories
        halves = sum(
            np.bincount((row + c[lists])[filled], minlength=n_rows * n_categories)
            for c in (self.first, self.second)
        )
        return np.reshape(halves, (n_rows, n_categories)) / 2

    def log_dose(self, users: Ints, shares: Floats, length: Ints | int = 10) -> Floats:
        """Users by categories: what those shares of a list of that length add to an affinity."""
        if self.settings.dose_by == "slots":
            shares = 1 - _FRESH ** (shares * length)
        curve = self.kind[users, None] * shares.shape[1] + np.arange(shares.shape[1])
        return self._log_dose.take(curve * (_STEPS + 1) + np.rint(shares * _STEPS).astype(int))

    def monotony(self, shares: Floats) -> Floats:
        """A column: what each list's largest share takes off the affinity of all its items."""
        over = shares.max(1, keepdims=True) > self.settings.monotony_share + 1e-9
        return over * np.float32(self.settings.monotony)

    def rate(self, affinity: Floats) -> Floats:
        """The chance of a click at the top of a slate, with no rival."""
        return clicking.rate(self.settings, affinity)

    def error(self, users: Ints, items: Ints) -> Floats:
        """A ranker's lasting error on each user's row of items."""
        return self._errors[self._user_key[users, None] + self._item_key[items]]

    def ranker_score(self, users: Ints, items: Ints, day: int) -> Floats:
        """The log of the true appeal, with a lasting error, on a scale that gives nothing away."""
        appeal = np.log(self.rate(self.known_affinity(users, items, day)))
        return 40 * (appeal + self.error(users, items)) + 7

    def appeal(self, users: Ints, lists: Ints, day: int) -> Floats:
        """Each slot's affinity, after what the rest of the list and the user's past do to it."""
        shares, length = self.shares(lists), (lists >= 0).sum(1, keepdims=True)
        dose = self.both(self.log_dose(users, shares, length), lists)
        affinity = self.affinity(users, lists, day) - self.weariness(users, lists, day)
        return affinity + dose - self.monotony(shares) - self._sameness(lists)

    def _sameness(self, lists: Ints) -> Floats | float:
        """What like neighbours, and other items of its brand, take off each slot's affinity."""
        s = self.settings
        if not (s.neighbours or s.brand_fatigue):
            return 0.0
        brand = np.where(lists < 0, -1, self.features["brand"][lists])
        lost = s.brand_fatigue * np.log((brand[:, :, None] == brand[:, None]).sum(2))
        own = np.stack([self.first[lists], self.second[lists]])
        for apart in range(1, s.neighbour_reach + 1):
            alike = (own[:, None, :, apart:] == own[None, :, :, :-apart]).any((0, 1))
            lost[:, apart:] += s.neighbours * alike
        return lost

    def rates(self, users: Ints, lists: Ints, day: int) -> Floats:
        """The chance of a click on each slot, once viewed. An unavailable item gets none."""
        live = (lists >= 0) & (self.released[lists] <= day) & (day < self.retired[lists])
        appeal = self.appeal(users, lists, day)
        return clicking.chances(self.settings, appeal, live, self.first[lists])

    def clicks(self, users: Ints, lists: Ints, day: int) -> Floats:
        """Expected clicks on each slot of a list viewed in full, over surfaces and moods.

        Counting only as far as users browse would hide the harm of a worse list.
        """
        surfaces = np.mean(list(SURFACES.values())) if self.settings.context else 1.0
        return self.rates(users, lists, day).astype(np.float64) * surfaces


def _normal(rng: np.random.Generator, spread: float, *shape: int) -> Floats:
    return rng.standard_normal(shape, np.float32) * np.float32(spread)
