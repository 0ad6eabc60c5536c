from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from small_models import fitted, world
from upliftrec.dose.verdict import judge

import upliftrec as ur
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import Candidates
from upliftrec.methods.change import Change, Comparison
from upliftrec.ranking.plan import Plan
from upliftrec.stats.calibration import Calibration
from upliftrec.stats.lift import Lift


def fit(world, log=None, **how):
    return ur.UpliftRec(**how).fit(ur.Log(world.log if log is None else log, world.items))


def true_gain(world, lists):
    return world.clicks(lists()).sum() / world.clicks(lists(strength=0)).sum() - 1


def test_intervals_cover_the_true_gain():
    covered = 0
    for seed in range(8):
        simulated = ur.simulate("exact", users=400, items=300, churn=0, seed=seed)
        model = fit(simulated)
        verdict = model.verdict()
        assert verdict.kind == "gain" and model.notes[-1] == str(verdict)
        assert set(verdict.checks) == {"held-out users", "latest days"}
        assert verdict.gain.high - verdict.gain.low < 0.5
        covered += verdict.gain.low < true_gain(simulated, model.recommend) < verdict.gain.high
    assert covered >= 6


def test_no_effect_is_no_gain():
    worlds = (ur.simulate("exact", dose="flat", users=300, items=200, seed=k) for k in range(8))
    assert sum(fit(simulated).verdict().kind == "gain" for simulated in worlds) <= 1


def test_the_gain_is_against_the_given_backend():
    model = fit(world(), backend="als")
    verdict = model.verdict()
    assert [note for note in model.notes if note.startswith("Verdict")] == [str(verdict)]
    assert verdict.gain.value < fitted().verdict().gain.value
    assert abs(verdict.gain.value - true_gain(world(), model.recommend)) < 0.08


def test_a_log_without_slates_is_not_identifiable():
    verdict = fit(world(), world().log.select("user_id", "item_id", "click")).verdict()
    assert verdict.kind == "not identifiable" and verdict.gain is None
    assert "slate_id" in verdict.reason


def test_assumptions_are_those_that_the_log_leaves_open():
    named = " ".join(fitted().verdict().assumptions)
    assert "mood" in named and "position" not in named
    assert "position" in " ".join(fit(world(), world().log.drop("position")).verdict().assumptions)


def test_an_effect_that_reversed_in_the_latest_days_is_no_gain():
    shared = fitted().state.method.shared
    trials, forecast = shared.diagnostics.trials, shared.diagnostics.forecast
    assert judge(shared, trials, forecast, "them").kind == "gain"
    reversed_ = replace(forecast, checks={"latest days": Lift(-0.05, -0.1, 0.01)})
    verdict = judge(shared, trials, reversed_, "them")
    assert verdict.kind == "no evidence" and "latest days" in verdict.reason


def test_the_latest_days_notice_an_effect_that_has_gone():
    tired, flat = (ur.simulate("exact", users=800, items=200, dose=x) for x in ("fatigue", "flat"))
    late = pl.col("timestamp") > tired.log["timestamp"].quantile(0.6)
    model = fit(tired, pl.concat([tired.log.filter(~late), flat.log.filter(late)]))
    replicas = model.state.method.shared.diagnostics.trials.replicas
    assert abs(replicas["latest days"].multiple) < 3 * replicas["latest days"].error < 0.7
    assert replicas["held-out users"].multiple > 0.6


def test_copied_slates_do_not_shrink_the_interval():
    copies = [world().log.with_columns(pl.col("slate_id") * 10 + k) for k in range(10)]
    once, tenfold = fitted().verdict().gain, fit(world(), pl.concat(copies)).verdict().gain
    assert tenfold.high - tenfold.low > (once.high - once.low) / 2


def test_change_by_hand():
    categories = Membership.single(np.array([0, 0, 2, 0, 1, 2]), 3)
    pool = Candidates(np.array([0, 3, 6]), np.arange(6), np.zeros(6), categories)
    before, after = np.array([[0, 1], [3, 4]]), np.array([[0, 2], [4, 3]])
    lists = Comparison(np.arange(2), pool, before, after, Plan(2), True)
    logged, interest = np.array([[1, 0, 0], [0.2, 0.3, 0.5]]), np.array([[0, 1, 2], [2, 1, 0]])
    change = Change.of(lists, np.arange(3), logged, interest)
    assert change.share.tolist() == [[0.75, 0.25, 0], [0.5, 0.25, 0.25]]
    assert change.replaced.tolist() == [0.5, 0.5, 0]
    assert change.hidden.tolist() == [[0.5, 0, 0], [0.5, 0, 0.5]]


@pytest.mark.parametrize("power", [1, 0.5])
def test_calibration_finds_overconfidence(power):
    rng = np.random.default_rng(0)
    predicted = rng.uniform(0.02, 0.4, 50_000)
    outcome = (rng.random(50_000) < 0.2 * (predicted / 0.2) ** power).astype(float)
    found = Calibration.of(predicted, outcome, np.arange(50_000) // 50)
    assert (
        found.slope == pytest.approx(power, abs=3 * found.slope_error) and found.slope_error < 0.03
    )
    assert (np.abs(found.observed - found.predicted) < 4 * found.error).all() == (power == 1)
