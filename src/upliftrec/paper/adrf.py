"""Each user's average dose-response function, from their nearest samples (the paper's Eq. 6)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.vectors import checked_vectors, unit_rows
from upliftrec.errors import InputError, require
from upliftrec.paper.neighbors import visit_neighbors
from upliftrec.paper.propensity import discretize


@dataclass(frozen=True)
class Curves:
    """Tables of users by groups by bins 0 to K (float32)."""

    ctr: Floats
    """The weighted mean outcome. It is 0 in bin 0, and where no sample stands behind it."""
    variance: Floats
    """The weighted variance of the outcomes."""
    size: Floats
    """How many equally weighted users the samples are worth."""

    @property
    def supported(self) -> Bools:
        """Where `ctr` is known. Bin 0 always is: what is not shown is not clicked."""
        return (self.size > 0) | (np.arange(self.size.shape[2]) == 0)

    def take(self, users: Ints) -> Self:
        return type(self)(self.ctr[users], self.variance[users], self.size[users])

    def join(self, other: Self) -> Self:
        """These users, and then the other's."""
        tables = (self.ctr, other.ctr), (self.variance, other.variance), (self.size, other.size)
        return type(self)(*map(np.concatenate, tables))

    def margin(self, prior_variance: float) -> Floats:
        """Half the width of a 95% interval, infinite where there is no sample.

        One more sample's worth of `prior_variance` keeps a few equal outcomes from looking certain.
        """
        from scipy.special import stdtrit

        size = np.maximum(self.size, 1)
        error = np.sqrt((self.variance + prior_variance / size) / size)
        return np.where(self.size > 0, stdtrit(size, 0.975) * error, np.inf)

    def check(self) -> None:
        tables = self.ctr, self.variance, self.size
        require(self.ctr.ndim == 3 and all(t.shape == self.ctr.shape for t in tables), "curves")
        require(all(((t >= 0) & (t < np.inf)).all() for t in tables), "curve values")


@dataclass(frozen=True)
class Pool:
    """Samples, ready to be searched and averaged. One user's samples are next to each other."""

    vectors: Floats
    """Unit rows (float32)."""
    bin: Ints
    """Samples by groups (int16). It is 0 where there is no outcome."""
    outcome: Floats
    weight: Floats
    user: Ints
    bins: int

    @classmethod
    def of(
        cls,
        vectors: Floats,
        treatment: Floats,
        outcome: Floats,
        propensity: Floats,
        bins: int,
        debias: float,
        user: Ints | None = None,
    ) -> Self:
        own, outcome = discretize(treatment, bins), np.asarray(outcome, np.float64)
        user = np.arange(len(own)) if user is None else np.asarray(user, np.int64)
        if not (own.ndim == 2 and own.shape == outcome.shape == np.shape(propensity)):
            raise InputError(
                f"The treatment has shape {own.shape}, the outcome {outcome.shape} and the "
                f"propensity {np.shape(propensity)}. Give each as samples by groups."
            )
        wrong = (outcome < 0) | np.isinf(outcome) | ~(np.asarray(propensity) > 0)
        if wrong.any():
            raise InputError(
                f"Sample {np.argwhere(wrong)[0][0]} has an impossible outcome or propensity. Give "
                "propensities above 0, and finite outcomes of 0 or more (NaN for none)."
            )
        order = np.argsort(user, kind="stable")
        own[np.isnan(outcome)] = 0
        return cls(
            unit_rows(checked_vectors(vectors, "sample", len(own)))[order],
            own[order],
            np.nan_to_num(outcome[order]),
            np.asarray(propensity, np.float64)[order] ** -debias,
            user[order],
            bins,
        )

    def curves(self, user_vectors: Floats, neighbors: int) -> Curves:
        """Each user's curves, from their `neighbors` nearest samples."""
        if neighbors >= len(self.vectors):
            return self.overall().take(np.zeros(len(user_vectors), np.int64))
        curves = self._blank(len(user_vectors))

        def average(span: slice, nearest: Ints) -> None:
            self._fill(curves, span, nearest)

        visit_neighbors(user_vectors, self.vectors, neighbors, average, "Estimating curves")
        return curves

    def overall(self) -> Curves:
        """The curves of one user to whom every sample is a neighbour."""
        curves = self._blank(1)
        self._fill(curves, slice(1), np.arange(len(self.vectors), dtype=np.int32)[None])
        return curves

    def _blank(self, n_users: int) -> Curves:
        return Curves(*np.zeros((3, n_users, self.bin.shape[1], self.bins + 1), np.float32))

    def _fill(self, curves: Curves, span: slice, nearest: Ints) -> None:
        tables = curves.ctr[span], curves.variance[span], curves.size[span]
        _average(nearest, self.bin, self.outcome, self.weight, self.user, *tables)

    def check(self) -> None:
        require(self.vectors.ndim == self.bin.ndim == 2 and len(self.bin), "samples")
        require(self.bin.shape == self.outcome.shape == self.weight.shape, "sample shapes")
        require(self.user.shape == self.vectors.shape[:1] == self.bin.shape[:1], "sample counts")
        require(self.bin.dtype == np.int16 and self.vectors.dtype == np.float32, "sample types")
        require(((self.bin >= 0) & (self.bin <= self.bins)).all(), "sample bins")
        require(
            all(np.isfinite(t).all() for t in (self.vectors, self.outcome, self.weight)), "samples"
        )


def adrf(
    user_vectors: Floats,
    sample_vectors: Floats,
    treatment: Floats,
    outcome: Floats,
    propensity: Floats,
    *,
    bins: int,
    neighbors: int,
    debias: float,
) -> Curves:
    """In each bin, the mean outcome of a user's nearest samples, weighted by propensity^-debias."""
    if neighbors < 1:
        raise InputError(f"neighbors = {neighbors}. Give at least 1.")
    pool = Pool.of(sample_vectors, treatment, outcome, propensity, bins, debias)
    user_vectors = checked_vectors(user_vectors, "user")
    if user_vectors.shape[1] != pool.vectors.shape[1]:
        raise InputError(
            f"The user vectors have {user_vectors.shape[1]} columns and the sample vectors "
            f"{pool.vectors.shape[1]}. Give both in one space."
        )
    return pool.curves(user_vectors, neighbors)


@kernel
def _average(
    nearest: Ints,
    bin_of: Ints,
    outcome: Floats,
    weight: Floats,
    owner: Ints,
    ctr: Floats,
    variance: Floats,
    size: Floats,
) -> None:
    n_groups, n_bins = ctr.shape[1:]
    # The sums of w, w·y and w·y²; the sum over users of (their w)²; the last user, and their w.
    sums = np.empty((n_groups, n_bins, 6))
    for user in range(len(nearest)):
        sums[:] = 0
        for sample in nearest[user]:
            for group in range(n_groups):
                cell = sums[group, bin_of[sample, group]]
                w, y = weight[sample, group], outcome[sample, group]
                before = cell[5] if cell[4] == owner[sample] else 0.0
                cell[0] += w
                cell[1] += w * y
                cell[2] += w * y * y
                cell[3] += w * (w + 2 * before)
                cell[4], cell[5] = owner[sample], before + w
        for group in range(n_groups):
            for at in range(1, n_bins):
                cell = sums[group, at]
                if cell[0] > 0:
                    mean = cell[1] / cell[0]
                    ctr[user, group, at] = mean
                    variance[user, group, at] = max(cell[2] / cell[0] - mean * mean, 0.0)
                    size[user, group, at] = cell[0] * cell[0] / cell[3]
