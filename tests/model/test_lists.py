import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from small_models import METHODS, candidates, fitted, world

import upliftrec as ur

every_method = pytest.mark.parametrize("method", METHODS)


def lists(frame):
    return dict(frame.group_by("user_id", maintain_order=True).agg("item_id").iter_rows())


def table(items, scores, user=0, **columns):
    return pl.DataFrame(
        {"user_id": [user] * len(items), "item_id": items, "score": scores} | columns
    )


@every_method
def test_short_lists_have_no_padding_and_everyone_else_is_served(method):
    clicks = {"three": [1, 1, 1, 0], "all": [1, 1, 1, 1], "none": [0, 0, 0, 0]}
    log = [
        {"user_id": u, "item_id": i, "click": c} for u in clicks for i, c in enumerate(clicks[u])
    ]
    model = ur.UpliftRec(method).fit(log)
    served = lists(model.recommend(n=3))
    assert (served["three"], len(served["none"]), "all" in served) == ([3], 3, False)
    assert model.recommend(exclude="seen").is_empty()
    assert len(model.recommend(exclude="none")) == 12


@every_method
def test_recommend_keeps_the_contract_in_any_batch(method, caplog):
    model = fitted(method)
    everyone = model.recommend()
    assert everyone.columns == ["user_id", "item_id", "rank", "score", "category"]
    assert everyone["rank"].to_list() == list(range(1, 11)) * 300
    assert everyone.join(world().log.filter(click=1), ["user_id", "item_id"]).is_empty()
    joined = everyone.join(world().items, "item_id")
    ours, theirs = (joined[name].str.split("|") for name in ("category", "category_right"))
    assert ours.equals(theirs.list.sort())
    for users in ([5, 3], [3, 5, 3], ["3"], 3, {"User ID": [3.0]}, np.array([3]), {3}):
        assert lists(model.recommend(users).cast({"user_id": int}))[3] == lists(everyone)[3]
    strangers = lists(model.recommend(["new", "5", "newer"]))
    assert list(strangers) == ["new", "5", "newer"]
    assert strangers["new"] == strangers["newer"] and len(strangers["new"]) == 10
    assert "2 of 3 users" in caplog.text
    assert model.recommend([]).is_empty()


@every_method
def test_rerank_ignores_row_order_repeats_and_the_batch(method):
    model, tied = fitted(method), candidates().with_columns(pl.col("score").round(0))
    expected = model.rerank(tied)
    lower = tied.with_columns(pl.col("score") - 1)
    assert model.rerank(
        pl.concat([lower, tied, tied]).sample(fraction=1, shuffle=True, seed=0)
    ).equals(expected)
    assert model.rerank(tied.filter(user_id=7)).equals(expected.filter(user_id=7))
    assert len(expected.join(tied, ["user_id", "item_id", "score"])) == 120
    assert model.rerank(tied.clear()).columns == expected.columns


@every_method
def test_strength_zero_is_the_rankers_list_with_ties_by_id(method):
    given = table(["zz", "10", "9", "b", "5000", "3"], [1, 1, 1, 1, 1, 2])
    result = fitted(method).rerank(given, strength=0)
    assert result["item_id"].to_list() == ["3", "9", "10", "5000", "b", "zz"]
    assert result["original_rank"].to_list() == [1, 2, 3, 4, 5, 6]


def test_the_scale_of_scores_does_not_matter():
    score = pl.col("score")
    results = [
        lists(fitted().rerank(candidates().with_columns(x)))
        for x in (score, score * 100, score - 5)
    ]
    assert (
        results[0] == results[1] == results[2] != lists(fitted().rerank(candidates(), strength=0))
    )


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((method, {}) for method in METHODS),
        ("dose", {"n": 50, "exclude": "seen"}),
        ("dose", {"max_slots": 3, "min_slots": {"c1": 2}, "explore": 1, "max_shift": 2}),
        ("dose", {"jitter": 1, "seed": 4}),
        ("dose", {"pinned": [1, 2, 3, 1007], "strength": 0.5}),
        ("dose", {"score_kind": "value"}),
        ("mtef", {"policy": "mmr", "pinned": [1, 2, 3]}),
    ],
    ids=str,
)
@pytest.mark.parametrize("as_text", [False, True])
def test_online_equals_batch(method, options, as_text):
    model = fitted(method).with_items(world().items.filter(pl.col("item_id") % 9 > 0))
    given = candidates().with_columns(
        pl.col("item_id") + 1000 * (pl.col("item_id") % 7 == 0),
        pl.col("user_id").replace(3, 9999),
        pl.col("score").round(0).abs(),
        category=pl.lit("c1|fresh"),
    )
    given = pl.concat([given, given.head(60)]).sample(fraction=1, shuffle=True, seed=0)
    if as_text:
        given = given.cast({"item_id": str, "user_id": str})
    batch = model.rerank(given, **options)
    for (user,), rows in given.group_by("user_id"):
        ids = rows["item_id"].to_list() if as_text else rows["item_id"].to_numpy()
        one = model.rerank_one(user, ids, rows["score"], categories=rows["category"], **options)
        expected = batch.filter(user_id=user)
        item_ids, scores = one
        assert item_ids.tolist() == expected["item_id"].to_list() == [ids[k] for k in one.positions]
        assert scores.tolist() == expected["score"].to_list()
        assert one.categories == expected["category"].to_list()
        assert one.original_ranks.tolist() == expected["original_rank"].to_list()
        assert (
            one.jitter.tolist()
            == expected.get_column("jitter", default=expected["rank"] * 0).to_list()
        )
        assert one.unknown_user == (int(user) == 9999)


