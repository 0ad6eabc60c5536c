"""What each user's earlier slates say of each category.

An interest is the user's clicks in a category over those expected, shrunk by multivariate
credibility (Jewell 1974), so that liking one category is evidence about those that go with it.
"""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec.dose.rows import SlateRows

FEATURES = INTEREST, USUAL_SHARE = range(2)
_OBSERVED, _EXPECTED, _SHOWN = range(2, 5)
PARTS = 5
"""A history is users by `PARTS` by categories (float32). Its first parts are the features."""

_REFRESH = 1.2  # Interests are solved again when a user's evidence has grown by this factor.
_LEAST_VARIANCE = 0.02


def blank(n_users: int, n_categories: int) -> Floats:
    return np.zeros((n_users, PARTS, n_categories), np.float32)


def advance(rows: SlateRows, covariance: Floats, history: Floats, record: bool = False) -> Floats:
    """Add the rows to `history`, in place. With `record`, returns each entry's features before."""
    slates = rows.slates
    past = np.zeros((len(slates.share) * record, len(FEATURES)), np.float32)
    add_rows(
        rows.user_slates, slates.indptr, slates.categories.indptr, rows.category, slates.portion,
        rows.log.outcome, rows.expected, np.linalg.inv(covariance), history, past, False,
    )  # fmt: skip
    return past


@kernel
def add_rows(
    user_ptr: Ints, slate_ptr: Ints, entry_ptr: Ints, category: Ints, portion: Floats,
    outcome: Floats, expected: Floats, precision: Floats, history: Floats, past: Floats,
    keeps_usual: bool,
) -> None:  # fmt: skip
    n = len(precision)
    system = np.empty((n, n + 1))
    for user in range(len(user_ptr) - 1):
        own = history[user]
        evidence = solved = shown = 0.0
        for c in range(n):
            shown += own[_SHOWN, c]
        for slate in range(user_ptr[user], user_ptr[user + 1]):
            first, last = slate_ptr[slate], slate_ptr[slate + 1]
            if len(past):
                if evidence > _REFRESH * solved + 0.5:
                    _solve_interests(own, precision, system)
                    solved = evidence
                for entry in range(entry_ptr[first], entry_ptr[last]):
                    c = category[entry]
                    past[entry, INTEREST] = own[INTEREST, c]
                    past[entry, USUAL_SHARE] = _usual_share(own[_SHOWN, c], shown, n)
            for row in range(first, last):
                for entry in range(entry_ptr[row], entry_ptr[row + 1]):
                    c, part = category[entry], portion[entry]
                    if c < n:
                        own[_OBSERVED, c] += part * outcome[row]
                        own[_EXPECTED, c] += part * expected[row]
                        own[_SHOWN, c] += part
                        evidence, shown = evidence + part * expected[row], shown + part
        if slate_ptr[user_ptr[user + 1]] > slate_ptr[user_ptr[user]] and not len(past):
            _solve_interests(own, precision, system)
            for c in range(0 if keeps_usual else n):
                own[USUAL_SHARE, c] = _usual_share(own[_SHOWN, c], shown, n)


@step
def _usual_share(in_category: float, in_all: float, n_categories: int) -> float:
    """The log of a category's share so far over an even share, with one row added to each."""
    return np.log((in_category + 1) / (in_all / n_categories + 1))


@step
def _solve_interests(own: Floats, precision: Floats, system: Floats) -> None:
    """The best linear predictor of each category's multiplier, by Gaussian elimination."""
    n = len(precision)
    for a in range(n):
        for b in range(a, n):
            system[a, b] = precision[a, b]
        system[a, a] += own[_EXPECTED, a]
        system[a, n] = own[_OBSERVED, a] - own[_EXPECTED, a]
    for a in range(n):
        for b in range(a + 1, n):
            factor = system[a, b] / system[a, a]
            for k in range(np.uint64(b), np.uint64(n + 1)):
                system[b, k] -= factor * system[a, k]
    for a in range(n - 1, -1, -1):
        for b in range(a + 1, n):
            system[a, n] -= system[a, b] * system[b, n]
        system[a, n] /= system[a, a]
        own[INTEREST, a] = np.log(max(1 + system[a, n], 0.2))


class Moments(NamedTuple):
    """Categories by categories: sums over users of products of residuals in different slates.

    Whatever lasts only for one slate, such as chance or a mood, does not show in them.
    """

    products: Floats
    squares: Floats
    """Of each user's products, for their errors."""
    weights: Floats
    """What the products would be if the covariance were 1."""

    def covariance(self, conditional: bool) -> Floats:
        """Of users' interests. Each cell is shrunk toward its like as far as it is uncertain."""
        n = len(self.weights)
        weights = self.weights + 1e-9
        value, noise = self.products / weights, (self.squares + weights) / weights**2
        shrunk = np.zeros((n, n))
        for cells in (np.eye(n, dtype=bool), ~np.eye(n, dtype=bool))[: min(n, 2)]:
            mean = self.products[cells].sum() / (weights[cells].sum() + 1)
            apart, error = value[cells] - mean, noise[cells]
            spread = max(np.average(apart**2 - error, weights=(error + 0.01) ** -2), 0)
            shrunk[cells] = mean + apart * spread / (spread + error)
        sizes, directions = np.linalg.eigh(shrunk)
        covariance = (directions * np.clip(sizes, _LEAST_VARIANCE, n)) @ directions.T
        # Given its slate's total, a click says nothing of how much its user clicks overall.
        return covariance + conditional


def moments(rows: SlateRows) -> Moments:
    slates, sums = rows.slates, np.zeros((3, rows.n_categories, rows.n_categories))
    _moments(
        rows.user_slates, slates.indptr, slates.categories.indptr, rows.category, slates.portion,
        rows.log.outcome, rows.expected, sums,
    )  # fmt: skip
    return Moments(*sums)


@kernel
def _moments(
    user_ptr: Ints, slate_ptr: Ints, entry_ptr: Ints, category: Ints, portion: Floats,
    outcome: Floats, expected: Floats, sums: Floats,
) -> None:  # fmt: skip
    n = sums.shape[1]
    earlier, crossed = np.zeros((2, n)), np.zeros((2, n, n))
    for user in range(len(user_ptr) - 1):
        if user_ptr[user + 1] - user_ptr[user] < 2:
            continue
        for slate in range(user_ptr[user], user_ptr[user + 1]):
            for adding in (False, True):
                for row in range(slate_ptr[slate], slate_ptr[slate + 1]):
                    for entry in range(entry_ptr[row], entry_ptr[row + 1] * (expected[row] > 0)):
                        c, mean = category[entry], portion[entry] * expected[row]
                        residual = portion[entry] * outcome[row] - mean
                        if adding:
                            earlier[0, c] += residual
                            earlier[1, c] += mean
                        for d in range(0 if adding else n):
                            crossed[0, c, d] += residual * earlier[0, d]
                            crossed[1, c, d] += mean * earlier[1, d]
        for c in range(n):
            for d in range(n):
                # A user with many clicks still shows only one draw of the interests.
                weight = 1 / ((1 + earlier[1, c] / 4) * (1 + earlier[1, d] / 4))
                product = weight * (crossed[0, c, d] + crossed[0, d, c])
                sums[0, c, d] += product
                sums[1, c, d] += product * product
                sums[2, c, d] += weight * (crossed[1, c, d] + crossed[1, d, c])
        for c in range(n):
            earlier[0, c] = earlier[1, c] = 0
            for d in range(n):
                crossed[0, c, d] = crossed[1, c, d] = 0
