import numpy as np
import polars as pl
import pytest
from scipy import stats
from small_models import fitted, world

import upliftrec as ur
from upliftrec.cli import main
from upliftrec.stats.lift import observed_lift, user_spread, users_needed

ODD = pl.col("user_id") % 2 == 1


def arms(treated=ODD, names=("new", "control")):
    arm = pl.when(treated).then(pl.lit(names[0])).otherwise(pl.lit(names[1]))
    return world().log.with_columns(arm=arm)


def test_by_hand():
    log = {
        "user_id": [1, 1, 2, 2, 2, 2, 3, 3, 4, 4],
        "slate_id": [0, 0, 0, 0, 1, 1, 0, 0, 0, 0],
        "item_id": range(10),
        "click": [1, 0, 0, 0, 1, 0, 1, 1, 1, 0],
        "group": ["A"] * 6 + ["B", "b ", "B", "B"],
    }
    result = ur.experiment(log, "group")
    assert result.table.select("arm", "metric").rows() == [
        ("b", "clicks per list"),
        ("b", "clicks per user"),
    ]
    figures = result.table.select("control", "value", "lift").to_numpy()
    assert figures == pytest.approx(np.array([[2 / 3, 1.5, 1.25], [1, 1.5, 0.5]]))
    assert result.users == {"a": 2, "b": 2} and "only 2 users" in result.problems[0]


def test_a_a_tests_find_a_lift_one_time_in_twenty():
    totals = world().log.group_by("user_id").agg(pl.sum("click"), pl.len()).sort("user_id")
    clicks, rows = (totals[name].to_numpy().astype(float) for name in ("click", "len"))
    coins = np.random.default_rng(0).random((2000, len(totals))) < 0.5
    p_values = np.array([observed_lift(clicks, rows, coin, ~coin)[1] for coin in coins])
    assert 0.035 < np.mean(p_values < 0.05) < 0.065
    assert stats.kstest(p_values, "uniform").pvalue > 0.001
    log = arms(pl.col("user_id").is_in(np.flatnonzero(coins[0]).tolist()))
    assert ur.experiment(log, "arm").table["p_value"][0] == pytest.approx(p_values[0])


def test_the_users_needed_give_the_promised_power():
    rng, found = np.random.default_rng(0), 0

    def clicks(count, lift):
        return rng.poisson(lift * rng.gamma(2, 2, count)).astype(float)

    count = users_needed(user_spread(clicks(100_000, 1), np.ones(100_000)), 0.15)
    treated = np.arange(count) % 2 == 1
    for _ in range(500):
        outcome = clicks(count, np.where(treated, 1.15, 1))
        found += observed_lift(outcome, np.ones(count), treated, ~treated)[0].low > 0
    assert 0.74 < found / 500 < 0.88


def test_copied_rows_do_not_shrink_the_interval():
    copies = pl.concat(arms().with_columns(pl.col("slate_id") * 10 + k) for k in range(10))
    once, tenfold = (ur.experiment(log, "arm").table["low"][0] for log in (arms(), copies))
    assert tenfold == pytest.approx(once)


def test_a_real_gain_is_found_beside_its_prediction():
    model = fitted()
    lists = pl.concat(
        model.recommend(strength=k).filter(ODD if k else ~ODD).with_columns(on=bool(k))
        for k in (0, 1)
    )
    visits = [world().serve(lists, seed).with_columns(slate_id=seed) for seed in range(10)]
    result = ur.experiment(pl.concat(visits), "on", model=model)
    row = result.table.row(0, named=True)
    assert 0 < row["low"] < row["predicted_high"] and row["predicted_low"] < row["high"]
    assert row["predicted"] == model.verdict().gain.value
    assert result.control == "false" and not result.problems and "a gain" in result.summary


def test_arm_sizes_are_checked_against_the_plan():
    log = arms(pl.col("user_id") % 4 == 0)
    assert "planned sizes" in ur.experiment(log, "arm").problems[0]
    result = ur.experiment(log, "arm", split={"new": 25, "Control": 75})
    assert not result.problems and result.size_p_value == 1


def test_users_in_two_arms_are_counted_and_left_out():
    strays = arms().filter(pl.col("user_id") < 6).with_columns(arm=pl.lit("new"))
    result = ur.experiment(pl.concat([arms(), strays]), "arm")
    assert result.mixed_users == 3 and result.users == {"control": 147, "new": 150}
    assert "3 of 300 users" in result.problems[0]


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (lambda: world().log, {}, "`arm=`"),
        (lambda: arms(names="xy"), {}, "`control=`"),
        (lambda: arms(names="xx"), {}, "two arms"),
        (lambda: arms(names=("x", None)), {}, "Give every row its arm"),
        (lambda: arms(pl.col("position") == 1), {}, "several arms"),
        (lambda: arms(pl.col("user_id") == 1), {}, "under two users"),
        (lambda: world().log.with_columns(arm="user_id"), {}, "Arms in"),
        (arms, {"control": "old"}, "no arm"),
        (arms, {"split": {"new": 1}}, "leaves out"),
        (arms, {"split": {"new": 1, "control": 0}}, "above 0"),
        (arms, {"candidates": "candidates.csv"}, "`model=`"),
    ],
)
def test_bad_input(log, options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.experiment(log(), "arm", **options)


def test_the_command(tmp_path, capsys):
    log = arms(names=("=1+1", "old")).rename({"click": "tap"})
    log.write_csv(path := tmp_path / "test.csv")
    words = "--arm arm --click tap --control old --split old=50% --split =1+1=50"
    with pytest.raises(SystemExit) as stop:
        main(["experiment", str(path), *words.split()])
    printed, expected = capsys.readouterr(), ur.experiment(log, "arm", control="old", click="tap")
    assert stop.value.code == 0 and printed.err.strip() == expected.summary
    table = pl.read_csv(printed.out.encode())
    assert table["arm"][0] == "'=1+1" and np.allclose(table["lift"], expected.table["lift"])