def test_threads_share_one_model():
    model, parts = fitted(), candidates().partition_by("user_id")

    def serve(rows):
        return model.rerank_one(
            rows["user_id"][0], rows["item_id"], rows["score"]
        ).item_ids.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(serve, parts * 30))
            == list(lists(model.rerank(candidates())).values()) * 30
        )


def test_a_batch_of_many_blocks_equals_its_parts():
    rng = np.random.default_rng(0)
    given = pl.DataFrame(
        {
            "user_id": rng.integers(0, 900, 150_000),
            "item_id": rng.integers(0, 160, 150_000),
            "score": rng.random(150_000),
        }
    )
    options = {"exclude": "clicked", "recent": world().log.head(3000), "jitter": 0.5}
    parts = [
        fitted().rerank(given.filter(pl.col("user_id") // 300 == k), **options) for k in range(3)
    ]
    assert fitted().rerank(given, **options).equals(pl.concat(parts))


@every_method
def test_unknown_candidates_stay_and_are_counted_with_unknown_users(method, caplog):
    result = fitted(method).rerank(
        table([1, 900, 901], [3, 2, 1], "new", category=["x", "y", None])
    )
    named = dict(result.select("item_id", "category").iter_rows())
    assert (named[900], named[901], named[1] != "x") == ("y", "(none)", True)
    (message,) = caplog.messages
    assert "1 of 1 users" in message and "2 of 3 candidate items" in message
    one = fitted(method).rerank_one("new", [900, 901], [2, 1], categories={"900": ["y", "c0"]})
    assert (sorted(one.categories), one.unknown_items) == (["(none)", "c0|y"], 2)
    assert len(fitted(method).rerank_one(0, [], []).item_ids) == 0


@every_method
def test_todays_catalogue_adds_and_retires(method):
    today = {"item_id": ["new", "1", "2"], "category": ["c0|fresh", "c4", None]}
    model = fitted(method)
    served = dict(
        model.recommend([0], items=today, exclude="none").select("item_id", "category").iter_rows()
    )
    assert served == {
        "new": "c0|fresh",
        "1": "c4",
        "2": world().items.filter(item_id=2)["category"][0],
    }
    assert set(model.rerank(table(["3", "new", "1"], [3, 2, 1]), items=today)["item_id"]) == {
        "new",
        "1",
    }
    assert set(model.rerank_one(0, [3, "new", 1], [3, 2, 1], items=today).item_ids) == {"new", 1}
    assert model.recommend(items=world().items).equals(model.recommend())


@pytest.mark.parametrize(("method", "policy"), [*((x, None) for x in METHODS), ("dose", "dpp")])
def test_pinned_items_are_in_the_list(method, policy):
    model, rows = fitted(method), candidates().filter(user_id=0)
    worst, mask = rows["item_id"][-1], np.arange(40) == 39
    assert worst not in model.rerank(rows, 3, strength=0)["item_id"]
    for items in (
        model.rerank(rows.with_columns(pinned=mask), 3, policy=policy)["item_id"],
        model.rerank(rows, 3, pinned=worst, policy=policy)["item_id"],
        model.rerank_one(0, rows["item_id"], rows["score"], 3, pinned=mask, policy=policy).item_ids,
        *lists(model.recommend([0, 1, -5], 3, pinned=[worst], policy=policy)).values(),
    ):
        assert worst in items and len(set(items)) == 3


@every_method
def test_recent_impressions_personalise_only_their_user(method):
    model, recent = fitted(method), world().log.filter(user_id=1).with_columns(user_id=5000)
    before, after = (lists(model.recommend([0, 5000, 6000], recent=x)) for x in (None, recent))
    assert (after[0], after[6000]) == (before[0], before[6000])
    assert after[5000] != before[5000]
    assert not set(after[5000]) & set(recent.filter(click=1)["item_id"])
    rows = candidates().filter(user_id=1).with_columns(user_id=5000)
    arrays = {x.name: x.to_numpy() for x in recent.drop("user_id")}
    one = model.rerank_one(5000, rows["item_id"], rows["score"], recent=arrays)
    assert one.item_ids.tolist() == model.rerank(rows, recent=recent)["item_id"].to_list()
    assert not one.unknown_user


def test_tables_come_back_in_the_callers_library():
    model = fitted("mtef")
    expected = model.rerank(candidates())
    assert pl.from_pandas(model.rerank(candidates().to_pandas())).equals(expected)
    assert model.rerank(candidates().to_arrow()) == expected.to_arrow()
    assert isinstance(model.recommend(pd.Series([1])), pd.DataFrame)
    assert isinstance(model.effects(pa.table({"user_id": [1]})), pa.Table)
    from_pandas = ur.UpliftRec("mtef").fit(world().log.head(2000).to_pandas())
    assert isinstance(from_pandas.recommend([1]), pd.DataFrame)


@every_method
def test_effects_have_a_row_for_each_category_and_share(method):
    model = fitted(method)
    average, own = model.effects(), model.effects([7, -1])
    assert average.columns == [
        *("category", "share", "ctr", "ctr_low", "ctr_high", "supported"),
        "current_share",
        "recommended_share",
    ]
    assert average["category"].to_list() == [f"c{k}" for k in range(5) for _ in range(10)]
    assert average["share"].to_list() == [k / 10 for k in range(1, 11)] * 5
    assert own["user_id"].to_list() == [7] * 50 + [-1] * 50
    assert own.head(50).equals(model.effects(7))
    for table in (average, own):
        bounds = np.c_[
            np.zeros(len(table)), table["ctr_low", "ctr", "ctr_high"], np.ones(len(table))
        ]
        assert (np.diff(bounds) >= 0).all()


class Greedy:
    def select(self, candidates, knowledge, n):
        return np.zeros((len(candidates.indptr) - 1, n), int)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.rerank(table([1, 2, 3], [0.9, np.nan, 0.5])), "row 2"),
        (lambda m: m.rerank(table([1, 2], [0.9, np.inf])), "row 2"),
        (lambda m: m.rerank_one(0, [1, 2, 3], [0.9, np.nan, -np.inf]), r"row 2 \(item 2\)"),
        (lambda m: m.rerank(table([1, 2], [1, -1]), score_kind="value"), "negative score.*row 2"),
        (lambda m: m.rerank_one(0, [1, 2], [1, -1], score_kind="value"), "row 2"),
        (lambda m: m.rerank(table(["sku1"], [1])), "no item id matches.*'sku1'.*log has 0"),
        (lambda m: m.recommend(items={"item_id": ["sku1"]}), "no item id matches"),
        (lambda m: m.rerank_one(0, [1, 2], [1]), "2 items and 1 scores"),
        (lambda m: m.rerank_one(0, [1, None], [1, 2]), "not an id"),
        (lambda m: m.rerank_one(0, [[1], [2]], [1, 2]), "integer or text"),
        (lambda m: m.rerank_one(1.5, [1], [1]), "not an id"),
        (lambda m: m.rerank_one(0, [1], ["high"]), "numbers"),
        (lambda m: m.rerank_one(0, [1, 2], [1, 2], 1, pinned=[1, 2]), "User 0 has 2 pinned"),
        (lambda m: m.recommend(pinned=["x"]), "'x' is not in the catalogue"),
        (lambda m: m.recommend(n=0), "n = 0"),
        (lambda m: m.recommend(n=10**9), "1000"),
        (lambda m: m.recommend(strenght=1), "no setting 'strenght'.*strength"),
        (lambda m: m.recommend(min_slots={"c0": 3}, max_slots=2), "above max_slots"),
        (lambda m: m.recommend(policy="mmr", max_shift=1), "With a policy"),
        (lambda m: m.rerank(candidates(), policy=Greedy()), "Greedy.select must return"),
        (lambda m: ur.UpliftRec().recommend(), "not fitted"),
        (lambda m: ur.UpliftRec("best"), "no method 'best'"),
        (lambda m: ur.UpliftRec(seed=-1), "seed must be"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(ur.InputError, match=message):
        call(fitted())


@every_method
def test_memory_grows_with_the_users_and_not_with_users_by_items(method):
    def peak(users):
        rng = np.random.default_rng(0)
        log = {"user_id": np.arange(users).repeat(8), "item_id": rng.integers(0, users, users * 8)}
        items = {"item_id": np.arange(users), "category": np.arange(users) % 3}
        log = ur.Log(log | {"click": rng.random(users * 8) < 0.3}, items)
        tracemalloc.start()
        try:
            ur.UpliftRec(method, threads=1).fit(log).recommend()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    fitted(method).recommend([0])  # Compiling takes memory too.
    assert peak(6000) < 2.5 * peak(3000)
