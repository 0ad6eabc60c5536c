"""The regression against statsmodels, which is given the same rows as a dense matrix."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.genmod.families import Poisson
from statsmodels.genmod.generalized_linear_model import GLM

from upliftrec._native.blocks import LocalBlocks
from upliftrec.dose import regression
from upliftrec.dose.regression import Design, Likelihood, fit

USERS, STRATA, ROWS, SIZE = 60, 3, 5, 5
TRUTH = np.array([0.0, 0.4, -0.3, 0.5, -0.4])
VAGUE = 1e3 * np.eye(SIZE)
NO_LEVEL = VAGUE[:, 1:]  # Where each stratum has a level, the first coefficient is held at 0.


class Sample(NamedTuple):
    """Each entry has one of three levels, and two numbers."""

    lengths: np.ndarray
    level: np.ndarray
    numbers: np.ndarray
    dense: np.ndarray
    outcome: np.ndarray
    offset: np.ndarray
    keep: np.ndarray

    @classmethod
    def draw(cls, most_entries=1, one_click=False):
        rng, n = np.random.default_rng(0), USERS * STRATA * ROWS
        lengths = rng.integers(1, most_entries + 1, n)
        level, numbers = rng.integers(3, size=lengths.sum()), rng.normal(size=(2, lengths.sum()))
        by_entry = np.hstack([np.eye(3)[level], numbers.T])
        dense = np.add.reduceat(by_entry, lengths.cumsum() - lengths) / lengths[:, None]
        offset, keep = rng.normal(-0.7, 0.3, n), rng.random(n) < 0.9
        keep[: STRATA * ROWS] = False  # A user with no rows left.
        # Users' own slopes make the clustered errors differ from the plain ones.
        eta = dense @ TRUTH + offset + dense[:, 3] * rng.normal(0, 0.5, USERS).repeat(STRATA * ROWS)
        outcome = rng.poisson(np.exp(eta))
        if one_click:
            utility = np.where(keep, eta + rng.gumbel(size=n), -99).reshape(-1, ROWS)
            outcome = np.eye(ROWS)[utility.argmax(1)].ravel()
        return cls(lengths, level, numbers, dense, outcome.astype(float), offset, keep)

    def blocks(self, strata, cuts=()):
        entries, designs = np.r_[0, self.lengths.cumsum()], []
        for first, last in pairwise(np.r_[0, cuts, USERS].astype(int) * STRATA * ROWS):
            rows, own = slice(first, last), slice(entries[first], entries[last])
            columns = [(self.level[own], 1.0), (3, self.numbers[0, own]), (4, self.numbers[1, own])]
            runs = np.arange(0, last - first + 1, ROWS)
            design = Design.of(
                columns, self.outcome[rows], self.keep[rows], runs[::STRATA],
                runs if strata else None, entries[first : last + 1] - entries[first],
                self.offset[rows],
            )  # fmt: skip
            designs.append(design)
        return LocalBlocks(designs)

    def glm(self, strata):
        """Coefficients, their covariance clustered by user, and that of independent rows."""
        stratum, rows, x = np.arange(len(self.keep)) // ROWS, self.keep, self.dense
        if strata:
            rows = rows & (np.bincount(stratum, self.outcome * rows) > 0)[stratum]
            x = np.hstack([x[:, 1:], stratum[:, None] == np.unique(stratum[rows])])
        model = GLM(self.outcome[rows], x[rows], Poisson(), offset=self.offset[rows])
        by_user = {"groups": stratum[rows] // STRATA, "use_correction": False}
        found, k = model.fit(cov_type="cluster", cov_kwds=by_user), SIZE - strata
        return found.params[:k], found.cov_params()[:k, :k], found.normalized_cov_params[:k, :k]


def sandwich(likelihood):
    bread = np.linalg.inv(likelihood.information)
    return bread @ likelihood.covariance @ bread


@pytest.mark.parametrize("most_entries", [1, 3])
@pytest.mark.parametrize("strata", [False, True])
def test_coefficients_and_clustered_errors_equal_a_poisson_glm(strata, most_entries):
    sample = Sample.draw(most_entries)
    weights, clustered, plain = sample.glm(strata)
    assert clustered[-2, -2] > 1.3 * plain[-2, -2]

    ours = fit(sample.blocks(strata), NO_LEVEL if strata else VAGUE)
    free, error = np.eye(SIZE)[:, int(strata) :], np.sqrt(np.diag(clustered))
    assert ours.converged
    assert (abs(ours.weights @ free - weights) < 0.03 * error).all()
    scale = np.outer(error, error)
    assert sandwich(ours.likelihood.along(free)) / scale == pytest.approx(
        clustered / scale, abs=0.005
    )
    values, errors = ours.likelihood.estimates(free)
    assert values == pytest.approx(weights, abs=1e-4)
    assert (errors > 0.995 * error).all() and errors[-2] == pytest.approx(error[-2], rel=0.005)


@pytest.mark.parametrize("most_entries", [1, 3])
def test_one_click_in_each_stratum_is_a_conditional_logit(most_entries):
    sample = Sample.draw(most_entries, one_click=True)
    sample = sample._replace(offset=0 * sample.offset)
    rows = np.flatnonzero(sample.keep)
    model = ConditionalLogit(sample.outcome[rows], sample.dense[rows, 1:], groups=rows // ROWS)
    theirs, ours = model.fit(method="newton", disp=False), fit(sample.blocks(True), NO_LEVEL)
    assert ours.weights[1:] == pytest.approx(theirs.params, abs=0.003)
    # The information is in units of the residuals' own variance, which is about 1 here.
    plain = np.diag(np.linalg.inv(ours.likelihood.information[1:, 1:]))
    assert np.sqrt(plain) == pytest.approx(theirs.bse, rel=0.03)


@pytest.mark.parametrize("cuts", [[1], [30], [7, 7, 8, 41], range(1, USERS)])
@pytest.mark.parametrize("strata", [False, True])
def test_any_cut_into_blocks_gives_the_same_fit(strata, cuts):
    sample = Sample.draw(3)
    whole, parts = (fit(sample.blocks(strata, x), np.eye(SIZE)) for x in ([], list(cuts)))
    assert parts.weights == pytest.approx(whole.weights, abs=1e-9)
    for ours, expected in zip(parts.likelihood, whole.likelihood, strict=True):
        assert ours == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("strata", "start"), [(False, [-8, -8, -8, 0, 0]), (False, [5] * 5), (True, [0, 6, -6, -5, 5])]
)
def test_a_bad_start_reaches_the_same_fit(strata, start):
    sample = Sample.draw()
    ours = fit(sample.blocks(strata), NO_LEVEL if strata else VAGUE, np.array(start, float))
    assert ours.converged
    assert ours.weights[int(strata) :] == pytest.approx(sample.glm(strata)[0], abs=0.005)


def test_a_fit_that_runs_out_of_passes_says_so(monkeypatch):
    monkeypatch.setattr(regression, "MOST_PASSES", 2)
    ours = fit(Sample.draw().blocks(False), VAGUE, np.array([-8.0, -8, -8, 0, 0]))
    assert not ours.converged and np.isfinite(ours.weights).all()


def test_the_prior_is_a_ridge_penalty():
    sample, spread = Sample.draw(), np.array([1, 0.1, 0.1, 0.03, 0.03])
    weights, x = fit(sample.blocks(False), np.diag(spread)).weights, sample.dense[sample.keep]
    mean = np.exp(x @ weights + sample.offset[sample.keep])
    gradient = (sample.outcome[sample.keep] - mean) @ x
    assert gradient * spread == pytest.approx(weights / spread, abs=0.02)


def test_a_coefficient_held_at_zero_can_still_be_tested():
    sample = Sample.draw()
    ours = fit(sample.blocks(False), VAGUE[:, :-1])
    assert ours.weights[-1] == 0
    score_test = ours.likelihood.profile(slice(4, 5), VAGUE[:, :-1]).multiple_of(np.ones(1))
    assert score_test.value == pytest.approx(sample.glm(False)[0][-1], abs=0.03)
    assert score_test.z < -3


@pytest.mark.parametrize("strata", [False, True])
def test_errors_do_not_depend_on_the_unit_of_the_outcome(strata):
    sample, prior = Sample.draw(), NO_LEVEL if strata else VAGUE
    small, large = (
        fit(sample._replace(outcome=k * sample.outcome).blocks(strata), prior).likelihood
        for k in (1, 100)
    )
    slopes = np.eye(SIZE)[:, int(strata) :]
    assert large.estimates(slopes)[1][-2] == pytest.approx(small.estimates(slopes)[1][-2], rel=0.01)
    assert large.dispersion() == pytest.approx(small.dispersion(), rel=0.01)


def test_likelihoods_by_hand():
    # Least squares with estimates (1, 2), and users twice as noisy as independent rows.
    information = np.array([[4.0, 2.0], [2.0, 2.0]])
    whole = Likelihood(information @ [1, 2], information, 2 * information)
    assert whole.dispersion() == 2
    assert whole.multiple_of(np.array([1.0, 0])) == pytest.approx((2, np.sqrt(1 / 2)), abs=1e-5)
    rest = whole.holding(np.array([0, 2.0]))
    assert rest.multiple_of(np.array([1.0, 0])).value == pytest.approx(1, abs=1e-5)
    adapted = whole.profile(slice(0, 1), np.array([[0], [1e4]]))
    assert adapted.multiple_of(np.ones(1)) == pytest.approx((1, 1), abs=1e-5)
    # One user's scores sum to 0, which must not pass for certainty.
    alone = whole._replace(covariance=0 * information)
    assert alone.multiple_of(np.array([1.0, 0])).error == pytest.approx(0.5)
