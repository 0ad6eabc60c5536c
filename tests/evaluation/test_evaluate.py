import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, precision_score

import upliftrec as ur


def pairs(rows, **columns):
    user, item = zip(*[(user, item) for user, items in rows.items() for item in items], strict=True)
    return pl.DataFrame({"user_id": user, "item_id": item, **columns})


def ranked(rows):
    return pairs(rows, rank=[k + 1 for items in rows.values() for k in range(len(items))])


def values(table):
    return dict(zip(table["metric"], table["value"], strict=True))


def run(*arguments):
    command = [sys.executable, "-m", "upliftrec", "evaluate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_short_list_is_not_padded_with_item_zero():
    found = values(ur.evaluate(ranked({1: [5]}), pairs({1: [0]}), n=3))
    assert found == dict.fromkeys(["recall", "ndcg", "precision", "mrr", "map"], 0)


def test_users_with_truth_count_and_others_do_not(caplog):
    table = ur.evaluate(ranked({1: [0], 3: [0]}), pairs({1: [0], 2: [0]}))
    assert table.select("value", "users").row(0) == (0.5, 2)
    assert "no list for 1 of the 2 users" in caplog.text


def test_a_repeated_row_counts_once():
    table = ur.evaluate(ranked({1: [4, 4, 5]}), pairs({1: [4, 4, 5, 6]}), n=2)
    assert values(table) == pytest.approx(
        {"recall": 2 / 3, "ndcg": 1, "precision": 1, "mrr": 1, "map": 1}
    )


def test_precision_mrr_and_map_by_hand():
    lists, truth = ranked({1: [9, 4, 8, 5], 2: [4]}), pairs({1: [4, 5, 6], 2: [4], 3: [4]})
    each = ur.evaluate(lists, truth, n=5, per_user=True).select("precision", "mrr", "map")
    np.testing.assert_allclose(
        each, [[2 / 5, 1 / 2, (1 / 2 + 2 / 4) / 3], [1 / 5, 1, 1], [0, 0, 0]]
    )


@pytest.mark.parametrize("n", [1, 4, 12])
def test_precision_mrr_and_map_agree_with_scikit_learn(n):
    rng = np.random.default_rng(n)
    lists = {user: rng.permutation(12)[:n].tolist() for user in range(30)}
    truth = {user: rng.permutation(12)[: rng.integers(1, 9)].tolist() for user in range(30)}
    each = ur.evaluate(ranked(lists), pairs(truth), n=n, per_user=True)
    for user, precision, mrr, mean in each.select("user_id", "precision", "mrr", "map").rows():
        hit, scores = np.isin(lists[user], truth[user]), -np.arange(n)
        assert precision == pytest.approx(precision_score(hit, np.ones(n, bool)))
        if not hit.any():
            assert mrr == mean == 0
            continue
        # The reciprocal rank is the average precision of the first hit alone.
        assert mrr == pytest.approx(average_precision_score(hit & (hit.cumsum() == 1), scores))
        reached = hit.sum() / min(n, len(truth[user]))
        assert mean == pytest.approx(average_precision_score(hit, scores) * reached)


def test_lists_follow_rank_or_else_score_but_never_row_order():
    truth = pairs({1: [5]})
    for order in ({"rank": [1, 0], "score": [9, 1]}, {"score": [1, 9]}):
        assert values(ur.evaluate(pairs({1: [4, 5]}, **order), truth, n=1))["recall"] == 1
    with pytest.raises(ur.InputError, match="no column 'rank'"):
        ur.evaluate(pairs({1: [4, 5]}), truth)
    with pytest.raises(ur.InputError, match="one list per user"):
        ur.evaluate(pairs({1: [4, 5]}, rank=[1, 1]), truth)


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ({"click": ["yes", "no", "no"]}, {}),
        ({"rating": [5, 3, 1]}, {"threshold": 4}),
        ({"stars": [5, 3, 1], "click": [1, 1, 1]}, {"rating": "stars", "threshold": 4}),
        ({"click": [2.5, 1, 0]}, {"threshold": 2}),
        ({"seconds": [0.2, 0, 0]}, {"reward": "seconds"}),
    ],
)
def test_only_the_truths_clicks_count(column, options):
    table = ur.evaluate(ranked({1: [4]}), pairs({1: [4, 5], 2: [4]}, **column), **options)
    assert table.select("value", "users").row(0) == (1, 1)


