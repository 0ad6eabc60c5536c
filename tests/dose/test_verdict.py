"""What the default method predicts of its own gain, against the simulated truth."""

import numpy as np
import polars as pl
import pytest
from dose_worlds import fit, fitted, kept, world

import upliftrec as ur
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import Candidates
from upliftrec.methods.change import Change, Comparison
from upliftrec.ranking.plan import Plan
from upliftrec.stats.calibration import Calibration


def true_gain(world, lists):
    return world.clicks(lists()).sum() / world.clicks(lists(strength=0)).sum() - 1


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("default", {}),
        ("ranker", {"dose": "fatigue"}),
        ("choice", {}),
        ("reacting", {"dose": "fatigue"}),
        ("lengths", {}),
        ("one_visit", {"users": 6000}),
        ("blind", {}),
        ("monotony", {}),
    ],
)
def test_the_interval_holds_the_true_gain_over_a_ranker(preset, settings):
    simulated, model = fitted(preset, **settings)
    verdict, truth = model.verdict(simulated.candidates(60)), kept(simulated, model) - 1
    assert verdict.kind == "gain"
    assert verdict.gain.low < truth < verdict.gain.high < verdict.gain.low + 2 * truth


def test_intervals_cover_the_true_gain_of_recommend():
    covered, gains, widths = 0, 0, []
    for seed in range(6):
        simulated, model = fitted("exact", users=400, seed=seed)
        verdict = model.verdict()
        gains += verdict.kind == "gain"
        widths.append(verdict.gain.high - verdict.gain.low)
        covered += verdict.gain.low < true_gain(simulated, model.recommend) < verdict.gain.high
    assert covered == 6 and gains >= 5 and np.median(widths) < 0.5


@pytest.mark.parametrize("preset", ["ranker", "trends", "sensed_mood", "mood"])
def test_no_effect_is_no_gain(preset):
    flat, model = fitted(preset)
    verdict = model.verdict(flat.candidates(30))
    assert verdict.kind == "no evidence" and "No list would differ" in verdict.reason
    assert model.verdict().kind != "gain"


def test_fit_says_what_it_found_and_quotes_no_gain():
    found, next_step = fitted()[1].notes
    assert found.startswith("Users tire") and "95% interval" in found
    assert "gain" not in found and "Verdict" not in found
    assert "candidates" in next_step and "%" not in next_step


def test_the_checks_are_named_for_the_fits():
    reacting, model = fitted("choice")
    checks = model.verdict(reacting.candidates(60)).checks
    assert list(checks) == ["sequential", "within users"]
    assert checks["within users"].value > checks["sequential"].value > 0


def test_the_gain_is_against_the_given_backend():
    model = ur.UpliftRec(backend="als").fit(ur.Log(world().log, world().items))
    gain = model.verdict().gain
    assert gain.value < fitted()[1].verdict().gain.value
    assert abs(gain.value - true_gain(world(), model.recommend)) < 0.08


def test_a_log_without_slates_is_not_identifiable():
    verdict = fit(world(), world().log.select("user_id", "item_id", "click")).verdict()
    assert verdict.kind == "not identifiable" and verdict.gain is None
    assert "slate_id" in verdict.reason


def test_the_reason_asks_for_nothing_that_the_log_has():
    flat = world(dose="flat")
    log = flat.log.drop("slate_id").with_columns(timestamp=pl.int_range(pl.len()) * 3600)
    apart = fit(flat, log).verdict().reason
    rated = ur.UpliftRec().fit(ur.Log(world().log, world().items, rating="click", threshold=1))
    assert "too far apart" in apart and "chose what to rate" in rated.verdict().reason
    assert "timestamp" not in apart + rated.verdict().reason


def test_a_check_that_could_not_run_has_not_passed():
    for model, status in ((fitted("one_visit", users=6000)[1], "not run"), (fitted()[1], "passed")):
        reaction = next(x for x in model.state.method.diagnose(None, 0).traps if "react" in x.name)
        assert reaction.status == status


def test_the_effective_sample_counts_only_rows_that_were_used():
    def used(log, **settings):
        found = ur.UpliftRec(**settings).fit(ur.Log(log, world().items)).state.method.shared
        return found.validation.informative_rows / found.validation.rows

    log = world().log
    glanced = log.with_columns(viewed=(pl.col("position") == 1) | (pl.col("click") == 1))
    assert 0 < used(glanced) < glanced["viewed"].mean() < used(log)
    assert used(log, sample_rows=len(log) // 40) < 0.7 * used(log)


def test_a_log_of_clicked_slates_alone_is_not_identifiable():
    tired, model = fitted("clicked_only", dose="fatigue")
    verdict = model.verdict(tired.candidates(30))
    assert verdict.kind == "not identifiable" and "Log every slate" in verdict.reason


def test_assumptions_are_those_that_the_log_leaves_open():
    unscored, scored = (
        " ".join(model.verdict(simulated.candidates(60)).assumptions)
        for simulated, model in (fitted(), fitted("ranker", dose="fatigue"))
    )
    assert unscored.startswith("It assumes that")
    assert "mood" in unscored and "best first" in unscored
    assert "mood" in scored and "best first" not in scored


def test_copied_slates_do_not_shrink_the_interval():
    small, model = fitted("exact", users=400, seed=0)
    copies = [small.log.with_columns(pl.col("slate_id") * 5 + k) for k in range(5)]
    once, fivefold = model.verdict().gain, fit(small, pl.concat(copies)).verdict().gain
    assert fivefold.high - fivefold.low > 0.7 * (once.high - once.low)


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


@pytest.mark.parametrize("dose", ["flat", "fatigue"])
def test_intervals_of_effects_hold_the_true_click_rates(dose):
    held = []
    for seed in range(3):
        simulated, model = fitted("exact", users=400, seed=seed, dose=dose)
        place = (simulated.log["position"].to_numpy() ** -simulated.settings.position_bias).mean()
        truth = simulated.curves().select("category", "share", true=pl.col("ctr") * place)
        table = model.effects().join(truth, on=["category", "share"]).filter("supported")
        held += table.select(pl.col("true").is_between("ctr_low", "ctr_high"))["true"].to_list()
    assert len(held) > 50 and np.mean(held) > 0.9
