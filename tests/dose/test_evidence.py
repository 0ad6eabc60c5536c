"""From likelihoods with known curves to what is acted on."""

import numpy as np
import pytest

from upliftrec.dose.evidence import JITTER, Evidence, _parts, conclude
from upliftrec.dose.regression import Estimate, Likelihood
from upliftrec.dose.shrinkage import root_of, shrink
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN
from upliftrec.dose.terms.share import GRID, KNOTS, WIDTH, basis

AT = basis(np.arange(1, 11), 10)
UNKNOWN = Estimate(0.0, np.inf)


def measured(slopes, clicks=400, rng=None):
    """The likelihood of three curves, each with so many clicks at every number of slots."""
    centred = AT - AT.mean(0)
    design = np.sqrt(clicks) * np.kron(np.eye(3, 4), centred)
    truth = np.kron(np.append(np.broadcast_to(slopes, 3), 0), np.eye(WIDTH)[KNOTS])
    noise = 0 if rng is None else rng.normal(size=len(design))
    return Likelihood(design.T @ (design @ truth + noise), *[design.T @ design] * 2)


def concluded(sequential, within=None, significance=0.01, **given):
    plain = {"selection": 0.0, "instrument": None, "reaction": 0.0, "latest": None, "mood": UNKNOWN}
    evidence = Evidence(sequential, within or sequential, **plain | given, clicks=12_000, length=10)
    return conclude(evidence, significance)


def acted(found):
    """Each category's slope in the log of the slots, from one slot to ten."""
    return (found.falling + found.rising).reshape(-1, WIDTH)[:3] @ (AT[-1] - AT[0]) / np.log(10)


def test_noise_is_acted_on_no_more_often_than_the_level_says():
    rng = np.random.default_rng(0)
    found = [concluded(measured(0, rng=rng), significance=0.2) for _ in range(200)]
    assert 0.03 < np.mean([x.falling.any() for x in found]) < 0.2


def test_categories_share_one_curve_unless_they_differ():
    rng = np.random.default_rng(1)
    alike = acted(concluded(measured(-0.3, rng=rng)))
    assert alike == pytest.approx(-0.3, abs=0.03) and np.ptp(alike) < 0.02
    apart = acted(concluded(measured([-0.6, -0.2, 0], rng=rng)))
    assert apart == pytest.approx([-0.6, -0.2, 0], abs=0.06)


@pytest.mark.parametrize("reaction", [0.0, 9.0])
@pytest.mark.parametrize(("sequential", "within"), [(-0.3, 0), (0, -0.3)])
def test_fatigue_needs_both_fits(sequential, within, reaction):
    assert not acted(concluded(measured(sequential), measured(within), reaction=reaction)).any()


@pytest.mark.parametrize(
    ("sequential", "within", "reaction", "slope", "fits"),
    [
        (-0.15, -0.4, 0.0, -0.4, [WITHIN]),
        (-0.15, -0.4, 9.0, -2 / (1 / 0.15 + 1 / 0.4), [SEQUENTIAL, WITHIN]),
        (-0.4, -0.15, 9.0, -0.15, [SEQUENTIAL, WITHIN]),
    ],
)
def test_if_the_ranker_reacts_less_than_twice_the_milder_fit_counts(
    sequential, within, reaction, slope, fits
):
    found = concluded(measured(sequential, 4000), measured(within, 4000), reaction=reaction)
    assert acted(found) == pytest.approx(slope, abs=0.01) and list(found.estimates) == fits


@pytest.mark.parametrize(("within", "slope"), [(-0.3, -0.4), (-0.15, -0.3)])
def test_if_a_click_brings_less_the_sequential_fit_counts_up_to_twice_the_other(within, slope):
    found = concluded(measured(-0.4, 4000), measured(within, 4000), reaction=-9.0)
    assert acted(found) == pytest.approx(slope, abs=0.01)


def test_one_category_may_tire_although_the_mean_of_all_does_not():
    assert acted(concluded(measured([-0.4, 0.2, 0.2]))) == pytest.approx([-0.4, 0, 0], abs=0.04)


def test_a_marginal_effect_moves_little_and_a_clear_one_counts_in_full():
    parts = [acted(concluded(measured(-0.15, clicks)))[0] / -0.15 for clicks in (10, 35, 4000)]
    assert parts[0] == 0 < parts[1] < 0.5 and parts[2] > 0.98


def test_too_few_returning_users_have_no_say():
    found = concluded(measured(-0.3), measured(0, clicks=4))
    assert acted(found) == pytest.approx(-0.3, abs=0.02) and WITHIN not in found.slopes


@pytest.mark.parametrize(("selection", "slope"), [(-0.1, -0.2), (-0.29, 0), (-0.5, 0)])
def test_what_selection_could_fake_is_not_acted_on(selection, slope):
    found = concluded(measured(-0.3), selection=selection)
    assert acted(found) == pytest.approx(slope, abs=0.02) and found.falling.any() == bool(slope)


