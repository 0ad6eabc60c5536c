from itertools import combinations

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import upliftrec as ur
from upliftrec._native.threads import limit_threads
from upliftrec.simulation import PRESETS, feedback_loop, history
from upliftrec.simulation import world as world_module

EVERYTHING = {"context": True, "reward": True, "mood": 0.9, "log_score": True, "dose": "mixed"}


def head(candidates, n=10):
    return candidates.group_by("user_id", maintain_order=True).head(n)


def one_list(items, user=0):
    return pl.DataFrame({"user_id": user, "item_id": items})


@pytest.fixture(scope="module")
def world():
    return ur.simulate(users=1500, **EVERYTHING)


@pytest.mark.parametrize(
    "preset", [name for name in PRESETS if name not in ("lengths", "anonymous", "clicked_only")]
)
def test_slates_hold_distinct_items_that_were_available(preset):
    sizes = {"users": 60, "slates": 16, "items": 40, "categories": 12}
    if preset == "news":  # Only a fifth of its items are alive at once.
        sizes["items"] = 210
    world = ur.simulate(preset, churn=0.6, log_viewed=True, **sizes)
    log, truth = world.log, world.truth
    slates = log.group_by("slate_id").agg(pl.len(), pl.n_unique("item_id", "user_id", "timestamp"))
    assert set(slates.drop("slate_id").rows()) == {(10, 10, 1, 1)}
    assert log["user_id"].n_unique() == 60
    day, item = log["slate_id"].to_numpy() // 60, log["item_id"].to_numpy()
    assert ((truth.released[item] <= day) & (day < truth.retired[item])).all()
    assert log.filter(click=1, viewed=0).is_empty()
    assert len(ur.Log(log, world.items)) == len(log)


def test_the_seed_alone_decides_the_log(monkeypatch):
    monkeypatch.setattr(history, "_PART_ROWS", 3000)
    with limit_threads(1):
        log = ur.simulate(users=100).log
    with limit_threads(2):
        assert_frame_equal(ur.simulate(users=100).log, log)
    assert not ur.simulate(users=100, seed=1).log.equals(log)


def test_a_world_too_large_to_hold_still_leaves_clicked_items_out(monkeypatch):
    monkeypatch.setattr(history, "_PART_ROWS", 3000)
    expected = ur.simulate(users=100).candidates(20, [3, 40])
    monkeypatch.setattr(world_module, "_HELD_ROWS", 0)
    world = ur.simulate(users=100)
    assert_frame_equal(world.candidates(20, [3, 40]), expected)
    assert "log" not in vars(world)


def test_the_default_world_is_uneven_and_changing():
    world = ur.simulate()
    visits = world.log.group_by("user_id").agg(pl.n_unique("slate_id"))["slate_id"]
    assert visits.mean() == pytest.approx(16, abs=0.2)
    assert visits.quantile(0.9) > 3 * visits.quantile(0.1)
    sizes = world.items["category"].str.split("|").explode().value_counts()["count"]
    assert len(sizes) == 8
    assert sizes.max() > 2 * sizes.min()
    assert 0.1 < world.items["category"].str.contains("|", literal=True).mean() < 0.25
    assert len(world.catalog) < len(world.items) < len(world.later(30).items)


def test_true_clicks_by_hand():
    world = ur.simulate(users=5, churn=0, position_bias=0.5)
    truth = world.truth
    a, b = (np.flatnonzero((truth.first == c) & (truth.second == c))[0] for c in (0, 1))
    both = np.flatnonzero((truth.first == 0) & (truth.second == 2))[0]
    users = np.array([3])
    interest = truth.interest(users, world.day)[0]
    dose = truth.log_dose(users, np.array([[1 / 2, 1 / 3, 1 / 6, 0, 0, 0, 0, 0]]))[0]
    expected = 0
    for place, (item, own) in enumerate([(b, [1]), (both, [0, 2]), (a, [0])], 1):
        logit = -1.9 + (interest + dose)[own].mean() + truth.quality[item]
        expected += place**-0.5 / (1 + np.exp(-logit - truth.taste[3] @ truth.traits[item]))
    lists = one_list([a, b, both], 3).with_columns(rank=pl.Series([3, 1, 2]))
    assert world.clicks(lists) == pytest.approx([0, 0, 0, expected, 0], rel=1e-5)
    assert world.clicks(lists.to_pandas())[3] == world.clicks(pl.concat([lists, lists]))[3]


