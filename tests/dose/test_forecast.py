"""Each reading and each error of the forecast, on lists whose gain can be worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from dose_worlds import clicks, fitted

import upliftrec as ur
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import Candidates
from upliftrec.dose import wording
from upliftrec.dose.clicks import Curves, Place
from upliftrec.dose.forecast import Forecast, forecast
from upliftrec.dose.preferences.users import LEVEL, VARIANCE
from upliftrec.dose.terms.share import KNOTS, WIDTH
from upliftrec.methods.change import Comparison
from upliftrec.ranking.plan import Plan
from upliftrec.stats.lift import Lift

# Twenty candidates have equal scores. The first ten are of one category, and the rest of another.
FIRST, SECOND, MIXED = np.arange(10), np.arange(10, 20), np.arange(5, 15)
HALVED = 2**0.3 - 1
"""The gain from half as many slots, where clicks go with the slots to the power of -0.3."""


def power(slope):
    return slope * np.tile(np.eye(WIDTH)[KNOTS], (7, 1))


def curves(slope=-0.3, error=0.0, **fits):
    estimates = {name: power(x) for name, x in fits.items()}
    return Curves(power(slope), estimates, power(error)[..., None], 10)


def totals(**parts):
    zeros = {"crowding": np.zeros(10), "root": np.zeros((10, 1)), "later": np.zeros((2, 10))}
    return replace(clicks(fitted()[1]).totals, **{"competition": 0.0} | zeros | parts)


def gain(after=(MIXED,), rates=0.2, kind="value", highest=10, slope=1.0, **parts):
    """Of each list `after` over `FIRST`, by a model that has only fatigue and is sure of it."""
    shared, count = fitted()[1].state.method.shared, len(after)
    rows = np.ones((6, KNOTS))
    support = replace(
        shared.clicks.support, rows=rows, outcome=rows / 5, highest=np.full(6, highest)
    )
    plain = {"curves": curves(), "place": Place({}, 0.0, 1.0), "totals": totals(), "page": None}
    model = replace(shared.clicks, **plain | parts, support=support, memory=None)
    held_out = replace(shared.validation.calibration, slope=slope)
    validation = replace(shared.validation, calibration=held_out)
    shared = replace(shared, clicks=model, ranker_knows=0.0, validation=validation)
    people = shared.population().take(np.zeros(count, int))
    people.response.interest[:, LEVEL, :2] = np.log(rates) - np.log1p(-np.array(rates))
    people.response.interest[:, VARIANCE] = 0
    row, first = np.arange(20 * count), 20 * np.arange(count + 1)
    categories = Membership.single(row // 10 % 2, 6)
    pool = Candidates(first, np.int32(row + 300), np.ones(len(row)), categories)
    lists = (first[:-1, None] + x for x in (FIRST, np.array(after)))
    plan = Plan(10, score_kind="value") if kind == "value" else Plan(10)
    found = forecast(
        shared, people, Comparison(np.arange(count), pool, *lists, plan, kind != "own")
    )
    return found.gain.low, found.gain.value, found.gain.high


def about(*figures):
    return pytest.approx(figures, abs=0.005)


def test_a_known_curve_gives_an_exact_gain():
    assert gain() == about(HALVED, HALVED, HALVED)


def test_the_error_of_a_curve_carries_over():
    assert gain(curves=curves(error=0.1 / 1.96)) == about(2**0.2 - 1, HALVED, 2**0.4 - 1)


def test_the_interval_holds_each_fit_s_own_gain():
    assert gain(curves=curves(mild=-0.1, strong=-0.6)) == about(2**0.1 - 1, HALVED, 2**0.6 - 1)


def test_a_curve_may_stop_falling_where_the_log_ends():
    assert gain(highest=5) == about(0, HALVED, HALVED)


def test_items_may_compete_as_in_one_choice_or_as_in_a_cascade():
    # Half of the lists get a click: their odds are 1, or they are passed over half of the time.
    choice, cascade = 2 * (1 + HALVED) / (2 + HALVED) - 1, 1 - 0.5**HALVED
    assert gain(totals=totals(competition=1.0, clicks=0.5)) == about(choice, choice, cascade)


def test_a_curve_may_act_on_chances_or_on_odds_which_a_likely_item_feels_less():
    low, value, high = gain(rates=0.9, kind="order")
    assert 0 < low < value < high == pytest.approx(HALVED, abs=0.005)


def test_the_ranker_s_order_may_be_worth_nothing_or_all_that_it_seems():
    # We think the second category twice as good, and the ranker puts it last.
    found = gain([SECOND], (0.01, 0.02), "order", curves=curves(0.0))
    assert found == about(-0.5, 0, 1)


def test_without_a_score_the_fall_with_position_may_be_the_ranker_s_skill():
    position, rank = clicks(fitted()[1]).spec["position"], np.arange(1, 11)
    weights = np.zeros(len(position.prior()))
    weights[position.levels(rank)] = -np.log(rank)
    low, _, high = gain(
        [SECOND], kind="order", curves=curves(0.0), place=Place({"position": weights}, 0.0, 1.0)
    )
    assert (low, high) == about((1 / (rank + 10)).sum() / (1 / rank).sum() - 1, 0)


def test_the_model_s_own_lists_gain_only_as_far_as_held_out_rows_bear_it_out():
    found = gain([SECOND], (0.001, 0.004), "own", slope=0.5, curves=curves(0.0))
    assert found == pytest.approx((1, 1, 3), abs=0.02)


def test_crowding_and_its_error_carry_over():
    line = np.log(np.arange(1, 11))
    crowded = totals(crowding=-0.3 * line, root=0.1 / 1.96 * line[:, None])
    assert gain(curves=curves(0.0), totals=crowded) == about(2**0.2 - 1, HALVED, 2**0.4 - 1)


def test_from_none_to_all_of_the_cost_to_later_slates_may_be_saved():
    later = totals(later=np.outer([-0.3, 0], np.log(np.arange(1, 11))))
    assert gain(curves=curves(0.0), totals=later) == about(0, 2**0.15 - 1, HALVED)


def test_a_gain_that_rests_on_few_users_is_less_sure():
    (low, value, high), many = (gain([FIRST, MIXED] * k) for k in (2, 200))
    assert value == pytest.approx(HALVED / 2) == many[1]
    assert high - low == pytest.approx(10 * (many[2] - many[0]), rel=0.01) and high > 1.5 * value


def doubted(part):
    """With errors as large as the effects themselves."""
    return replace(part, root=part.root | {name: x[:, None] for name, x in part.weights.items()})


def doubted_ranker(ranker):
    return replace(ranker, root={"interest": 2 * ranker.weights["interest"][:, None]})


@pytest.mark.parametrize(
    ("preset", "settings", "part", "change"),
    [
        ("repeats", {}, "memory", doubted),
        ("neighbours", {}, "page", doubted),
        ("blind", {}, "ranker", doubted_ranker),
        ("ranker", {"dose": "fatigue"}, "totals", lambda x: replace(x, elasticity_root=np.eye(2))),
        ("ranker", {"dose": "fatigue"}, "totals", lambda x: replace(x, elasticity=np.eye(2)[0])),
    ],
)
def test_no_gain_is_promised_from_an_effect_that_is_in_doubt(preset, settings, part, change):
    simulated, model = fitted(preset, **settings)
    method, candidates = model.state.method, simulated.candidates(30)
    unsure = replace(clicks(model), **{part: change(getattr(clicks(model), part))})
    method = replace(method, shared=replace(method.shared, clicks=unsure))
    unsure = ur.UpliftRec.from_state(replace(model.state, method=method))
    assert [x.verdict(candidates).kind for x in (model, unsure)] == ["gain", "no evidence"]


def test_less_boredom_may_also_help_later_lists():
    simulated, model = fitted("boredom", users=1500, uneven=0, boredom_hours=32)
    found = model.verdict(simulated.candidates(30)).gain
    assert found.high - found.value > 1.5 * (found.value - found.low) > 0


@pytest.mark.parametrize(("low", "kind"), [(0.0004, "no evidence"), (0.0006, "gain")])
def test_a_lower_bound_that_prints_as_nothing_is_no_gain(low, kind):
    found = Forecast(Lift(0.01, low, 0.02), {}, 0.0, 0.0)
    verdict = wording.verdict(fitted()[1].state.method.shared, found, "the ranker", False)
    assert verdict.kind == kind and ("+0.0%" in verdict.reason) == (kind != "gain")
