import numpy as np
import pytest
from scipy import stats

from upliftrec.stats.contrasts import Contrast, arm_rates
from upliftrec.stats.lift import user_spread, users_needed


def contrast(treated, outcome, exposure=None, earlier=None):
    control, new = arm_rates(treated.astype(int), outcome.astype(float), exposure, earlier)
    return Contrast(new, control)


def clicks(rng, count, lift=1.0):
    return rng.poisson(lift * rng.gamma(2, 2, count)).astype(float)


def test_with_light_tails_and_many_users_it_is_welchs_test():
    rng, treated = np.random.default_rng(0), np.arange(4000) % 2 == 1
    outcome = clicks(rng, 4000, np.where(treated, 1.04, 1))
    welch = stats.ttest_ind(outcome[treated], outcome[~treated], equal_var=False)
    found = contrast(treated, outcome)
    assert found.p_value == pytest.approx(welch.pvalue, rel=0.01)
    assert np.abs(found.bounds(found.p_value)).min() < 1e-9


TAILS = {
    "one heavy user": lambda rng: np.r_[5000, clicks(rng, 299)],
    "five heavy users": lambda rng: np.r_[np.full(5, 5000), clicks(rng, 295)],
    "lognormal": lambda rng: rng.lognormal(0, 2.5, 300),
    "rare and Pareto": lambda rng: (rng.random(300) < 0.1) * rng.pareto(1.1, 300),
}


@pytest.mark.parametrize("share", [0.5, 0.1])
@pytest.mark.parametrize("tail", TAILS)
def test_a_a_tests_with_heavy_tails(tail, share):
    rng = np.random.default_rng(0)
    tests = (contrast(rng.random(300) < share, TAILS[tail](rng)) for _ in range(1500))
    assert np.mean([x.p_value < 0.05 for x in tests]) <= 0.06


def test_a_heavy_user_does_not_hide_a_gain():
    rng, treated = np.random.default_rng(0), np.arange(2000) % 2 == 1
    outcomes = (np.r_[5000, clicks(rng, 2000, np.where(treated, 1.3, 1))[1:]] for _ in range(100))
    lifts = [contrast(treated, outcome).lift() for outcome in outcomes]
    assert np.mean([0 < x.low < 0.3 < x.high for x in lifts]) > 0.9


def test_a_heavy_user_does_not_set_a_rate_per_list():
    treated, lists = np.arange(400) % 2 == 1, np.r_[5000, np.full(399, 5.0)]
    outcome = np.r_[5000, np.where(treated, 1.5, 1)[1:]]
    assert 0.4 < contrast(treated, outcome, lists).lift().value < 0.5


def test_the_users_needed_give_the_promised_power_and_intervals_cover():
    rng = np.random.default_rng(0)
    count = users_needed(user_spread(clicks(rng, 100_000), np.ones(100_000)), 0.15)
    treated = np.arange(count) % 2 == 1
    lifts = [
        contrast(treated, clicks(rng, count, np.where(treated, 1.15, 1))).lift() for _ in range(500)
    ]
    assert 0.74 < np.mean([x.low > 0 for x in lifts]) < 0.88
    assert 0.92 < np.mean([x.low < 0.15 < x.high for x in lifts]) < 0.98


@pytest.mark.parametrize("per_list", [False, True])
def test_earlier_figures_narrow_intervals_that_still_cover(per_list):
    rng, treated, plain, adjusted = np.random.default_rng(0), np.arange(600) % 2 == 1, [], []
    for _ in range(300):
        keen, lists = rng.gamma(2, 2, 600), rng.integers(4, 9, 600).astype(float)
        earlier = rng.poisson(keen * lists)[:, None].astype(float)
        outcome = rng.poisson(keen * lists * np.where(treated, 1.2, 1))
        for found, given in ((plain, None), (adjusted, np.column_stack([earlier, lists]))):
            found.append(contrast(treated, outcome, lists if per_list else None, given).lift())
    widths = [np.mean([x.high - x.low for x in lifts]) for lifts in (plain, adjusted)]
    assert widths[1] < 0.55 * widths[0]
    assert 0.92 < np.mean([x.low < 0.2 < x.high for x in adjusted]) < 0.99


def test_one_huge_earlier_figure_does_not_undo_the_narrowing():
    rng, treated = np.random.default_rng(0), np.arange(2000) % 2 == 1
    keen = rng.gamma(2, 10, 2000)
    outcome, earlier = rng.poisson(keen), np.c_[np.r_[1e6, keen[1:]]]
    plain, adjusted = (contrast(treated, outcome, None, x).lift() for x in (None, earlier))
    assert adjusted.high - adjusted.low < 0.8 * (plain.high - plain.low)


def test_earlier_figures_of_a_handful_of_users_fake_no_certainty():
    rng, treated = np.random.default_rng(0), np.arange(8) % 2 == 1
    tests = [contrast(treated, clicks(rng, 8), None, rng.random((8, 2))) for _ in range(300)]
    plain = [contrast(treated, clicks(rng, 8)) for _ in range(300)]
    variances = [np.median([x.control.variance for x in found]) for found in (tests, plain)]
    assert variances[0] > 0.85 * variances[1]


def test_earlier_figures_never_make_a_rate_negative():
    # A straight line through these outcomes is below 0 for the first users, who are one arm.
    earlier = np.arange(1.0, 101)
    assert contrast(earlier <= 5, earlier**3, None, np.c_[earlier]).treated.value > 0


def test_an_arm_with_nothing_has_a_bound_that_follows_the_evidence():
    def high(control_clicks):
        user = np.arange(400)
        return contrast(user >= 200, user < control_clicks).lift().high

    assert high(2) > 0 > high(10) > high(100) > -1
