"""Poisson regression, and the conditional logit that it becomes with a free level for each stratum.

Both are quasi-likelihoods: they need only the mean to be right (Wooldridge 1999), so they serve
independent clicks, one choice among the rows, and rewards. Errors are clustered by user.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec._native.blocks import Blocks
from upliftrec._native.jit import kernel, step
from upliftrec._native.threads import spans
from upliftrec.data.ragged import offsets
from upliftrec.errors import require

Column = tuple[Array | int, Array | float]
"""For each entry, which coefficient it has and what multiplies that coefficient."""

TOLERANCE = 0.01
"""A fit has converged when the next step is this short, in squared standard errors."""
MOST_PASSES = 40
_SCORE, _HESSIAN, _CLUSTERED = range(3)


class Design(NamedTuple):
    """Users hold strata, strata hold rows, and a row is the sum of its entries."""

    user_ptr: Ints
    stratum_ptr: Ints
    entry_ptr: Ints
    index: Ints  # type: ignore[assignment]
    value: Floats
    """Both entries by columns."""
    outcome: Floats
    offset: Floats
    conditional: bool
    """Whether each stratum has a free level."""
    context: Ints | None = None
    """Each row's codes, to divide the rows by."""

    @classmethod
    def of(
        cls,
        columns: Iterable[Column],
        outcome: Floats,
        keep: Bools,
        users: Ints,
        strata: Ints | None,
        entries: Ints | None = None,
        offset: Floats | None = None,
    ) -> Self:
        """The rows in `keep`. `users` and `strata` are runs of rows, and `entries` those of a row.

        A column's arrays may be by row or by entry. Without strata it is a plain Poisson fit.
        """
        lengths = np.ones(len(keep), np.int64) if entries is None else np.diff(entries)
        rows = np.repeat(np.flatnonzero(keep), lengths[keep])
        taken = {len(keep): rows, lengths.sum(): np.flatnonzero(np.repeat(keep, lengths))}
        portion = (1 / lengths[rows]).astype(np.float32)

        def kept(x: Array | float) -> Array | float:
            return x.take(taken[len(x)]) if isinstance(x, np.ndarray) else x

        index, value = [], []
        for at, x in columns:
            index.append(np.broadcast_to(np.asarray(kept(at)).astype(np.uint16), len(rows)))
            value.append(np.multiply(portion, kept(x), dtype=np.float32))
        return cls(
            *_runs(keep, users, strata),
            offsets(lengths[keep]),
            _side_by_side(index),
            _side_by_side(value),
            outcome[keep].astype(np.float32),
            np.zeros(keep.sum(), np.float32) if offset is None else offset[keep].astype(np.float32),
            strata is not None,
        )

    def only(self, keep: Bools) -> Self:
        lengths = np.diff(self.entry_ptr)
        taken = np.repeat(keep, lengths)
        return type(self)(
            *_runs(keep, self.stratum_ptr[self.user_ptr], self.stratum_ptr), offsets(lengths[keep]),
            self.index[taken], self.value[taken], self.outcome[keep], self.offset[keep],
            self.conditional,
        )  # fmt: skip


def _side_by_side(columns: list[Array]) -> Array:
    """A stretch of rows at a time, which stays in the cache."""
    table = np.empty((len(columns[0]), len(columns)), columns[0].dtype)
    for span in spans(len(table), 4096):
        table[span] = np.array([column[span] for column in columns]).T
    return table


def _runs(keep: Bools, users: Ints, strata: Ints | None) -> tuple[Ints, Ints]:
    """Among the rows kept, each user's run of strata and each stratum's run of rows."""
    before = offsets(keep.view(np.int8))
    stratum_ptr = np.arange(before[-1] + 1) if strata is None else before[strata]
    stratum_ptr = stratum_ptr[np.diff(stratum_ptr, prepend=-1) > 0]
    return np.searchsorted(stratum_ptr, before[users]), stratum_ptr


class Estimate(NamedTuple):
    value: float
    error: float

    @property
    def z(self) -> float:
        return self.value / self.error

    def check(self) -> None:
        require(np.isfinite(self.value) and self.error > 0, "an estimate")


