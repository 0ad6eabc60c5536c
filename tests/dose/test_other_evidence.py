"""The rules of evidence for all but the curves, on likelihoods whose truth is known."""

import numpy as np
import pytest
from dose_worlds import clicks, fitted

from upliftrec.dose import page
from upliftrec.dose.memory import Memory, repeats_matter
from upliftrec.dose.ranker import missed_interest
from upliftrec.dose.recency import Clock
from upliftrec.dose.regression import Fit, Likelihood
from upliftrec.dose.segments import by_segment
from upliftrec.dose.selection import faked_fatigue
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN, Specification
from upliftrec.dose.terms.interests import Interest, UsualShare
from upliftrec.dose.terms.neighbours import PATTERNS, Neighbours, by_place
from upliftrec.dose.terms.past import COUNTS, ClickedBefore, RecentClicks, RecentShare, ShownBefore
from upliftrec.dose.terms.place import RankInCategory
from upliftrec.dose.terms.share import KNOTS, Share

PAST = Specification((Interest(), UsualShare(), RecentShare(1), RecentClicks()))
NEAR = Specification((Neighbours(1), RankInCategory()))


def measured(spec, truth, clicks=10_000, alike=()):
    """Each coefficient rests on so many clicks. The two at `alike` correlate by 0.8."""
    information = np.eye(spec.size)
    information[alike, alike[::-1]] = 0.8
    information *= clicks
    weights = spec.join({name: np.atleast_1d(x) for name, x in truth.items()})
    return Likelihood(information @ weights, information, information)


def remembered(sequential, within=None, reaction=0):
    fits = {SEQUENTIAL: sequential, WITHIN: within or sequential}
    return Memory.of(PAST, fits, Clock(1.0, 1.0, 10, None), 0.01, reaction, 0)[0].weights


def boredom(sequential, within, reaction, clicks):
    fits = (
        measured(PAST, {RecentShare.name: x}, k) for x, k in ((sequential, 1e4), (within, clicks))
    )
    return remembered(*fits, reaction).get(RecentShare.name, [0])[0]


def neighbours(*places, clicks=10_000):
    """As within slates, only the differences between patterns are known."""
    found = measured(NEAR, {Neighbours.name: PATTERNS[:, : len(places)] @ places}, clicks)
    level = NEAR.embed(Neighbours.name, np.ones(len(PATTERNS)))
    return found.along(np.eye(NEAR.size) - np.outer(level, level) / len(PATTERNS))


def spacing(sequential, within=None, reaction=0):
    """What is acted on for each place above."""
    fits = {SEQUENTIAL: sequential, WITHIN: within or sequential}
    (own,) = page._by_kind(NEAR, fits, Neighbours.name)
    return by_place(page._conclude(Neighbours.name, own, 0.01, reaction, 1.0)[0])[0]


def nearest(sequential, within, reaction, clicks):
    return spacing(neighbours(sequential), neighbours(within, clicks=clicks), reaction)[0]


@pytest.mark.parametrize("effect", [boredom, nearest])
@pytest.mark.parametrize(
    ("sequential", "within", "reaction", "clicks", "acted"),
    [
        pytest.param(-0.4, 0, 0, 1e4, 0, id="only given the past"),
        pytest.param(0, -0.4, 0, 1e4, 0, id="only within users"),
        pytest.param(-0.4, 0, 0, 100, -0.4, id="few users come back"),
        pytest.param(-0.2, -0.6, 0, 1e4, -0.6, id="the ranker knows more"),
        pytest.param(-0.2, -0.6, 1, 1e4, -0.3, id="a reaction gives the harmonic mean"),
        pytest.param(-0.6, -0.2, 1, 1e4, -0.2, id="or the milder"),
    ],
)
def test_the_two_fits_count_as_for_the_curves(effect, sequential, within, reaction, clicks, acted):
    assert effect(sequential, within, reaction, clicks) == pytest.approx(acted, abs=0.01)


def test_where_a_click_brings_less_of_the_like_the_sequential_fit_decides_on_neighbours():
    assert nearest(-0.4, 0, -1, 1e4) == pytest.approx(-0.4, abs=0.01)


def test_a_neighbour_in_the_row_above_counts_and_a_slight_one_does_not():
    assert spacing(neighbours(0, -0.01, 0, -0.3)).tolist() == [0, 0, 0, pytest.approx(-0.3, 0.02)]


@pytest.mark.parametrize(("rank", "joins"), [(0, True), (0.5, False)])
def test_neighbours_must_show_without_the_rank_in_the_category_too(rank, joins):
    truth = {Neighbours.name: -0.04 * PATTERNS[:, 0], RankInCategory.name: [rank, 0]}
    assert bool(page.suggested(NEAR, measured(NEAR, truth, alike=(15, 16)), 0.01)) == joins


@pytest.mark.parametrize(("interest", "bores"), [(0, True), (0.5, False)])
def test_recent_clicks_must_bore_without_the_terms_that_learn_interests(interest, bores):
    found = measured(PAST, {RecentClicks.name: -0.3, Interest.name: interest}, alike=(0, 4))
    assert (RecentClicks.name in remembered(found)) == bores


@pytest.mark.parametrize("reaction", [0, 1])
def test_under_a_reacting_ranker_boredom_must_show_without_the_usual_share(reaction):
    found = measured(PAST, {RecentShare.name: -0.3, UsualShare.name: 1.0}, alike=(1, 2))
    within = measured(PAST, {RecentShare.name: -0.3})
    assert (RecentShare.name in remembered(found, within, reaction)) != reaction


@pytest.mark.parametrize(("clicked", "direction"), [(-0.3, -1), (0.3, 0)])
def test_a_click_that_makes_an_item_do_worse_is_not_taste(clicked, direction):
    spec = Specification((ShownBefore(), ClickedBefore()))
    found = measured(spec, {ClickedBefore.name: clicked * np.log1p(COUNTS)})
    assert repeats_matter(spec, found, 0.01) == direction


@pytest.mark.parametrize(
    ("interest", "usual", "missed"), [(0.4, 0, 0.4), (0, 0.5, 0), (0.4, -0.5, 0)]
)
def test_a_missed_interest_must_show_with_and_without_the_rest_of_the_past(interest, usual, missed):
    found = measured(PAST, {Interest.name: interest, UsualShare.name: usual}, alike=(0, 1))
    assert missed_interest(PAST, found).value == pytest.approx(missed, abs=0.01)


@pytest.mark.parametrize(("clicks", "faked"), [(1e7, -3 * 0.8 * 0.25), (30, 0)])
def test_selection_is_three_times_what_the_seen_appeal_explains_beyond_chance(clicks, faked):
    spec = Specification((RankInCategory(), Share(1)))
    truth = {RankInCategory.name: [-0.25, 0]}
    found = measured(spec, truth, clicks, alike=(0, 2 + KNOTS))
    # The second curve is that of new categories, which have no rows.
    found = found.along(np.diag(np.arange(spec.size) <= 2 + KNOTS))
    assert faked_fatigue(spec, Fit(np.zeros(spec.size), found, True, 0, None)) == pytest.approx(
        faked, abs=0.01
    )


@pytest.mark.parametrize(("departures", "differ"), [([0.3, 0.3], False), ([0.3, -0.3], True)])
def test_a_departure_that_all_segments_share_is_no_difference(departures, differ):
    sums = np.zeros((2, 6, 2, 3))
    sums[..., :2], sums[..., 0, 2] = 1000 * np.eye(2), 1000 * np.c_[departures]
    assert (by_segment(clicks(fitted()[1]), sums, 0.01) is not None) == differ
