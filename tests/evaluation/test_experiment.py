import numpy as np
import polars as pl
import pytest
from scipy import stats
from small_models import fitted, world

import upliftrec as ur
from upliftrec.cli import main
from upliftrec.stats.contrasts import Contrast, arm_rates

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
    p_values = np.array([Contrast(*arm_rates(1 * x, clicks, rows)).p_value for x in coins])
    assert 0.035 < np.mean(p_values < 0.05) < 0.065
    assert stats.kstest(p_values, "uniform").pvalue > 0.001
    log = arms(pl.col("user_id").is_in(np.flatnonzero(coins[0]).tolist()))
    assert ur.experiment(log, "arm").table["p_value"][0] == pytest.approx(p_values[0])


def clicking(rates, users=100, seed=0):
    """One row for each user, whose arm clicks at its rate."""
    arm = np.repeat(list(rates), users)
    click = np.random.default_rng(seed).random(len(arm)) < np.repeat(list(rates.values()), users)
    return pl.DataFrame({"user_id": range(len(arm)), "item_id": 0, "click": click, "arm": arm})


def test_one_heavy_user_makes_no_difference():
    heavy = arms().filter(user_id=1).sample(5000, with_replacement=True, seed=0)
    result = ur.experiment(
        pl.concat([arms(), heavy.with_columns(click=pl.lit(1, pl.Int8))], how="vertical_relaxed"),
        "arm",
    )
    assert result.table["p_value"].min() > 0.1 and "1 extreme user" in result.summary


@pytest.mark.parametrize("silent", ["b", "control"])
def test_an_arm_with_no_clicks_blocks_nothing(silent):
    result = ur.experiment(clicking({"control": 0.2, "b": 0.2, "c": 0.6} | {silent: 0}), "arm")
    b, c = (result.table.row(k, named=True) for k in (0, 2))
    assert c["low"] > 0 and f"'{silent}' has no clicks" in result.problems[0]
    assert b["lift"] == (-1 if silent == "b" else np.inf) and b["p_value"] < 0.001
    assert "inf" not in result.summary


def test_arms_and_looks_share_the_false_alarms():
    log = clicking({"control": 0.2, "b": 0.4, "c": 0.2, "d": 0.2})
    pair = log.filter(pl.col("arm").is_in(["control", "b"]))
    once, arms, looks = (
        ur.experiment(x, "arm", looks=k).table.row(0, named=True)
        for x, k in ((pair, 1), (log, 1), (pair, 3))
    )
    assert arms == looks and arms["p_value"] == pytest.approx(3 * once["p_value"])
    assert arms["low"] < once["low"] < once["high"] < arms["high"]


def test_looking_every_day_needs_looks():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(400):
        totals = rng.poisson(rng.gamma(2, 0.05, (300, 1)), (300, 14)).cumsum(1).astype(float)
        days = (Contrast(*arm_rates(np.arange(300) % 2, x)) for x in totals.T)
        p_values.append(min(x.p_value for x in days))
    assert np.mean(np.array(p_values) < 0.05) > 0.12
    assert np.mean(np.array(p_values) * 14 < 0.05) <= 0.06


def test_an_earlier_log_narrows_the_interval():
    is_early = pl.col("timestamp") < world().log["timestamp"].median()
    early, late = world().log.filter(is_early), arms().filter(~is_early)
    plain, adjusted = (ur.experiment(late, "arm", before=x).table[1] for x in (None, early))
    assert adjusted["low"][0] < 0 < adjusted["high"][0]
    assert (adjusted["high"] - adjusted["low"])[0] < 0.85 * (plain["high"] - plain["low"])[0]


def test_guardrails():
    log = clicking({"control": 0.2, "new": 0.2}, 300).with_columns(
        revenue=pl.when(ODD).then(pl.when(arm="new").then(5.0).otherwise(10.0)),
        complaint=(pl.col("user_id") % pl.when(arm="new").then(3).otherwise(20) == 0).cast(str),
    )
    result = ur.experiment(log, "arm", guardrails={"revenue": "higher", "complaint": "lower"})
    assert result.table["metric"][2:].to_list() == ["revenue per user", "complaint per user"]
    assert result.table[2:, ["control", "value"]].to_numpy() == pytest.approx(
        np.array([[5, 2.5], [0.05, 1 / 3]])
    )
    assert ["revenue" in x for x in result.breaches] == [True, False]
    alone = ur.experiment(log, "arm", guardrails="complaint")
    assert not alone.breaches and "No guardrail is clearly worse" in alone.summary
    assert result.table["p_value"][3] == pytest.approx(2 * alone.table["p_value"][2], abs=0)


def test_a_trials_log_is_read_without_the_rows_outside_it():
    log = clicking({"ranker": 0.2, "model": 0.4, "not-in-trial": 0.9, "": 1}).rename(
        {"arm": "trial"}
    )
    result = ur.experiment(log, "trial")
    assert result.control == "ranker" and result.users == {"model": 100, "ranker": 100}
    assert result.table.equals(ur.experiment(log.head(200), "trial").table)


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
        (lambda: arms().with_columns(click=0), {}, "no clicks in any arm"),
        (arms, {"guardrails": 5}, "Name a column"),
        (arms, {"looks": 0}, "whole number"),
        (arms, {"guardrails": ["revenue"]}, "revenue"),
        (arms, {"guardrails": {"position": "up"}}, "higher or lower"),
        (lambda: arms().with_columns(refund=-1), {"guardrails": "refund"}, "negative"),
        (arms, {"before": world().log}, "runs into the test"),
        (arms, {"candidates": "candidates.csv"}, "`model=`"),
    ],
)
def test_bad_input(log, options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.experiment(log(), "arm", **options)


def test_the_command(tmp_path, capsys):
    log = arms(names=("=1+1", "old")).rename({"click": "tap"})
    log.write_csv(path := tmp_path / "test.csv")
    log.with_columns(pl.col("timestamp") - 10**8).write_csv(before := tmp_path / "before.csv")
    words = "--arm arm --click tap --control old --split old=50% --split =1+1=50"
    words += f" --looks 14 --guardrails position=lower,item_id --before {before}"
    with pytest.raises(SystemExit) as stop:
        main(["experiment", str(path), *words.split()])
    more = {"looks": 14, "guardrails": {"position": "lower", "item_id": "higher"}, "before": before}
    expected = ur.experiment(log, "arm", control="old", click="tap", **more)
    printed = capsys.readouterr()
    assert stop.value.code == 0 and printed.err.strip() == expected.summary
    table = pl.read_csv(printed.out.encode())
    assert table["arm"][0] == "'=1+1" and np.allclose(table["lift"], expected.table["lift"])
