"""A Poisson model with a free level for every user and combination of categories.

The levels are solved in closed form, so the other coefficients come only from differences between
rows of one user and one combination. Liking a category, and so being shown more of it, cancels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec.data.impressions import Impressions
from upliftrec.dose.controls import Terms
from upliftrec.dose.slates import Slates
from upliftrec.ranking.knots import KNOTS, locate


class Sums(NamedTuple):
    """What one pass over some users yields. Coefficients run curve by curve, then covariates."""

    gradient: Floats
    curvature: Floats
    scatter: Floats
    """The sum of outer products of each user's gradient, for errors clustered by user."""
    items: Floats
    """Per item: the outcome observed, the outcome expected, and the squared residuals."""


@dataclass(frozen=True)
class Design:
    """The rows that carry information, cell by cell and user by user."""

    log: Impressions
    slates: Slates
    rows: Ints
    cell_ptr: Ints
    user_ptr: Ints
    """Each user's run of cells."""
    columns: Ints
    values: Floats

    def sums(self, weights: Floats, quality: Floats) -> Sums:
        """Statistics at `weights`, with `quality` as each item's multiplier."""
        return self.sums_by_group(weights, quality, np.zeros(self.log.n_users, int), 1)[0]

    def sums_by_group(
        self, weights: Floats, quality: Floats, group: Ints, n_groups: int
    ) -> tuple[Sums, Floats, Floats]:
        """`sums`, then each group of users' gradient and curvature within each category's curve."""
        size, categories = len(weights), self.slates.categories
        curvature, scatter = np.zeros((2, size, size))
        sums = Sums(np.zeros(size), curvature, scatter, np.zeros((len(quality), 3)))
        knots = np.arange(self.slates.n_categories * KNOTS).reshape(-1, KNOTS)
        gradients, halves = [], []
        for k in range(n_groups):
            _accumulate(
                np.flatnonzero(group == k), self.user_ptr, self.cell_ptr, self.rows, self.log.item,
                self.log.outcome, categories.indptr, categories.values, self.slates.share,
                self.columns, self.values, weights, quality, *sums,
            )  # fmt: skip
            gradients.append(sums.gradient[knots])
            halves.append(curvature[knots[:, :, None], knots[:, None]])
        curvature += curvature.T
        scatter += scatter.T
        # Those were running totals.
        gradient, half = (np.diff(x, axis=0, prepend=0) for x in (gradients, halves))
        return sums, gradient, half + half.swapaxes(2, 3)


def make_design(
    log: Impressions, slates: Slates, cell: Ints, usable: Bools, terms: Terms
) -> Design:
    """Rows of one user with the same `cell` (a small code) share a level."""
    rows, cell_ptr, user_ptr = _cells(log.indptr, cell.astype(np.int32), usable, log.outcome)
    columns = np.empty((len(log), len(terms.columns)), np.int32)
    values = np.empty(columns.shape, np.float32)
    for k, (column, value) in enumerate(zip(*terms, strict=True)):
        columns[:, k], values[:, k] = column + slates.n_categories * KNOTS, value
    return Design(log, slates, rows, cell_ptr, user_ptr, columns, values)


