from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_models import candidates, fitted, world

import upliftrec as ur

STRANGER = 10**6


@cache
def log():
    """Users from 200 on are anonymous. Slate ids are unique, and all have one length."""
    slate = pl.struct("user_id", "slate_id").rank("dense").cast(int) + STRANGER
    user = pl.when(pl.col("user_id") < 200).then(pl.col("user_id").cast(int))
    return world().log.with_columns(user_id=user, slate_id=slate)


@cache
def model():
    return ur.UpliftRec().fit(ur.Log(log(), world().items))


def visits(count):
    """The same candidates for each of some visitors."""
    own = candidates().filter(user_id=0).with_columns(user_id=pl.lit(None, pl.Int64))
    return pl.DataFrame({"slate_id": range(count)}).join(own, how="cross")


def backend(name):
    rng = np.random.default_rng(0)
    if name == "embeddings":
        return ur.Embeddings(rng.normal(size=(200, 4)), rng.normal(size=(150, 4)))
    return ur.Scores(candidates()) if name == "scores" else name


@pytest.mark.parametrize(
    ("method", "name"),
    [
        *(("dose", name) for name in (None, "als", "ease", "popularity", "embeddings", "scores")),
        *(("mtef", None), ("adrf", "ease")),
    ],
)
def test_visitors_count_in_the_fit_as_users_with_one_slate_and_then_are_gone(
    method, name, tmp_path
):
    named = log().with_columns(pl.col("user_id").fill_null(pl.col("slate_id")))
    ours, theirs = (
        ur.UpliftRec(method, backend(name)).fit(ur.Log(x, world().items)) for x in (log(), named)
    )
    ours.save(tmp_path / "ours")
    theirs.save(tmp_path / "theirs")
    ours = ur.load(tmp_path / "ours")
    users = log()["user_id"].drop_nulls().unique().sort().to_list()
    assert ours.users.to_list() == users
    assert_frame_equal(ours.recommend(), theirs.recommend(users))
    assert_frame_equal(
        ours.recommend([None]).drop("user_id"), theirs.recommend([-5]).drop("user_id")
    )
    assert (tmp_path / "ours").stat().st_size < (tmp_path / "theirs").stat().st_size
    for scorer in (getattr(ours.state.method, x, None) for x in ("backend", "scorer")):
        if scorer is not None and scorer.user_vectors() is not None:
            assert len(scorer.user_vectors()) == len(users)


@pytest.mark.parametrize("name", [None, "als"])
def test_a_log_of_visitors_alone_gives_a_model_with_no_users(name, tmp_path):
    nobody = ur.Log(log().with_columns(user_id=None), world().items)
    ur.UpliftRec(backend=name).fit(nobody).save(tmp_path / "model")
    alone = ur.load(tmp_path / "model")
    assert len(alone.users) == len(alone.recommend()) == 0
    assert len(alone.recommend([None])) == len(alone.rerank(visits(1))) == 10
    assert alone.effects()["ctr"].is_between(0, 1).all()
    assert "0 users" in ur.report(alone, log=nobody, n=5).html
    with pytest.raises(ur.InputError, match="only anonymous visitors"):
        ur.UpliftRec("mtef").fit(nobody)


def test_a_visitor_gets_what_an_unknown_user_does(caplog):
    lists = fitted().recommend([3, None, 1, None], n=2)
    assert lists["user_id"].to_list() == [3, 3, None, None, 1, 1]
    assert caplog.messages == ["1 anonymous visitor got the population's estimates."]
    for call in (fitted().recommend, fitted().effects):
        assert_frame_equal(call([None]).drop("user_id"), call([STRANGER]).drop("user_id"))
    assert_frame_equal(fitted().explain(None), fitted().explain(STRANGER))
    one = visits(1)
    expected = fitted().rerank_one(STRANGER, one["item_id"], one["score"]).item_ids.tolist()
    for user in (None, float("nan"), ""):
        result = fitted().rerank_one(user, one["item_id"], one["score"])
        assert result.item_ids.tolist() == expected and result.unknown_user
    assert fitted().rerank(one.drop("slate_id"))["item_id"].to_list() == expected
    known = one.with_columns(user_id=STRANGER)
    assert_frame_equal(fitted().explain(None, one), fitted().explain(STRANGER, known))


def test_each_slate_of_candidates_with_no_user_gets_its_own_list(caplog):
    table = candidates().with_columns(slate_id=pl.format("s{}", "user_id"))
    hidden = table.with_columns(user_id=pl.when(pl.col("user_id") < 4).then("user_id"))
    lists = fitted().rerank(hidden.sample(fraction=1, shuffle=True, seed=0))
    assert caplog.messages == ["8 anonymous visitors got the population's estimates."]
    strangers = hidden.with_columns(pl.col("user_id").fill_null(table["user_id"] + STRANGER))
    expected = fitted().rerank(strangers)
    expected = expected.with_columns(user_id=pl.when(pl.col("user_id") < 4).then("user_id"))
    assert_frame_equal(lists, expected, check_row_order=False)


