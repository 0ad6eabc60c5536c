"""The `mix` policy. It shows more of what it knows a user likes, which confounds the log."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.simulation.truth import Truth
from upliftrec.simulation.visits import Visits

_BLIND_BELIEF = -1.8
_STEADINESS = np.array([6.0, 12.0, 3.0])
"""By surface, how close a visit's shares stay to the user's usual ones."""
_MOOD_PULL = 2.0
_REDRAWS_IN_CATEGORY = 6


class MixPolicy:
    """Draws each visit's mix of categories, then items of those categories by promotion."""

    def __init__(self, truth: Truth) -> None:
        self.truth = truth
        s = truth.settings
        self.favour = np.random.default_rng([s.seed, 1]).normal(0, 0.4, s.categories)
        self.favour += 0.5 * np.log(np.bincount(truth.first))
        self.by_category = np.argsort(truth.first, kind="stable")

    def slates(self, visits: Visits, rng: np.random.Generator) -> Ints:
        """One slate per visit, of the greatest length."""
        s = self.truth.settings
        today = _DayCatalog(self, visits.day)
        mix = self._mix(visits, rng) * today.stocked
        mix /= mix.sum(1, keepdims=True)
        slots = rng.multinomial(s.longest, mix)
        row, category = np.nonzero(slots)
        taken = slots[row, category]
        wanted = np.repeat(category, taken).reshape(-1, s.longest)
        if s.best_first:
            pool = today.draw(np.repeat(category[:, None], s.longest, 1), rng)
            score = self.truth.ranker_score(visits.users[row], pool, visits.day)
            pool = _by_descending(pool, np.where(repeats(pool), -np.inf, score))
            slates = pool[np.arange(pool.shape[1]) < taken[:, None]].reshape(wanted.shape)
        else:
            slates = today.draw(wanted, rng)
        today.replace_repeats(slates, wanted, rng)
        if s.best_first:
            return _by_descending(slates, self.truth.ranker_score(visits.users, slates, visits.day))
        # The categories that the visit leans to tend to come first, so position confounds too.
        return _by_descending(slates, np.take_along_axis(mix, wanted, 1) + rng.random(wanted.shape))

    def with_spares(self, slates: Ints, day: int, rng: np.random.Generator) -> Ints:
        """Each slate, then more of its categories and of any others. Repeats are -1."""
        today = _DayCatalog(self, day)
        own = self.truth.first[slates]
        others = rng.choice(np.flatnonzero(today.stocked), (len(slates), 2 * slates.shape[1]))
        items = np.hstack([slates, today.draw(np.hstack([own, own, others]), rng)])
        return np.where(repeats(items), -1, items)

    def _mix(self, visits: Visits, rng: np.random.Generator) -> Floats:
        truth = self.truth
        interest = truth.interest(visits.users, visits.day)
        belief = 1.3 * np.where(truth.blind[visits.users], _BLIND_BELIEF, interest) + self.favour
        belief += _MOOD_PULL * truth.passing(visits.users, visits.day)
        if visits.recent is not None:
            belief += truth.settings.reaction * np.log1p(visits.recent)
        if visits.mood is not None:
            belief += _MOOD_PULL * visits.mood
        usual = np.exp(belief)
        usual /= usual.sum(1, keepdims=True)
        steadiness = _STEADINESS[0 if visits.surface is None else visits.surface[:, None]]
        return rng.standard_gamma(steadiness * usual + 0.16 / usual.shape[1]) + 1e-12


class _DayCatalog:
    """The items available on one day, ready to be drawn by category."""

    def __init__(self, policy: MixPolicy, day: int) -> None:
        truth = policy.truth
        self.items = policy.by_category[truth.available(day)[policy.by_category]]
        category, weight = truth.first[self.items], truth.promotion[self.items]
        # Each item fills a number of tickets that follows its promotion: a draw is one look-up.
        tickets = np.ceil(4 * weight).clip(max=200).astype(int)
        self.tickets = np.repeat(self.items.astype(np.int32), tickets)
        self.count = np.bincount(category, tickets, truth.settings.categories).astype(int)
        self.start = self.count.cumsum() - self.count
        self.stocked = self.count > 0

    def draw(self, category: Ints, rng: np.random.Generator) -> Ints:
        offset = (rng.random(category.shape) * self.count[category]).astype(int)
        return self.tickets[self.start[category] + offset]

    def replace_repeats(self, slates: Ints, wanted: Ints, rng: np.random.Generator) -> None:
        """Redraw from the same category at first, then from anywhere: it may have run out."""
        rows, tries = np.arange(len(slates)), 0
        while len(rows):
            again, slot = np.nonzero(repeats(slates[rows]))
            again = rows[again]
            slates[again, slot] = (
                self.draw(wanted[again, slot], rng)
                if tries < _REDRAWS_IN_CATEGORY
                else rng.choice(self.items, len(again))
            )
            rows, tries = np.unique(again), tries + 1


def repeats(items: Ints) -> Bools:
    """Whether each entry has appeared earlier in its row.

    >>> repeats(np.array([[4, 2, 4, 4]]))
    array([[False, False,  True,  True]])
    """
    width = items.shape[1]
    keys = np.sort(items.astype(np.int64) << 16 | np.arange(width), 1)
    row, place = np.nonzero(keys[:, 1:] >> 16 == keys[:, :-1] >> 16)
    found = np.zeros(items.shape, bool)
    found[row, keys[row, place + 1] & 0xFFFF] = True
    return found


def _by_descending(items: Ints, key: Floats) -> Ints:
    return np.take_along_axis(items, np.argsort(-key, 1), 1)
