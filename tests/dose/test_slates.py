"""Slates, shares, and the counts that are taken over a whole log."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from small_logs import membership

from upliftrec._native.blocks import LocalBlocks
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.census import Census, thin
from upliftrec.dose.slates import SlateDefinition, define_slates, find_slates
from upliftrec.dose.support import Tally, supported_range

SETS = [[0], [1], [0, 1], [2]]
GROUPS = membership(SETS, 3)
BY_ID = SlateDefinition("slate_id", 10, 1800)


def one_user(items, **columns):
    columns = {
        name: np.array(x, float if name == "time" else np.int32) for name, x in columns.items()
    }
    clicks = np.zeros(len(items), np.float32)
    return Impressions(np.array([0, len(items)]), np.array(items, np.int32), clicks, 4, **columns)


def test_an_item_in_two_categories_counts_half_in_each_share():
    log = one_user([0, 2, 1, 1, 3], slate=[7, 7, 7, 7, 8])
    share = find_slates(log, GROUPS, define_slates(log, 10, 1800)).share
    assert share.tolist() == [0.375, 0.375, 0.625, 0.625, 0.625, 1]


def test_windows_trail_and_break_at_a_gap():
    log = one_user([0, 0, 1, 0, 0], time=[0, 1, 2, 3, 9000])
    slates = find_slates(log, GROUPS, SlateDefinition("windows", 2, 1800))
    assert slates.share.tolist() == [0.5, 1, 0.5, 0.5, 0.5]
    assert slates.length.tolist() == [1, 2, 2, 2, 1]


@pytest.mark.parametrize(
    ("columns", "source"),
    [
        ({}, "none"),
        ({"slate": [0, 0, 0, 1, 1, 1]}, "slate_id"),
        ({"slate": range(6), "time": [0, 0, 0, 5, 5, 5]}, "timestamps"),
        ({"time": [0, 1, 2, 9000, 9001, 9002]}, "visits"),
        ({"time": [0, 1, 9000, 9001, 9002, 9003]}, "windows"),
        ({"time": range(0, 60_000, 10_000)}, "none"),
    ],
)
def test_slates_come_from_the_best_source_that_the_log_has(columns, source):
    log = one_user([0] * 6, **columns)
    assert define_slates(log, 10, 1800).source == source
    assert define_slates(replace(log, kind="rating"), 10, 1800).source == "none"


@pytest.mark.parametrize(
    ("slates", "highest"),
    [
        ([0, 9000, 6000, 2000, 400, 80, 21, 0, 0, 0, 0], 6),
        ([0, 9000, 6000, 4900, 0, 0, 0, 0, 0, 0, 100], 3),
        ([0, 9000, 6000, 4900, 0, 0, 0, 0, 100, 0, 0], 3),
        ([0, 9000, 6000, 4900, 0, 0, 0, 0, 0, 0, 1000], 10),
    ],
)
def test_a_thinning_tail_is_supported_and_a_rare_island_is_not(slates, highest):
    table = np.array([slates], float)
    assert [x[0] for x in supported_range(Tally(table, table, table, 20_000))] == [1, highest]


def test_equal_combinations_merge():
    merged = Membership.merged(membership([[0, 1], [1, 0], [2], [0, 1, 1]], 3))
    assert len(merged.sets) == 3
    assert merged.set_of[0] == merged.set_of[1]


def test_rare_small_shares_and_rare_categories_are_not_supported():
    table = np.array([[0, 5, 5, 900, 900, *[0] * 6], [0, 5, 5, *[0] * 8]], float)
    lowest, highest = supported_range(Tally(table, table, table, 2000))
    assert (lowest[0], highest[0]) == (3, 4) and lowest[1] > highest[1]


def test_the_tally_by_hand():
    log = one_user([0, 0, 1, 3, 3, 0, 2, 1, 1, 1], slate=[7] * 5 + [8] * 5)
    log = replace(log, outcome=np.float32([1, 0, 0, 1, 1, 0, 1, 0, 0, 1]))
    tally = Census.of(GROUPS, BY_ID, log).tally
    cells = [0, 0, 1, 1, 2], [3, 4, 2, 7, 4]
    assert tally.rows[cells].tolist() == [1.5, 2, 1, 3.5, 2] and tally.rows.sum() == 10
    assert tally.outcome[cells].tolist() == [0.5, 1, 0, 1.5, 2]
    assert tally.slates[cells] == pytest.approx(1) and tally.all_slates == pytest.approx(2)


def many_users(clicks=None):
    """2,000 users with three slates of five rows."""
    rng, rows = np.random.default_rng(0), np.arange(30_000, dtype=np.int32)
    item = rng.integers(4, size=len(rows), dtype=np.int32)
    clicks = rng.random(len(rows)) < 0.2 if clicks is None else np.resize(clicks, len(rows))
    indptr = np.arange(2001) * 15
    return Impressions(indptr, item, clicks.astype(np.float32), 4, slate=rows // 5, time=1.0 * rows)


def blocks_of(log, cuts):
    return [log.users_between(*ends) for ends in pairwise([0, *cuts, log.n_users])]


def test_the_counts_show_how_users_click():
    independent, choice, clicked = (
        Census.of(GROUPS, BY_ID, many_users(clicks)).counts
        for clicks in (None, np.arange(10) == 0, np.arange(5) == 0)
    )
    assert independent.length == 5 and independent.rate == pytest.approx(1, abs=0.04)
    assert independent.competition < 0.05 and choice.competition > 0.99
    assert [x.clicked_only for x in (independent, choice, clicked)] == [False, False, True]


@pytest.mark.parametrize("cuts", [[1], [700, 701, 1500]])
def test_the_census_and_its_thinning_are_the_same_for_any_blocks(cuts):
    log, count = many_users(), partial(Census.of, GROUPS, BY_ID)
    whole, parts = count(log), LocalBlocks(blocks_of(log, cuts)).sum(count)
    assert parts.thinning(1000) == whole.thinning(1000)
    for ours, expected in zip(parts.tally + parts.counts, whole.tally + whole.counts, strict=True):
        assert ours == pytest.approx(expected)
    kept = np.concatenate([thin(x, 0.3, 10, 1).time for x in blocks_of(log, cuts)])
    assert np.array_equal(kept, thin(log, 0.3, 10, 1).time)


def test_thinning_keeps_the_latest_rows_of_a_random_part_of_the_users():
    log = many_users()
    kept = thin(log, 0.3, 10, 1)
    assert kept.n_users == pytest.approx(600, abs=60)
    assert (kept.time.reshape(-1, 10) % 15 == np.arange(5, 15)).all()
    assert len(np.intersect1d(kept.time, thin(log, 0.3, 10, 2).time)) < 0.4 * len(kept)
    assert thin(log, 1, 15, 1) is log


def test_a_large_log_loses_users_unless_they_are_few():
    census = Census.of(GROUPS, BY_ID, many_users())
    assert census.thinning(100_000) == (1, 30_000)
    large = census._replace(shown=np.array([1e7]), n_informative=10**7)
    assert large._replace(n_users=100_000).thinning(500_000) == (0.1, 10**7)
    assert large._replace(n_users=1000).thinning(500_000) == (1, 1000)