class Likelihood(NamedTuple):
    """A normal approximation: `score` is about `information @ truth`, with this `covariance`."""

    score: Floats
    information: Floats
    covariance: Floats

    def along(self, basis: Floats) -> "Likelihood":
        """The likelihood of the coefficients of `basis`'s columns."""
        return Likelihood(basis.T @ self.score, *(basis.T @ m @ basis for m in self[1:]))

    def holding(self, weights: Floats) -> "Likelihood":
        """The likelihood of what is added to `weights`."""
        return self._replace(score=self.score - self.information @ weights)

    def profile(self, wanted: slice | Ints, prior: Floats) -> "Likelihood":
        """The likelihood of some coefficients, when others adapt under `prior`."""
        part = np.eye(len(self.score))[:, wanted]
        free = part - prior @ self.solve(prior, self.information[:, wanted])
        return Likelihood(
            free.T @ self.score, free.T @ self.information @ part, free.T @ self.covariance @ free
        )

    def solve(self, prior: Floats, score: Floats) -> Floats:
        """The posterior mode, as a multiple of each column of `prior`."""
        system = prior.T @ self.information @ prior + np.eye(prior.shape[1])
        return np.linalg.solve(system, prior.T @ score)

    def dispersion(self) -> float:
        """How many times noisier the users are than independent rows would be. Never below 1."""
        information = np.trace(self.information)
        return max(float(np.trace(self.covariance) / information), 1) if information > 1e-9 else 1

    def in_units(self, unit: float) -> "Likelihood":
        """For rows whose variance is `unit` times their mean."""
        return Likelihood(self.score / unit, self.information / unit, self.covariance / unit**2)

    def estimates(self, basis: Floats) -> tuple[Floats, Floats]:
        """Unshrunk coefficients of `basis`'s columns, and their standard errors.

        A few users make the clustered error itself noisy, so the model's own error is its floor.
        """
        score, information, covariance = self.along(basis)
        inverse = np.linalg.inv(information + 1e-6 * np.eye(len(score)))
        variance = np.maximum(np.diag(inverse @ covariance @ inverse), np.diag(inverse))
        return inverse @ score, np.sqrt(variance)

    def multiple_of(self, direction: Floats) -> Estimate:
        """The multiple of `direction` that fits best, and its standard error."""
        value, error = self.estimates(direction.reshape(-1, 1))
        return Estimate(value.item(), error.item())


class Fit(NamedTuple):
    weights: Floats
    likelihood: Likelihood
    """Of every coefficient, those that the prior held at 0 included."""
    converged: bool
    value: float
    """The log of the likelihood times the prior, to compare with other fits to the same rows."""
    hessian: Floats


class _Sums(NamedTuple):
    totals: Floats
    """The log-likelihood, the squared residuals, and their sum were rows Poisson."""
    score: Floats
    hessian: Floats
    clustered: Floats

    @property
    def unit(self) -> float:
        """How many times its mean a row's variance is."""
        return float((self.totals[1] + 1) / (self.totals[2] + 1))

    def likelihood(self, weights: Floats) -> Likelihood:
        found = Likelihood(self.score + self.hessian @ weights, self.hessian, self.clustered)
        return found.in_units(self.unit)


def fit(
    designs: Blocks[Design], prior: Floats, start: Floats | None = None, errors: bool = True,
    hessian: Floats | None = None,
) -> Fit:  # fmt: skip
    """Newton's method with step halving. The weights are `prior` times standard normals.

    Without `errors`, the likelihood has no covariance. With them, `hessian` may be that of an
    earlier fit to these designs.
    """
    point: Floats = np.zeros(prior.shape[1])
    if start is not None:
        point = np.linalg.solve(prior.T @ prior + 1e-3 * np.eye(len(point)), prior.T @ start)
    best, move, length, detail = -np.inf, np.zeros_like(point), np.inf, _HESSIAN
    if hessian is not None:
        system, detail = np.linalg.inv(prior.T @ hessian @ prior + np.eye(len(point))), _SCORE
    slope = np.zeros_like(point)
    for _ in range(MOST_PASSES):
        sums = designs.sum(partial(_sums, prior @ (point + move), detail))
        value = sums.totals[0] - np.square(point + move).sum() / 2
        if not value >= best - TOLERANCE:
            move /= 2
            continue
        best, point = value, point + move
        gradient = prior.T @ sums.score - point
        if detail >= _HESSIAN:
            full = sums
            system = np.linalg.inv(prior.T @ sums.hessian @ prior + np.eye(len(point)))
        elif move.any():
            system = _updated(system, move, slope - gradient)
        move, last, slope = system @ gradient, length, gradient
        length = float(move @ gradient)
        if length < TOLERANCE:
            break
        # A Hessian costs ten plain passes, so it is kept for as long as it serves.
        detail = _SCORE if length < last / 2 else _HESSIAN
    weights = prior @ (point + move * (length < TOLERANCE))
    if errors:
        full = designs.sum(partial(_sums, weights, _CLUSTERED))
    return Fit(weights, full.likelihood(weights), length < TOLERANCE, float(best), full.hessian)


def _updated(system: Floats, move: Floats, change: Floats) -> Floats:
    """The inverse of the Hessian, by the BFGS update for a move and its change in the gradient."""
    curvature, carried = max(float(move @ change), 1e-300), system @ change
    spread = np.outer((curvature + change @ carried) / (2 * curvature) * move - carried, move)
    return system + (spread + spread.T) / curvature