def test_lists_of_different_lengths_are_scored_each_on_its_own(world):
    lists = [one_list(range(n), user) for user, n in enumerate([1, 30, 4])]
    assert world.clicks(pl.concat(lists)) == pytest.approx(sum(map(world.clicks, lists)))


def test_a_retired_item_earns_nothing(world):
    retired = world.items.join(world.catalog, on="item_id", how="anti")["item_id"]
    assert world.clicks(one_list(retired)).sum() == 0


@pytest.mark.parametrize("multiplicative", [False, True])
def test_in_a_flat_world_a_list_is_the_sum_of_its_items(multiplicative):
    world = ur.simulate(users=1, dose="flat", position_bias=0, multiplicative=multiplicative)
    alone = sum(world.clicks(one_list([item])) for item in range(12))
    assert world.clicks(one_list(range(12))) == pytest.approx(alone, rel=1e-6)
    assert (world.curves()["dose"] == 1).all()


def test_curves_have_their_shapes():
    curves = ur.simulate(users=50, dose="mixed", categories=4).curves()
    fatigue, hump, binge, flat = np.diff(curves["ctr"].to_numpy().reshape(4, 10))
    assert (fatigue < 0).all() and (binge > 0).all() and (flat == 0).all()
    assert hump[0] > 0 > hump[-2]


@pytest.mark.parametrize("preset", ["exact", "default"])
def test_only_the_exact_world_is_a_product_of_its_parts(preset):
    world = ur.simulate(preset, churn=0, overlap=0)
    users, first = np.arange(2000), world.truth.first
    own, other = np.flatnonzero(first == 0), np.flatnonzero(first == 1)
    few, many = (
        world.truth.rates(users, np.tile([*own[:k], *other[: 10 - k]], (2000, 1)), world.day)[:, 0]
        for k in (1, 4)
    )
    true = world.curves().filter(category="c0", share=0.4)["dose"].item()
    assert np.allclose(many / few, true, rtol=1e-4) == (preset == "exact")


def test_sampled_clicks_and_rewards_average_to_the_truth(world):
    lists = head(world.candidates(20))
    rows = pl.concat(world.serve(lists, seed) for seed in range(30))
    true = world.score(lists)
    assert rows["click"].sum() / 30 == pytest.approx(true["clicks"].sum(), rel=0.012)
    assert rows["reward"].sum() / 30 == pytest.approx(true["reward"].sum(), rel=0.02)
    by_surface = dict(rows.group_by("surface").agg(pl.mean("click")).rows())
    assert by_surface["search"] / by_surface["related"] == pytest.approx(0.5, rel=0.05)


def test_served_rows_extend_the_log_and_carry_the_callers_columns(world):
    lists = head(world.candidates(5)).with_columns(arm=pl.col("user_id") % 2, jitter="item_id")
    rows = world.serve(lists.sample(fraction=1, shuffle=True, seed=0))
    assert rows.drop("arm", "jitter").schema == world.log.schema
    assert rows["timestamp"].min() > world.log["timestamp"].max()
    assert rows["slate_id"].min() > world.log["slate_id"].max()
    assert (rows["arm"] == rows["user_id"] % 2).all() and (rows["jitter"] == rows["item_id"]).all()


def test_a_log_through_a_function_holds_what_it_served():
    world, served = ur.simulate("mood", users=200, slates=3), []

    def second_ten(candidates):
        served.append(head(candidates, 20).group_by("user_id", maintain_order=True).tail(10))
        return served[-1].with_columns(jitter=1)

    log = world.log_through(second_ten)
    columns = ["user_id", "item_id", "slate_id"]
    assert_frame_equal(log.select(columns), pl.concat(served).select(columns))
    assert (log["jitter"] == 1).all()
    with pytest.raises(ur.InputError, match="a list for each user"):
        world.log_through(lambda candidates: candidates.head(10))


