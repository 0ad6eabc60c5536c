"""What every term of the click model must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from small_logs import membership

from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.dose import history
from upliftrec.dose.baseline import Baseline
from upliftrec.dose.freshness.lives import Lives
from upliftrec.dose.memory import Recalled
from upliftrec.dose.multiplier import Tables
from upliftrec.dose.recency import Clock
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.slates import SlateDefinition
from upliftrec.dose.study import remember
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Specification, Survey
from upliftrec.dose.terms.past import COUNTS, ClickedBefore, PassedOver, RecentClicks, RecentShare
from upliftrec.dose.terms.place import Context, Position
from upliftrec.dose.terms.registry import TERMS, specify
from upliftrec.dose.terms.score import Score
from upliftrec.dose.terms.share import WIDTH, Share, basis
from upliftrec.dose.valuation import Valuation
from upliftrec.persistence.classes import name_of

USERS, SLATES, LENGTH, N = 60, 6, 7, 3
GROUPS = membership([[0], [1], [2], [0, 1], [0, 1, 2]] * 2, N)
FACETS = np.int32([np.arange(10) % 4 - 1, np.arange(10) // 4]).T
EVERY_TERM = pytest.mark.parametrize("kind", TERMS, ids=lambda kind: kind.__name__)


@cache
def whole_log():
    """It has every column, and items and days that differ enough to be worth a term."""
    rng, row = np.random.default_rng(0), np.arange(USERS * SLATES * LENGTH, dtype=np.int32)
    item, day = rng.integers(10, size=len(row), dtype=np.int32), row // LENGTH % SLATES
    clicks = rng.random(len(row)) < np.where((item == day % 3) | (item == 9), 0.9, 0.1)
    return Impressions(
        np.arange(USERS + 1) * SLATES * LENGTH, item, clicks.astype(np.float32), 10,
        slate=row // LENGTH, time=86_400.0 * day, position=row % LENGTH, viewed=row % 21 < 19,
        score=np.where(row % 11, rng.normal(size=len(row)), np.nan).astype(np.float32),
        context=rng.integers(-1, 4, (len(row), 2), dtype=np.int32), n_contexts=4,
    )  # fmt: skip


def lives():
    """Items 5 to 9 are new."""
    first = np.where(np.arange(10) < 5, 0, 3e4)
    return Lives(first, first + 4e5, np.full(10, 500.0))


def survey_of(log):
    times = 0.0, 86_400.0 * (SLATES - 1)
    return Survey(log, N, LENGTH, times, None if log.time is None else lives(), FACETS.shape[1])


def rows_of(log, source="slate_id"):
    rows = SlateRows.of(log, GROUPS, SlateDefinition(source, 4, 1800), N, FACETS)
    rows = rows.having(weight=rows.weights_from(np.full(len(log), -1.5, np.float32)))
    rows = rows.having(
        score_weight=np.zeros(len(log)) if log.score is None else np.nan_to_num(log.score)
    )
    return remember(np.eye(N), Clock(1e5, 86_400.0, LENGTH, 5e5), rows)


def laid_out(kind, source="slate_id"):
    """The term and its rows. Some terms stand in for a score, and are only there without one."""
    log = whole_log()
    log = log if kind.of(survey_of(log)) else replace(log, score=None)
    term, rows = kind.of(survey_of(log)), rows_of(log, source)
    return term.given(term.tally(rows)), rows


def random_weights(term):
    return {term.name: np.random.default_rng(0).normal(size=len(term.prior()))}


def test_names_are_distinct():
    assert len({kind.name for kind in TERMS}) == len(TERMS)


@EVERY_TERM
@pytest.mark.parametrize("source", ["slate_id", "windows"])
def test_columns_fit_the_rows_and_the_prior(kind, source):
    term, rows = laid_out(kind, source)
    prior, columns = term.prior(), term.columns(rows)
    assert set(term.fits) <= {BASELINE, SEQUENTIAL, WITHIN}
    assert prior.ndim == 2 and np.isfinite(prior).all() and prior.any()
    assert not any(np.any(~prior.any(1)[at] * x) for at, x in columns)
    assert source == "windows" or any(np.any(x) for _, x in columns)
    for at, x in columns:
        assert {np.shape(at), np.shape(x)} <= {(), (len(rows.log),), rows.category.shape}
        assert np.asarray(at).dtype.kind in "iu" and 0 <= np.min(at) <= np.max(at) < len(prior)
        assert np.isfinite(x).all()


@EVERY_TERM
def test_the_design_holds_the_same_sum_as_the_term(kind):
    term, rows = laid_out(kind)
    spec, weights = Specification((term,)), random_weights(term)
    design = spec.design(rows, rows.viewed)
    by_entry = (weights[term.name][design.index] * design.value).sum(1)
    assert np.add.reduceat(by_entry, design.entry_ptr[:-1]) == pytest.approx(
        spec.log_weight(rows, weights)[rows.viewed], abs=1e-4
    )


@EVERY_TERM
def test_a_block_of_users_gets_the_same_values_as_in_the_whole_log(kind):
    term, rows = laid_out(kind)
    spec, weights = Specification((term,)), random_weights(term)
    blocks = [rows_of(rows.log.users_between(*ends)) for ends in ((0, 1), (1, 25), (25, USERS))]
    assert sum(map(term.tally, blocks)) == pytest.approx(term.tally(rows), abs=1e-3)
    assert np.concatenate([spec.log_weight(x, weights) for x in blocks]) == pytest.approx(
        spec.log_weight(rows, weights), abs=1e-4
    )


@EVERY_TERM
def test_the_terms_that_a_model_keeps_can_be_saved(kind):
    assert (name_of(laid_out(kind)[0]) is not None) == (kind.forecasts or BASELINE in kind.fits)


def test_a_bare_log_gets_only_terms_that_it_has_the_columns_for():
    full = whole_log()
    bare = Impressions(full.indptr, full.item, full.outcome, full.n_items, slate=full.slate)
    spec, rows = specify(survey_of(bare)), rows_of(bare)
    assert Share.name in spec and Score.name not in spec
    assert all(term.given(term.tally(rows)).columns(rows) for term in spec.terms)


def test_a_curve_means_the_same_in_the_fit_as_when_serving():
    term, rows = laid_out(Share)
    weights = random_weights(term)
    curves = weights[term.name].reshape(-1, WIDTH)[rows.category]
    served = (curves * basis(rows.slates.share * LENGTH, LENGTH)).sum(1)
    assert Specification((term,)).log_weight(rows, weights) == pytest.approx(
        rows.slates.per_row(served), abs=0.005
    )


def test_the_score_s_line_never_reverses_the_ranker_s_order():
    term, _ = laid_out(Score)
    score = np.linspace(8, -8, 200)
    item = np.zeros(len(score), np.int32)
    candidates = Candidates(np.array([0, len(score)]), item, score, GROUPS.take(item))
    line = {term.name: term.rising(random_weights(term)[term.name])}
    valuation = Valuation.of(Specification((term,)), N, line, {}, None, None)
    valuation = valuation._replace(scale=(term.knots, False, -9.0, 9.0, 0.0))
    one, group = np.zeros(1, int), np.arange(N, dtype=np.int32)
    values, unscored = valuation.multipliers(
        candidates, group, one, None, one, None, None, 1.0, None
    )
    assert not unscored and (np.diff(values) < 0).all()


@pytest.mark.parametrize("source", ["slate_id", "windows"])
def test_the_baseline_s_tables_give_the_histories_that_its_terms_give(source):
    kinds = (x for x in TERMS if BASELINE in x.fits and x.name != "unscored")
    spec, rows = Specification(tuple(laid_out(x)[0] for x in kinds)), rows_of(whole_log(), source)
    weights = {name: x / 3 for term in spec.terms for name, x in random_weights(term).items()}
    clicks, score = rows.log.outcome * rows.viewed, np.nan_to_num(rows.log.score)
    rows = replace(rows, log=replace(rows.log, outcome=clicks, score=score))
    rows = rows.having(weight=rows.weights_from(spec.log_weight(rows, weights)))
    slates, (by_terms, by_tables) = (
        SlateDefinition(source, 4, 1800),
        np.zeros((2, USERS, 5, N), "f4"),
    )
    history.advance(rows, np.eye(N), by_terms)
    Baseline.of(spec, weights, np.eye(N), 1, slates).advance(rows.log, GROUPS, slates, by_tables)
    assert by_tables == pytest.approx(by_terms, rel=0.003, abs=0.003) and by_terms[:, 0].std() > 0.1


@pytest.mark.parametrize("source", ["slate_id", "windows"])
def test_the_tables_that_rows_are_divided_by_hold_the_same_sums_as_the_terms(source):
    kinds = Position, Context, Share, PassedOver, ClickedBefore, RecentShare, RecentClicks
    spec, rows = Specification(tuple(laid_out(x)[0] for x in kinds)), rows_of(whole_log(), source)
    weights = {name: -np.abs(x) for term in spec.terms for name, x in random_weights(term).items()}
    tables = Tables(
        weights["position"][spec["position"].levels(np.arange(LENGTH))],
        weights["context"][spec["context"].level],
        0.0, 0.0, weights["share"].reshape(1, -1, WIDTH), 0, np.zeros(0),
        np.array([weights["passed over"], weights["clicked before"]]) * (COUNTS > 0),
        np.array([weights["recent share"], weights["recent clicks"].repeat(N + 1)]),
    )  # fmt: skip
    past, segment = Recalled(rows.recency, rows.showings), np.zeros(USERS, np.int32)
    multiplier, teaches = tables.multiply(rows.log, rows.slates, segment, past)
    assert np.log(multiplier) == pytest.approx(spec.log_weight(rows, weights), abs=0.005)
    assert (teaches == rows.viewed).all()