@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        (pairs({1: [4]}, rating=[5]), {}, "`threshold=`"),
        (pairs({1: [4]}, click=[0]), {}, "no clicks"),
        (pairs({1: [4]}), {"click": "liked"}, "no column 'liked'"),
        (pairs({"u1": [4]}), {}, "no user id matches"),
        (pairs({1: [4]}), {"n": 0}, "from 1 to"),
        (pairs({1: [4]}), {"colour": "red"}, "no option 'colour'"),
        (pairs({1: [4]}), {"items": {"item_id": ["x"], "category": ["a"]}}, "same ids"),
    ],
)
def test_bad_input_is_explained(truth, options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.evaluate(ranked({1: [4]}), truth, **options)


def test_the_log_and_the_items_add_the_other_metrics():
    items = {"item_id": range(10), "category": list("abcdeabcde")}
    log = pairs({1: [0, 1, 2, 3], 2: [1]}, click=[1, 1, 1, 0, 1])
    lists, truth = ranked({1: [8, 5, 77]}), pairs({1: [1, 5, 8, 9, 99]})
    table = ur.evaluate(lists, truth, log=log, items=items)
    assert values(table.filter(~pl.col("metric").is_in(["ndcg", "precision", "mrr", "map"]))) == (
        {
            "recall": 2 / 5,
            "rue": 1 / 3,
            "rup": 2 / 4,
            "coverage": 2 / 5,
            "entropy": 1,
            "overlap": 1 / 5,
        }
    )
    assert ur.evaluate(lists, truth, log=ur.Log(log, items)).equals(table)
    assert ur.evaluate(lists, truth, log=ur.Log(log), items=items)[5].equals(table[5])


def test_pairing_finds_a_gain_that_separate_intervals_hide():
    truth = pairs({user: range(10) for user in range(9)})
    ours, theirs = (ranked({u: range(u + extra) for u in range(9)}) for extra in (2, 1))
    row = ur.evaluate(ours, truth, against=theirs).row(0, named=True)
    assert row["low"] < row["against"] < row["value"]
    assert (row["difference_low"], row["difference_high"]) == pytest.approx((0.1, 0.1))
    each = ur.evaluate(ours.to_pandas(), truth, against=theirs, per_user=True)
    assert isinstance(each, pd.DataFrame)
    np.testing.assert_allclose(each["recall"] - each["recall_against"], 0.1)


def test_the_command_prints_json_and_refuses_bad_input(tmp_path):
    lists, truth = tmp_path / "lists.csv", tmp_path / "truth.parquet"
    ranked({1: [4, 5]}).write_csv(lists)
    pairs({1: [5, 6]}).write_parquet(truth)
    recall = json.loads(run(lists, truth, "--against", lists, "--json").stdout)["recall"]
    assert (recall["value"], recall["difference"]) == (0.5, 0)
    refused = run(truth, lists)
    assert refused.returncode == 2
    assert "no column 'rank'" in refused.stderr


def test_the_authors_coat_lists_get_their_published_accuracy(data):
    published = data / "coat" / "published"
    table = ur.evaluate(
        published / "mtef_lists.csv",
        published / "test.csv",
        against=published / "candidates.parquet",
    )
    rounded = table.select(pl.col("value", "against").round(4))
    assert rounded.rows()[:2] == [(0.1027, 0.0875), (0.0504, 0.0416)]