def test_candidates_are_new_available_and_close_to_the_true_appeal():
    world = ur.simulate(users=30, dose="flat", log_score=True)
    candidates = world.candidates(5000)
    clicked = world.log.filter(click=1).join(world.catalog, on="item_id")
    clicked = clicked.unique(["user_id", "item_id"])
    assert len(candidates) == 30 * len(world.catalog) - len(clicked)
    assert candidates.join(clicked, on=["user_id", "item_id"]).is_empty()
    own = candidates.filter(user_id=7)
    assert own["score"].is_sorted(descending=True)
    true = world.truth.rates(np.full(len(own), 7), own["item_id"].to_numpy()[:, None], world.day)
    assert np.std((own["score"].to_numpy() - 7) / 40 - np.log(true[:, 0])) == pytest.approx(
        0.1, rel=0.1
    )
    logged = world.log.join(candidates, on=["user_id", "item_id"])
    assert logged["score"].to_numpy() == pytest.approx(logged["score_right"].to_numpy(), abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "close"),
    [({"overlap": 0, "position_bias": 0}, 1 - 1e-6), ({"overlap": 0.5}, 0.99)],
)
@pytest.mark.parametrize("dose", ["fatigue", "hump", "binge"])
def test_best_lists_against_brute_force(dose, settings, close):
    sizes = {"users": 20, "items": 20, "categories": 3, "slates": 1, "slate_length": 1}
    world = ur.simulate(dose=dose, churn=0, **sizes, **settings)
    every = np.array(list(combinations(range(20), 4)))
    place = np.arange(1, 5) ** -world.settings.position_bias
    best = []
    for user in range(20):
        rates = world.truth.rates(np.full(len(every), user), every, world.day) / place
        best.append((-np.sort(-rates) @ place).max())
    found = world.clicks(world.best_lists(4, log=world.log.clear()))
    assert close * sum(best) <= found.sum() <= sum(best) * (1 + 1e-6)


def test_hidden_interests_are_strong_ones_that_the_log_barely_shows():
    world = ur.simulate(users=300, overlap=0, churn=0)
    hidden = world.truth.hidden_interests(np.arange(300), world.day)
    user, item = (world.log[name].to_numpy() for name in ("user_id", "item_id"))
    assert hidden[user, world.truth.first[item]].mean() < hidden.mean() / 3
    someone = hidden.sum(1).argmax()
    wanted, unwanted = np.flatnonzero(hidden[someone])[0], np.flatnonzero(~hidden[someone])[0]
    [row] = world.score(one_list([wanted, unwanted], someone)).to_dicts()  # Item c is in c.
    assert (row["hidden_interests"], row["hidden_found"]) == (hidden[someone].sum(), 1)
    assert 0 < row["hidden_clicks"] < row["clicks"]


def test_each_recommender_learns_from_its_own_rounds_alone():
    world, sizes = ur.simulate(users=50), []

    def ranker(log, today):
        sizes.append(len(log) - len(world.log))
        return today.candidates(5, log=log)

    rivals = {"best": lambda log, today: today.best_lists(5, log=log), "ranker": ranker}
    table = feedback_loop(world, rivals, rounds=3)
    assert sizes == [0, 250, 500]
    assert table["round"].to_list() == [1, 2, 3] * 2
    best, ranked = table["clicks"].to_numpy().reshape(2, 3)
    assert (best > ranked).all()
    assert ranked[0] == pytest.approx(world.clicks(world.candidates(5)).mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ur.simulate("moody"), "presets are"),
        (lambda: ur.simulate(dose="steep"), "dose = 'steep'"),
        (lambda: ur.simulate(items=20), "at least 40"),
        (lambda: ur.simulate(items=100, slate_lengths=[4, 30]), "at least 120"),
        (lambda: ur.simulate(slate_lengths=[4, 0]), "slate_lengths"),
        (lambda: ur.simulate("choice", browsing="leave"), "need clicking"),
        (lambda: ur.simulate("exact", clicking="nested"), "need clicking"),
        (lambda: ur.simulate(probabilities=True), "needs policy = 'ranker'"),
        (lambda: ur.simulate("ranker", best_first=True), "needs policy = 'mix'"),
        (lambda: ur.simulate("lengths", pool=20), "30 or more"),
        (lambda: ur.simulate(reward="pareto", reward_tail=1), "reward_tail"),
        (lambda: ur.simulate("choice", users=2).candidates(log=one_list([1])), "timestamp"),
        (lambda: ur.simulate(users=10**7, categories=100), "fewer"),
        (lambda: ur.simulate(users=2).clicks(one_list([1000])), "1000.*this world"),
        (lambda: ur.simulate(users=2).clicks({"user_id": [0]}), "item_id"),
        (lambda: ur.simulate(users=2).candidates(users=[2]), "0 to 1"),
        (lambda: ur.simulate(users=2).best_lists(0), "at least one"),
        (lambda: ur.simulate(users=2).compare(one_list([1]).clear()), "no rows"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ur.InputError, match=message):
        call()
