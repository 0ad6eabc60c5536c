"""`predict`, and the curves of the past in `effects` and `explain`."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from small_models import METHODS, candidates, fitted, world

import upliftrec as ur
from upliftrec.cli import main


def pairs():
    """Shuffled, with a row that comes twice."""
    rows = candidates().sample(fraction=1, shuffle=True, seed=0)
    return pl.concat([rows, rows[:1]])


@cache
def news():
    world = ur.simulate("news", users=300, items=400, seed=11)
    return world, ur.UpliftRec().fit(ur.Log(world.log, world.later(-1).items))


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


@pytest.mark.parametrize("method", METHODS)
def test_the_table_comes_back_in_order_and_a_row_depends_on_no_other(method):
    model = fitted(method)
    scored = model.predict(pairs())
    assert scored.drop("prediction").equals(pairs())
    assert scored["prediction"].n_unique() > 200
    alone = [model.predict(pairs()[k])["prediction"][0] for k in (0, 7, -1)]
    assert alone == pytest.approx(scored["prediction"].gather([0, 7, -1]).to_list(), rel=1e-5)
    assert model.predict(scored).equals(scored)
    assert model.predict(pairs()[:0]).columns == scored.columns


@pytest.mark.parametrize("method", METHODS)
def test_predictions_order_items_as_the_plain_list_does_within_a_category(method):
    lists = fitted(method).recommend(range(20), n=30, strength=0)
    ordered = pl.col("prediction").diff().over("user_id", "category").fill_null(0) < 1e-6
    assert fitted(method).predict(lists).select(ordered.all()).item()


def test_predictions_are_click_rates():
    served = pl.concat(
        world().serve(world().log.group_by("user_id").tail(10).select("user_id", "item_id"), seed)
        for seed in range(4)
    )
    scored = fitted().predict(served).sort("prediction")
    low, high = scored[: len(scored) // 2], scored[len(scored) // 2 :]
    assert high["click"].mean() > 1.5 * low["click"].mean()
    for half in (low, high):
        assert half["prediction"].mean() == pytest.approx(half["click"].mean(), rel=0.2)


def test_each_library_gets_its_own_table_back():
    pytest.importorskip("pandas")
    wanted = fitted().predict(pairs())
    assert pl.from_arrow(fitted().predict(pairs().to_arrow())).equals(wanted)
    assert fitted().predict(pairs().lazy()).equals(wanted)
    given = pairs().to_pandas().set_index("user_id").astype({"score": "category"})
    scored = fitted().predict(given)
    assert scored.drop(columns="prediction").equals(given)
    assert scored["prediction"].tolist() == wanted["prediction"].to_list()


def test_recent_clicks_raise_their_category_for_that_user_alone():
    liked = world().items.filter(category="c1")["item_id"]
    recent = pl.DataFrame({"item_id": liked[:8]}).with_columns(user_id=0, click=1)
    rows = {"user_id": [0, 1], "item_id": [liked[8]] * 2}
    before, after = (fitted().predict(rows, recent=x)["prediction"] for x in (None, recent))
    assert after[0] > 1.2 * before[0]
    assert after[1] == before[1]


def test_unknown_users_and_items_are_scored_by_what_is_known(caplog):
    rows = {"user_id": [None, "new", 0, 0], "item_id": [3, 3, "a", "b"]}
    scored = fitted().predict(rows | {"category": [None, None, "c1", "c2"]})["prediction"]
    assert scored[0] == scored[1]
    assert 0 < min(scored[2:]) < max(scored[2:]) < 1
    assert "2 of 3 candidate items" in caplog.text
    assert fitted("mtef").predict(rows)["prediction"].is_null().to_list() == [0, 0, 1, 1]
    with pytest.raises(ur.InputError, match="pairs table has no column 'item_id'"):
        fitted().predict({"user_id": [0]})


def test_a_new_item_is_scored_by_its_features():
    items = world().items.with_columns(good=pl.Series(world().truth.quality > 0))
    model = ur.UpliftRec().fit(ur.Log(world().log, items, features="good"))
    added = {"item_id": [900, 901], "category": ["c1"] * 2, "good": [True, False]}
    today = pl.concat([items, pl.DataFrame(added)], how="diagonal_relaxed")
    good, bad = model.predict({"user_id": [0, 0], "item_id": [900, 901]}, items=today)["prediction"]
    assert good > 1.2 * bad


def test_a_rating_log_recommends_new_items_to_those_who_rate_their_category():
    rng = np.random.default_rng(0)
    user = np.arange(100).repeat(12)
    item = 2 * np.argsort(rng.random((100, 20)), 1)[:, :12].ravel() + user % 2
    log = {"user_id": user, "item_id": item, "rating": rng.integers(2, 6, len(user))}
    items = pl.DataFrame({"item_id": range(42), "category": ["even", "odd"] * 21})
    model = ur.UpliftRec().fit(ur.Log(log, items[:40], rating="rating", threshold=4))
    lists = model.recommend(n=9, items=items, exclude="seen").filter(pl.col("item_id") >= 40)
    assert len(lists) > 90
    assert (lists["item_id"] % 2 == lists["user_id"] % 2).all()


def test_predictions_fall_as_news_ages_and_match_the_scores_of_lists():
    world, model = news()
    lists = model.recommend(range(5), at=world.time)
    now, later = (model.predict(lists, at=world.time + x)["prediction"] for x in (0, 86_400))
    assert now.to_numpy() == pytest.approx(lists["score"].to_numpy(), rel=1e-3)
    assert later.sum() < 0.5 * now.sum()


def test_the_commands_give_what_python_gives(tmp_path, capsys):
    world, model = news()
    rows, recent = world.candidates(5, range(4)), world.serve(world.candidates(10, range(4)))
    model.save(tmp_path / "model")
    for name, table in {"pairs": rows, "recent": recent, "items": world.catalog}.items():
        table.write_csv(tmp_path / f"{name}.csv")
    given = [f"--{name}={tmp_path / name}.csv" for name in ("recent", "items")]
    at = world.time + 7200
    assert not command("predict", tmp_path / "model", tmp_path / "pairs.csv", *given, "--at", at)
    wanted = model.predict(rows, recent=recent, items=world.catalog, at=at)
    assert pl.read_csv(capsys.readouterr().out.encode(), schema=wanted.schema).equals(wanted)

    assert not command("effects", tmp_path / "model", "--of", "age")
    assert pl.read_csv(capsys.readouterr().out.encode()).equals(model.effects(of="age"))
    assert command("effects", tmp_path / "model", "--of", "weather") == 2
    assert "Give --of one of share, age, repeats, boredom" in capsys.readouterr().err


def test_effects_show_the_age_curve_whether_or_not_it_is_acted_on():
    curve = news()[1].effects(of="age")
    assert curve["acted_on"].all()
    assert curve["low"][0] > 5 * curve["high"][-1]
    assert curve["applied"][0] > 5 * curve["applied"][-1]

    steady = ur.simulate(users=500, items=200, churn=0.6, seed=11)
    curve = ur.UpliftRec().fit(ur.Log(steady.log, steady.items)).effects(of="age")
    assert len(curve) > 3
    assert not curve["acted_on"].any()
    assert (curve["applied"] == 1).all()
    assert ((curve["low"] < 1) & (curve["high"] > 1)).mean() > 0.8
    assert fitted("mtef").effects(of="age").equals(curve[:0])
    with pytest.raises(ur.InputError, match="same for everyone"):
        fitted().effects([0], of="age")


def test_explain_gives_each_listed_item_its_multiplier():
    world, model = news()
    now, later = (
        model.explain(0, at=world.time + x)
        .explode("items_after", "age_after")
        .drop_nulls("age_after")
        for x in (0, 86_400)
    )
    assert len(now) >= 10
    assert now["age_after"].mean() > max(2 * later["age_after"].mean(), 1)
    assert "age_after" not in fitted().explain(0).columns
