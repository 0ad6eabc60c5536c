import re
from functools import cache

import polars as pl
import pytest
from small_models import fitted, world

import upliftrec as ur


@cache
def log():
    return world().log.with_columns(seconds=pl.col("click") * 30.0).drop("click")


@cache
def model(method="dose"):
    return ur.UpliftRec(method).fit(ur.Log(log(), world().items, reward="seconds"))


@pytest.mark.parametrize("method", ["dose", "mtef"])
def test_the_columns_of_a_reward_model_say_reward(method):
    for call in (lambda x: x.effects(), lambda x: x.effects([1]), lambda x: x.explain(1)):
        clicks = call(fitted(method)).columns
        assert any(name.startswith("ctr") for name in clicks)
        assert call(model(method)).columns == [x.replace("ctr", "reward") for x in clicks]
    assert model(method).effects()["reward"].max() > 1


def test_the_labels_of_a_report_do_not_call_rewards_clicks():
    html = ur.report(model("mtef"), for_user=1).html
    assert "<th>Reward: plain top 10</th>" in html
    assert not re.search("click", html, re.I)


def test_an_evaluation_does_not_call_rewards_clicks(caplog):
    logged = ur.Log(log(), reward="seconds")
    ur.evaluate(model().recommend([0, 1]), log(), log=logged)
    test = ur.experiment(log().with_columns(arm=pl.col("user_id") % 2), "arm", reward="seconds")
    assert "are also rewards" in caplog.text and "users with rewards" in caplog.text
    assert "click" not in caplog.text + test.summary + str(test.table["metric"].to_list())