def test_selection_also_comes_off_a_curve_that_the_fit_within_users_sets():
    found = concluded(measured(-0.2, 4000), measured(-0.4, 4000), selection=-0.1)
    assert acted(found) == pytest.approx(-0.3, abs=0.01) and list(found.estimates) == [WITHIN]


@pytest.mark.parametrize(
    ("given", "cleared"),
    [
        ({"mood": Estimate(0.0, 0.01)}, True),
        ({"mood": Estimate(0.06, 0.01)}, False),
        ({"mood": Estimate(0.0, 0.2)}, False),
        ({"mood": UNKNOWN}, False),
        ({"mood": Estimate(0.0, 0.01), "reaction": 9.0}, False),
    ],
)
def test_a_rise_is_acted_on_only_if_a_mood_is_ruled_out(given, cleared):
    found = concluded(measured(0.3), **given)
    assert acted(found) == pytest.approx(0.3 * cleared, abs=0.02)
    assert ("no mood" if cleared else "rise") in found.findings


@pytest.mark.parametrize(
    ("latest", "slope"),
    [(Estimate(0.3, 0.03), -0.1), (Estimate(0.6, 0.03), 0), (Estimate(0.3, 0.3), -0.3)],
)
def test_only_what_is_left_in_the_latest_days_is_acted_on(latest, slope):
    assert acted(concluded(measured(-0.3), latest=latest)) == pytest.approx(slope, abs=0.02)


@pytest.mark.parametrize(
    ("logged", "jittered", "clicks", "slope", "finding"),
    [
        (-0.3, -0.3, 100, -0.3, "confirmed"),
        (0.3, 0.3, 100, 0.3, "confirmed"),
        (-0.3, 0, 100, 0, "overruled"),
        (-0.6, -0.3, 400, -0.3, "overruled"),
        (0.3, -0.3, 400, -0.3, "overruled"),
        (-0.3, 0, 0.5, -0.3, "fatigue"),
        (0.3, 0.3, 0.5, 0, "rise"),
    ],
)
def test_jitter_decides_only_where_it_is_clear(logged, jittered, clicks, slope, finding):
    found = concluded(measured(logged), instrument=measured(jittered, clicks))
    assert acted(found) == pytest.approx(slope, abs=0.02) and finding in found.findings
    assert (list(found.estimates) == [JITTER]) == (finding == "overruled")


def test_a_hump_splits_at_its_peak():
    hump = np.append(np.minimum(GRID, 0.6 - GRID), 0)
    falling, rising = (AT @ x for x in _parts(hump, 10))
    assert rising - rising[0] == pytest.approx([0, 0.1, *[0.2] * 8])
    assert falling - falling[0] == pytest.approx([0, 0, 0, *-GRID[1:8]])


@pytest.mark.parametrize("length", [4, 10, 30])
def test_the_parts_of_any_curve_add_up_and_run_one_way(length):
    curves = np.random.default_rng(0).normal(size=(50, WIDTH))
    curves[0] = np.append(GRID, 0.5)
    falling, rising = (x.reshape(curves.shape) for x in _parts(curves.ravel(), length))
    assert falling + rising == pytest.approx(curves) and not falling[0].any()
    knots = basis(np.maximum(GRID * length, 1), length).T
    assert np.diff(falling @ knots).max() < 1e-9 and np.diff(rising @ knots).min() > -1e-9


def means(estimates, noise=1.0):
    """Independent estimates, each with an information of 1 and this variance."""
    unit = np.eye(len(estimates))
    likelihood = Likelihood(np.array(estimates, float), unit, noise * unit)
    return shrink(likelihood, unit, np.zeros(len(unit), int), np.array([1.0]))


def test_shrinkage_by_hand():
    # The mean square is 5, of which 1 is noise. So a fifth is taken off.
    estimates = np.array([3, -3, 1, -1])
    mean, root = means(estimates)
    assert mean == pytest.approx(0.8 * estimates)
    assert root @ root.T == pytest.approx(0.8 * np.eye(4))
    assert means(estimates, noise=2.0).mean == pytest.approx(0.6 * estimates, abs=1e-3)


def test_no_signal_is_shrunk_away_but_keeps_a_plausible_error():
    mean, root = means([0.5, -0.5, 0.2, -0.2])
    assert mean == pytest.approx(0, abs=1e-6)
    assert root @ root.T == pytest.approx(0.5 * np.eye(4))


def test_a_singular_covariance_has_a_root():
    covariance = np.outer([1, 2, 3.0], [1, 2, 3.0])
    assert root_of(covariance) @ root_of(covariance).T == pytest.approx(covariance)