def test_large_ids_beside_visitors_come_back_exactly_in_pandas():
    table = {"user_id": [2**60 + 1, None], "item_id": [1, 2], "score": [1, 1]}
    frame = pl.DataFrame(table).to_pandas(use_pyarrow_extension_array=True)
    users = fitted().rerank(frame)["user_id"]
    assert users[0] == 2**60 + 1 and users.isna().tolist() == [False, True]


def test_visitors_with_the_same_candidates_get_coins_of_their_own(monkeypatch):
    lists = fitted().rerank(visits(200), jitter=0.5)
    moved = lists.group_by("slate_id").agg(pl.col("jitter").abs().max())["jitter"]
    assert 0.35 < moved.mean() < 0.65
    monkeypatch.setattr("upliftrec.model.batch._BLOCK_ROWS", 500)
    assert_frame_equal(fitted().rerank(visits(200).reverse(), jitter=0.5), lists)
    one = visits(1)
    calls = (fitted().rerank_one(None, one["item_id"], one["score"], jitter=0.5) for _ in range(60))
    assert {bool(result.jitter.any()) for result in calls} == {False, True}


def test_recent_rows_with_no_user_apply_only_to_one_anonymous_visitor(caplog):
    recent = {"user_id": [None, 3], "item_id": [1, 2], "click": [1, 1]}
    assert not set(fitted().state.users.clicked[3]) & {1, 2, 4}
    for user, left in ((None, [2, 4]), (3, [1, 4])):
        result = fitted().rerank_one(user, [1, 2, 4], [3, 2, 1], recent=recent, exclude="clicked")
        assert sorted(result.item_ids) == left
    table = {"user_id": [3] * 3 + [None] * 3, "item_id": [1, 2, 4] * 2, "score": [3, 2, 1] * 2}
    lists = fitted().rerank(table, recent=recent, exclude="clicked").sort("user_id", "item_id")
    assert lists["item_id"].to_list() == [1, 2, 4, 1, 4]
    assert "passed over 1 row with no user" in caplog.text


@pytest.mark.parametrize("by", ["user", "time", "random"])
@pytest.mark.parametrize("slate", [None, ""])
def test_a_split_holds_out_whole_visitors(by, slate, tmp_path):
    log().write_csv(tmp_path / "log.csv")
    parts = ur.split(tmp_path / "log.csv", 0.25, by=by, slate=slate)
    kept, held = (set(part.filter(pl.col("user_id").is_null())["slate_id"]) for part in parts)
    assert not kept & held
    assert 0.15 < len(held) / len(kept | held) < 0.35
    assert parts[0]["user_id"].dtype == pl.Int64


def test_evaluate_matches_visitors_by_slate(caplog):
    truth = {"user_id": [1, None, None], "slate_id": ["a", "a", "b"], "item_id": [7, 8, 9]}
    lists = pl.DataFrame(truth).with_columns(item_id=pl.Series([7, 8, 8]), rank=1)
    scores = ur.evaluate(lists, truth, per_user=True).select("user_id", "slate_id", "recall")
    assert scores.rows() == [(1, None, 1), (None, "a", 1), (None, "b", 0)]
    for_all = {"user_id": [1, None], "item_id": [7, 9], "rank": [1, 1]}
    assert ur.evaluate(for_all, truth, per_user=True)["recall"].to_list() == [1, 0, 1]
    assert "no list for" not in caplog.text
    assert ur.evaluate(lists.head(1), truth).row(0, named=True)["users"] == 1
    assert "left out 2 rows of anonymous visitors" in caplog.text


def test_an_experiment_counts_each_visitor_as_a_user():
    table = log().with_columns(person=pl.col("user_id").fill_null(pl.col("slate_id")))
    table = table.with_columns(arm=pl.col("person") % 2)
    ours, theirs = ur.experiment(table, "arm"), ur.experiment(table, "arm", user="person")
    assert ours.users == theirs.users
    assert_frame_equal(ours.table, theirs.table)


def test_a_report_checks_the_model_on_visitors_too():
    rows = log().filter(pl.col("user_id").is_null())
    assert f"over {len(rows):,} predictions" in ur.report(model(), log=rows).html
    assert "judged by the default method" in ur.report(fitted("mtef"), log=log()).html


def test_tuning_leaves_out_the_visitors_of_another_table(caplog):
    pytest.importorskip("optuna")
    train, held = ur.split(log(), by="time")
    tuned = ur.tune(ur.Log(train, world().items), validation=held, trials=1)
    assert 0 < tuned.gain.n < 200
    assert f"That includes {held['user_id'].null_count():,} with no user" in caplog.text
    assert ur.tune(ur.Log(log(), world().items), trials=1).gain.n > tuned.gain.n