def likelihoods_at(
    designs: Blocks[Design], weights: Floats, parts: Callable[[Design], Iterable[Bools]]
) -> list[Likelihood]:
    """Those of some parts of the rows, around weights that need not fit them best."""
    found = designs.sum(partial(_sums_by_part, weights, parts))
    return [sums.likelihood(weights) for sums in found.values()]


def _sums_by_part(
    weights: Floats, parts: Callable[[Design], Iterable[Bools]], design: Design
) -> dict[int, _Sums]:
    return {k: _sums(weights, _CLUSTERED, design.only(x)) for k, x in enumerate(parts(design))}


def _sums(weights: Floats, detail: int, design: Design) -> _Sums:
    size = len(weights)
    hessian, clustered = (np.zeros((size * (detail >= x),) * 2) for x in (_HESSIAN, _CLUSTERED))
    totals, score = np.zeros(3), np.zeros(size)
    _accumulate(*design[:-1], weights, totals, score, hessian, clustered)
    return _Sums(totals, score, hessian + hessian.T, clustered + clustered.T)


@kernel
def _accumulate(
    user_ptr: Ints, stratum_ptr: Ints, entry_ptr: Ints, index: Ints, value: Floats,
    outcome: Floats, offset: Floats, conditional: bool, weights: Floats,
    totals: Floats, score: Floats, hessian: Floats, clustered: Floats,
) -> None:  # fmt: skip
    """Add to the sums. The matrices get one triangle's worth, and are skipped if empty."""
    size, width = len(weights), index.shape[1]
    at, x = index.reshape(-1), value.reshape(-1)
    mean = np.empty(len(outcome))
    for row in range(len(outcome)):
        eta = np.float64(offset[row])
        for k in range(np.uint64(entry_ptr[row] * width), np.uint64(entry_ptr[row + 1] * width)):
            eta += weights[at[k]] * x[k]
        mean[row] = np.exp(min(max(eta, -60), 60))
    # Sums over a row, a stratum and a user are sparse, so each lists the columns that it touched.
    sums, touched = np.zeros((3, size)), np.empty((3, size + 1), np.uint32)
    listed = np.zeros((3, size), np.bool_)
    for user in range(len(user_ptr) - 1):
        n_user = 0
        for stratum in range(user_ptr[user], user_ptr[user + 1]):
            first, last = stratum_ptr[stratum], stratum_ptr[stratum + 1]
            observed = expected = 0.0
            for row in range(first, last):
                observed, expected = observed + outcome[row], expected + mean[row]
            if conditional and observed == 0:
                continue
            n_stratum = 0
            for row in range(first, last):
                mu = mean[row] * observed / expected if conditional else mean[row]
                residual = outcome[row] - mu
                totals[0] += (outcome[row] * np.log(mu) if outcome[row] else 0) - mu
                totals[1] += residual * residual
                totals[2] += mu * (1 - mu / observed) if conditional else mu
                low, high = np.uint64(entry_ptr[row] * width), np.uint64(entry_ptr[row + 1] * width)
                if not len(hessian):
                    for k in range(low, high):
                        score[at[k]] += residual * x[k]
                    continue
                n_row = 0
                for k in range(low, high):
                    if x[k] != 0:
                        n_row = _add(sums, touched, listed, 0, n_row, at[k], np.float64(x[k]))
                for j in range(n_row):
                    a = touched[0, j]
                    score[a] += residual * sums[0, a]
                    if conditional:
                        n_stratum = _add(sums, touched, listed, 1, n_stratum, a, mu * sums[0, a])
                    if len(clustered):
                        n_user = _add(sums, touched, listed, 2, n_user, a, residual * sums[0, a])
                _flush(sums, touched, listed, 0, n_row, hessian, mu)
            _flush(sums, touched, listed, 1, n_stratum, hessian, -1 / max(observed, 1e-30))
        _flush(sums, touched, listed, 2, n_user, clustered, 1.0)


@step
def _add(
    sums: Floats, touched: Ints, listed: Bools, level: int, count: int, column: int, amount: float
) -> int:
    touched[level, count] = column
    count += not listed[level, column]
    listed[level, column] = True
    sums[level, column] += amount
    return count


@step
def _flush(
    sums: Floats, touched: Ints, listed: Bools, level: int, count: int, matrix: Floats, scale: float
) -> None:
    """Add a multiple of a sparse sum's outer product to `matrix`, and clear the sum."""
    for j in range(count):
        a = touched[level, j]
        scaled = scale * sums[level, a]
        matrix[a, a] += scaled * sums[level, a] / 2
        for m in range(j + 1, count):
            b = touched[level, np.uint64(m)]
            matrix[a, b] += scaled * sums[level, b]
        sums[level, a], listed[level, a] = 0, False