@kernel
def _cells(indptr: Ints, cell: Ints, usable: Bools, outcome: Floats) -> tuple[Ints, Ints, Ints]:
    """Group rows by user and cell. A cell with one row or no clicks says nothing, so it goes."""
    n_cells = 1
    for code in cell:
        n_cells = max(n_cells, code + 1)
    size, clicks = np.zeros(n_cells, np.int64), np.zeros(n_cells, np.int64)
    place, met = np.empty(n_cells, np.int64), np.empty(n_cells + 1, np.int64)
    rows, cell_ptr = np.empty(len(cell), np.int64), np.zeros(len(cell) // 2 + 1, np.int64)
    user_ptr, kept = np.zeros(len(indptr), np.int64), 0
    for user in range(len(indptr) - 1):
        n_met = 0
        for row in range(indptr[user], indptr[user + 1]):
            if usable[row]:
                met[n_met] = cell[row]
                n_met += size[cell[row]] == 0
                size[cell[row]] += 1
                clicks[cell[row]] += outcome[row] > 0
        for code in met[:n_met]:
            place[code] = -1
            if size[code] > 1 and clicks[code]:
                place[code], cell_ptr[kept + 1] = cell_ptr[kept], cell_ptr[kept] + size[code]
                kept += 1
            size[code] = clicks[code] = 0
        for row in range(indptr[user], indptr[user + 1]):
            if usable[row] and place[cell[row]] >= 0:
                rows[place[cell[row]]] = row
                place[cell[row]] += 1
        user_ptr[user + 1] = kept
    return rows[: cell_ptr[kept]], cell_ptr[: kept + 1], user_ptr


@kernel
def _accumulate(
    users: Ints, user_ptr: Ints, cell_ptr: Ints, rows: Ints, item: Ints, outcome: Floats,
    entry_ptr: Ints, category: Ints, share: Floats, columns: Ints, values: Floats,
    weights: Floats, quality: Floats,
    gradient: Floats, curvature: Floats, scatter: Floats, items: Floats,
) -> None:  # fmt: skip
    size = len(weights)
    longest = widest = 0
    for cell in range(len(cell_ptr) - 1):
        first = rows[cell_ptr[cell]]
        longest = max(longest, cell_ptr[cell + 1] - cell_ptr[cell])
        widest = max(widest, 2 * (entry_ptr[first + 1] - entry_ptr[first]) + columns.shape[1])
    at, x = np.empty((longest, widest), np.uint32), np.empty((longest, widest), np.float32)
    used, rate = np.empty(longest, np.int64), np.empty(longest)
    # Sums over one cell and over one user are sparse, so each lists the columns that it touched.
    cell_sum, cell_at, in_cell = np.zeros(size), np.empty(size, np.int64), np.zeros(size, np.int64)
    user_sum, user_at, in_user = np.zeros(size), np.empty(size, np.int64), np.zeros(size, np.int64)

    for user in users:
        n_user = 0
        for cell in range(user_ptr[user], user_ptr[user + 1]):
            start, count = cell_ptr[cell], cell_ptr[cell + 1] - cell_ptr[cell]
            observed = 0.0
            for k in range(count):
                observed += outcome[rows[start + k]]

            expected = 0.0
            for k in range(count):
                row, n = rows[start + k], 0
                portion = 1 / (entry_ptr[row + 1] - entry_ptr[row])
                for entry in range(entry_ptr[row], entry_ptr[row + 1]):
                    knot, part = locate(share[entry])
                    at[k, n], x[k, n] = category[entry] * KNOTS + knot, portion * (1 - part)
                    at[k, n + 1], x[k, n + 1] = at[k, n] + 1, portion * part
                    n += 2 if part > 1e-4 else 1
                for j in range(columns.shape[1]):
                    at[k, n], x[k, n] = columns[row, j], values[row, j]
                    n += 1
                effect = 0.0
                for j in range(n):
                    effect += weights[at[k, j]] * x[k, j]
                used[k], rate[k] = n, quality[item[row]] * np.exp(effect)
                expected += rate[k]

            n_cell = 0
            for k in range(count):
                row, mean = rows[start + k], rate[k] * observed / expected
                residual = outcome[row] - mean
                items[item[row], 0] += outcome[row]
                items[item[row], 1] += mean
                items[item[row], 2] += residual * residual
                for j in range(used[k]):
                    a = at[k, j]
                    if in_cell[a] != cell + 1:
                        in_cell[a], cell_at[n_cell], cell_sum[a] = cell + 1, a, 0.0
                        n_cell += 1
                        if in_user[a] != user + 1:
                            in_user[a], user_at[n_user], user_sum[a] = user + 1, a, 0.0
                            n_user += 1
                    cell_sum[a] += mean * x[k, j]
                    user_sum[a] += residual * x[k, j]
                    curvature[a, a] += mean * x[k, j] * x[k, j] / 2
                    for m in range(j):
                        curvature[a, at[k, m]] += mean * x[k, j] * x[k, m]
            _add_outer(curvature, cell_sum, cell_at, n_cell, -1 / observed)

        _add_outer(scatter, user_sum, user_at, n_user, 1.0)
        for j in range(n_user):
            gradient[user_at[j]] += user_sum[user_at[j]]


@step
def _add_outer(matrix: Floats, vector: Floats, at: Ints, n: int, scale: float) -> None:
    """Add one triangle's worth: the caller adds the transpose."""
    for j in range(n):
        a = np.uint64(at[j])
        scaled = scale * vector[a]
        matrix[a, a] += scaled * vector[a] / 2
        for m in range(j):
            b = np.uint64(at[m])
            matrix[a, b] += scaled * vector[b]
