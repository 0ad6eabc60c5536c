"""What `fit` makes of a trial's log, and how the choice outlives that log."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from small_models import candidates, fitted, world

import upliftrec as ur
from upliftrec.cli import main
from upliftrec.data.arms import ARMS, MODEL, OUTSIDE, RANKER, SUGGESTED
from upliftrec.dose.suggested import suggestion
from upliftrec.model.trial_fit import over_users
from upliftrec.model.trial_reading import Reading, read_trial, with_kept

FIFTH, DAY = "model-max-20%-per-category", 86_400


def rows(rates, users=40, slates=6, first_day=0, seed=0):
    """A log in which each arm's users click at its rate. Arm k has the users from k * `users`."""
    rng, count = np.random.default_rng(seed), len(rates) * users
    user, slate, _ = np.indices((count, slates, 5)).reshape(3, -1)
    return pl.DataFrame(
        {
            "user_id": user,
            "item_id": rng.integers(150, size=len(user)),
            "click": rng.random(len(user)) < np.array(list(rates.values()))[user // users],
            "slate_id": slate + first_day,
            "timestamp": (slate + first_day) * DAY + 10**9,
            "trial": np.array(list(rates))[user // users],
        }
    )


def read(table):
    log = ur.Log(table)
    return read_trial(over_users(log.impressions, len(log.users)), "clicks")


def ladder(**rates):
    return dict.fromkeys(ARMS, 0.2) | rates


def fit(log, **keywords):
    return ur.UpliftRec().fit(ur.Log(log, world().items), **keywords)


@cache
def won():
    return fit(rows(ladder(**{FIFTH: 0.4})))


def test_totals_by_hand():
    log = rows({RANKER: 0.2, MODEL: 0.5})
    log = log.unique(["user_id", "slate_id", "item_id"], keep="first")  # Copies would count once.
    trial = read(log).trial
    means = log.group_by("trial").agg(pl.sum("click") / 40).sort("trial", descending=True)["click"]
    assert [(x.name, x.users) for x in trial.arms] == [(RANKER, 40), (MODEL, 40)]
    assert [x.mean for x in trial.arms] == pytest.approx(means.to_list())
    assert trial.gain.value == pytest.approx(means[1] / means[0] - 1)
    assert (trial.outcome, trial.rows, trial.days, trial.cautions) == ("gain", len(log), 5, ())


def test_users_who_leave_count():
    log = rows({RANKER: 0.2, MODEL: 0.3}).filter(
        (pl.col("trial") == RANKER) | (pl.col("slate_id") < 2)
    )
    trial = read(log).trial
    assert (trial.outcome, trial.served) == ("loss", RANKER) and trial.gain.high < 0


def test_the_winner_is_served_by_every_call(tmp_path):
    won().save(tmp_path / "model")
    model, own = ur.load(tmp_path / "model"), candidates().filter(user_id=3)
    assert model.trial == won().trial and model.trial.served == FIFTH
    assert model.notes[0] == model.trial.summary and FIFTH in model.notes[0]
    lists = model.rerank(candidates())
    assert lists.equals(model.rerank(candidates(), arm=FIFTH))
    assert not lists.equals(model.rerank(candidates(), arm=MODEL))
    assert model.recommend().equals(model.recommend(arm=FIFTH))
    listed = lists.filter(user_id=3)["item_id"].to_list()
    assert model.rerank_one(3, own["item_id"], own["score"]).item_ids.tolist() == listed
    explained = model.explain(3, candidates())["items_after"].to_list()
    assert {item for items in explained for item in items} == set(listed)


def test_the_verdict_is_measured_beside_the_prediction():
    verdict = won().verdict(candidates())
    assert verdict.kind == "measured" and verdict.gain == won().trial.gain
    assert verdict.gain.low < 1 < verdict.gain.high  # The true gain is 100%.
    assert verdict.predicted == verdict.forecast.gain != verdict.gain
    assert str(verdict.predicted) in str(verdict) and str(verdict.gain) in str(verdict)


def test_a_model_that_loses_serves_the_ranker():
    model = fit(world().log, keep_trial=fit(rows(ladder(model=0.1))))
    ranker = model.rerank(candidates(), strength=0)
    assert model.rerank(candidates()).equals(ranker) and model.verdict().gain.high < 0
    assert not model.rerank(candidates(), arm=MODEL).equals(ranker)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rows_outside_the_trial_do_not_count(tmp_path, suffix):
    log = rows(ladder(model=0.4))
    outside = rows({OUTSIDE: 0.9, "": 0.9}, users=200).with_columns(pl.col("user_id") + 1000)
    afterwards = rows(ladder(ranker=0.9), first_day=6).with_columns(trial=None)
    visitors = log.filter(user_id=0).with_columns(user_id=None, click=True)
    whole = pl.concat([outside, afterwards, visitors, log], how="vertical_relaxed")
    getattr(whole, f"write_{suffix}")(path := tmp_path / f"log.{suffix}")
    assert read(path) == read(log)


def test_rows_from_before_the_trial_narrow_its_intervals():
    keen = (pl.col("user_id") % 2 == 0) | (pl.col("slate_id") % 10 == 0)
    log = rows({RANKER: 0.5, MODEL: 0.6}, 100, first_day=10).filter(keen)
    earlier = (
        rows({RANKER: 0.5, MODEL: 0.5}, 100, seed=1)
        .filter(keen)
        .with_columns(trial=pl.lit(OUTSIDE))
    )
    alone, both = (read(x).trial for x in (log, pl.concat([earlier, log])))
    assert (alone.outcome, both.outcome) == ("undecided", "gain")
    assert both.gain.low < 0.2 < both.gain.high


def test_a_user_keeps_their_first_arm():
    log, moves = rows({RANKER: 0.2, MODEL: 0.5}), pl.col("slate_id") > 2

    def moved(users):
        is_moved = moves & (pl.col("user_id") < users)
        return read(
            log.with_columns(
                trial=pl.when(is_moved).then(pl.lit(MODEL)).otherwise("trial")
            ).reverse()
        )

    assert moved(3).trial.arms == read(log).trial.arms
    assert "3 users changed arms" in moved(3).trial.cautions[0]
    assert moved(40).trial is None and "40 of its 80 users" in moved(40).notes[0]


def test_faults_are_named_and_win_nothing():
    log = rows(ladder(model=0.5), users=100, slates=2)
    lost = read(log.filter((pl.col("trial") != MODEL) | (pl.col("user_id") % 3 == 0))).trial
    assert lost.outcome == "undecided" and "should be equal" in lost.cautions[0]
    assert "names no arm" in read(pl.concat([log, rows({"modle": 0.2})])).trial.cautions[0]
    small = fit(rows(ladder(), users=5))
    assert small.trial is None and "trial was not used" in small.notes[0]
    assert read(log.filter(pl.col("trial") != RANKER)).trial is None
    nameless = log.with_columns(slate_id=2 * pl.col("user_id") + pl.col("slate_id"), user_id=None)
    assert "rows have no user" in fit(nameless).notes[0]
    silent = log.with_columns(click=pl.col("click") & ~pl.col("user_id").is_between(4, 99))
    assert "5 of them with clicks" in read(silent).notes[0]


@pytest.mark.parametrize("cell", [pl.lit("free"), pl.col("user_id") % 2 == 0, pl.lit(None)])
def test_a_column_that_means_something_else_is_ignored(cell):
    assert read(rows(ladder()).with_columns(trial=cell)) == Reading()


def test_the_choice_is_kept_when_asked_and_missed_aloud_when_not(tmp_path, caplog):
    won().save(tmp_path / "model")
    kept = fit(world().log, keep_trial=tmp_path / "model")
    assert kept.trial.kept and kept.trial.arms == won().trial.arms
    assert kept.rerank(candidates()).equals(fitted().rerank(candidates(), arm=FIFTH))
    assert kept.fit(ur.Log(world().log, world().items)).trial is None
    assert "forgets" in caplog.text and "keep_trial" in caplog.text
    with pytest.raises(ur.InputError, match="run a new trial"):
        ur.UpliftRec("mtef").fit(ur.Log(world().log, world().items), keep_trial=won())


def test_which_of_two_trials_stands():
    def served(log):
        return with_kept(read(log), won().trial).trial.served

    assert served(rows(ladder(model=0.6), slates=2, first_day=4)) == FIFTH  # Its own last days.
    assert served(rows(ladder(), slates=2, first_day=50)) == FIFTH  # A new one, yet undecided.
    assert served(rows(ladder(model=0.6), slates=2, first_day=50)) == MODEL
    assert served(rows(ladder(), slates=9, first_day=50)) == MODEL


def test_a_trial_wins_a_rise_that_later_fits_keep():
    size = {"users": 3500, "slates": 6, "items": 400, "categories": 12, "pool": 200, "churn": 0}
    binge = ur.simulate("ranker", dose="binge", seed=11, **size)
    table = binge.candidates(100)

    def gain(model):
        return binge.clicks(model.rerank(table)).sum() / ranker - 1

    def refit(model, visits, *earlier, keep=True, **options):
        lists = model.rerank(table, **options)
        served = (binge.serve(lists, k).with_columns(slate_id=10**6 + k) for k in range(visits))
        log = pl.concat([*earlier, *served], how="diagonal_relaxed")
        kept = model if keep else None
        return ur.UpliftRec(taste_passes=0).fit(ur.Log(log, binge.items), keep_trial=kept)

    first = ur.UpliftRec(taste_passes=0).fit(ur.Log(binge.log, binge.items))
    ranker = binge.clicks(first.rerank(table, strength=0)).sum()
    tried = refit(first, 10, binge.log, trial=1)
    later = refit(tried, 2)
    assert tried.trial.served == later.trial.served == SUGGESTED
    assert gain(first) < 0.02 and gain(tried) > 0.09 and gain(later) > gain(tried) / 2

    # The curves that won are those that were tried, from the model or from the log before.
    for model in tried, refit(first, 10, binge.log, keep=False, trial=1):
        now, then = (suggestion(x.state.method.shared) for x in (model, first))
        assert np.allclose(now, then, atol=0.01)

    # A log with no trace of the rise, and with a new category, does not lose it either.
    flat = ur.simulate("ranker", seed=11, **size | {"slates": 2})
    items = pl.concat(
        [
            flat.items.select("item_id", "category"),
            pl.DataFrame({"item_id": [999], "category": ["a new one"]}),
        ],
        how="vertical_relaxed",
    )
    blind = ur.UpliftRec(taste_passes=0).fit(ur.Log(flat.log, items), keep_trial=later)
    assert gain(blind) > gain(tried) / 2
    old, new = (x.state.method.shared.confirmed for x in (later, blind))
    assert np.array_equal(new[1:], old) and np.array_equal(new[0], old[-1])


@pytest.mark.parametrize("preset", ["default", "monotony"])
def test_a_measured_gain_outlives_fits_on_the_models_own_lists(preset):
    tiring = ur.simulate(preset, users=700, items=200, churn=0, seed=11)
    table, first = tiring.candidates(60), ur.UpliftRec().fit(ur.Log(tiring.log, tiring.items))
    shared = replace(first.state.shared, trial=replace(won().trial, best=MODEL))
    model = ur.UpliftRec.from_state(replace(first.state, shared=shared))

    def gain(model):
        after, before = (tiring.clicks(model.rerank(table, strength=x)).sum() for x in (1, 0))
        return after / before - 1

    for _ in range(2):
        lists = model.rerank(table)
        own = pl.concat(tiring.serve(lists, k).with_columns(slate_id=k) for k in range(3))
        model = ur.UpliftRec().fit(log := ur.Log(own, tiring.items), keep_trial=model)
    assert gain(model) > 0.7 * gain(first) > gain(ur.UpliftRec().fit(log))
    assert "earlier model's estimate is kept" in " ".join(model.notes)


def test_the_plan_by_hand():
    model, log = fitted(), world().log
    plan = model.plan_trial(candidates(), lift=2.0)
    week = log.filter(pl.col("timestamp") >= pl.max("timestamp") - 7 * DAY)
    totals = week.group_by("user_id").agg(pl.sum("click"))["click"].to_numpy()
    assert model.state.shared.traffic[0].users == len(totals)
    spread = totals.var() / totals.mean() ** 2
    assert model.state.shared.traffic[0].spread == pytest.approx(spread)
    assert (plan.users, plan.enough, plan.share) == (350, False, 1) and "more than" in str(plan)

    periods = tuple(replace(x, users=1000 * x.users) for x in model.state.shared.traffic)
    shared = replace(model.state.shared, traffic=periods)
    plan = ur.UpliftRec.from_state(replace(model.state, shared=shared)).plan_trial(lift=0.1)
    needed = 7 * 2 * spread * ((2.935 + 0.842) / np.log(1.1)) ** 2
    assert needed < plan.users < 1.1 * needed and (plan.days, plan.enough) == (7, True)
    assert plan.users <= plan.share * 1000 * len(totals) < 1.1 * plan.users
    assert f"`trial={plan.share}`" in str(plan) and plan.detectable == pytest.approx(0.1, rel=0.1)
    with pytest.raises(ur.InputError, match=r"0\.05 for 5%"):
        model.plan_trial(lift=0)


@pytest.mark.parametrize("method", ["dose", "mtef"])
def test_no_arm_costs_more_than_the_plan_says(method):
    flat = ur.simulate("ranker", users=300, items=150, categories=5, churn=0)
    model, table = ur.UpliftRec(method).fit(ur.Log(flat.log, flat.items)), flat.candidates(60)
    clicks = {arm: flat.clicks(model.rerank(table, arm=arm)).sum() for arm in ARMS}
    costs = model.plan_trial(table).arm_costs
    assert clicks[ARMS[-1]] < 0.95 * clicks[RANKER]
    assert all(1 - clicks[arm] / clicks[RANKER] <= costs[arm] + 1e-9 < 0.8 for arm in ARMS)


def test_the_commands(tmp_path, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        printed = capsys.readouterr()
        assert stop.value.code == 0, printed.err
        return pl.read_csv(printed.out.encode()), printed.err

    won().save(model := tmp_path / "model")
    candidates().write_csv(table := tmp_path / "candidates.csv")
    lists, _ = run("rerank", model, table, "--trial", 0.5, "--arm", RANKER)
    expected = won().rerank(candidates(), trial=0.5, arm=RANKER)
    assert lists.select("item_id", "trial").rows() == expected.select("item_id", "trial").rows()
    arms, said = run("trial", model, "--candidates", table, "--lift", 0.2)
    assert arms["arm"].to_list() == list(ARMS) and arms.filter("served")["arm"].item() == FIFTH
    assert won().trial.summary in said and "gain of 20.0%" in said and "--trial 1" in said
