"""Items age and drift: what is found, what is served, and that nothing moves without cause."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.stats import multivariate_normal

import upliftrec as ur
from upliftrec._native.blocks import LocalBlocks
from upliftrec.dose.freshness.lives import Lives
from upliftrec.dose.freshness_fit import drift
from upliftrec.dose.freshness_fit.tally import EDGES, PERIODS

DAY, START = 86_400, 1_700_000_000
ITEMS = pl.DataFrame({"item_id": range(100), "category": [f"c{k % 5}" for k in range(100)]})
RANKER = {"policy": "ranker", "log_score": True, "hidden": 0, "ranker_noise": 0}


def one_item_changes(before, after, days=30, seed=11):
    """Random slates, in which item 0 changes five days before the end. The rest get 3% to 12%."""
    rng = np.random.default_rng(seed)
    day, item = rng.uniform(0, days, 6000), np.argsort(rng.random((6000, 100)), 1)[:, :10]
    own = np.where(day < days - 5, before, after)[:, None]
    chance = np.where(item == 0, own, rng.uniform(0.03, 0.12, 100)[item])
    log = {
        "user_id": np.arange(60_000) // 100,
        "item_id": item.ravel(),
        "click": (rng.random(item.shape) < chance).ravel(),
        "slate_id": np.arange(60_000) // 10,
        "timestamp": (START + DAY * day).repeat(10),
    }
    return pl.DataFrame(log)


def part_with_item_0(model, **options):
    return (model.recommend(exclude="none", **options)["item_id"] == 0).sum() / len(model.users)


@cache
def news(**settings):
    world = ur.simulate("news", **{"users": 600, "items": 600, "seed": 11} | settings)
    return world, ur.UpliftRec().fit(ur.Log(world.log, world.later(-1).items))


@pytest.mark.parametrize("half_life", [None, 3])
@pytest.mark.parametrize("slates", ["slate_id", ""])
def test_an_item_that_fell_leaves_the_top_ten_and_stays_out(half_life, slates):
    log = one_item_changes(0.5, 0.01)
    if not slates:  # Nor do its rows share a time.
        log = log.with_columns(pl.col("timestamp") + pl.int_range(pl.len()) % 10).sample(50_000)
    model = ur.UpliftRec(half_life=half_life).fit(ur.Log(log, ITEMS, slate=slates))
    assert part_with_item_0(model) == part_with_item_0(model, at=START + 60 * DAY) == 0
    assert any("appeal" in note for note in model.notes)


@pytest.mark.parametrize(("before", "moves"), [(0.5, False), (0.01, True)])
def test_an_item_that_is_good_now_leads(before, moves):
    model = ur.UpliftRec().fit(ur.Log(one_item_changes(before, 0.5), ITEMS))
    assert model.state.method.shared.freshness.acts == moves
    best = model.recommend(n=1, exclude="none")
    assert (best["item_id"] == 0).all()
    assert best["score"].mean() == pytest.approx(0.5, abs=0.12)


def test_what_all_items_share_is_no_freshness():
    """Clicks halve over a log in which a third of the items come late."""
    world = ur.simulate(users=1000, items=300, churn=0.6, dose="flat", seed=11)
    luck = np.random.default_rng(0).random(len(world.log))
    time = world.log["timestamp"].to_numpy()
    kept = luck > (time - time.min()) / np.ptp(time) / 2
    log = world.log.with_columns(pl.col("click") * pl.Series(kept))
    model = ur.UpliftRec().fit(ur.Log(log, world.items))
    assert not model.state.method.shared.freshness.acts
    assert model.recommend().equals(model.recommend(at=world.later(90).time))


def test_a_few_users_who_see_items_again_and_again_fake_no_drift():
    world = ur.simulate("few_users", seed=11)
    shared = ur.UpliftRec().fit(ur.Log(world.log, world.items)).state.method.shared
    assert (shared.freshness.acts, shared.missed.acts) == (False, False)


def test_users_who_click_an_item_again_and_again_in_one_day_fake_no_drift():
    rng = np.random.default_rng(0)
    liked, item = rng.random((300, 30)) < 0.15, rng.random((300, 20, 30)).argsort(2)[..., :10]
    user, slate, _ = np.indices(item.shape).reshape(3, -1)
    click = rng.random(len(user)) < np.where(liked[user, item.ravel()], 0.8, 0.03)
    log = {"user_id": user, "item_id": item.ravel(), "click": click, "slate_id": slate}
    log["timestamp"] = START + DAY // 10 * user + 60 * slate
    model = ur.UpliftRec(taste_passes=0).fit(ur.Log(log, ITEMS))
    assert not model.state.method.shared.freshness.acts


def test_an_item_s_quality_does_not_count_its_youth_again():
    world, model = news()
    lists = model.recommend(at=world.time)
    assert lists["score"].sum() == pytest.approx(world.clicks(lists).sum(), rel=0.25)


def test_the_age_curve_is_the_true_one():
    (curve,) = [x for x in news()[1].state.method.past_curves() if x.effect == "age"]
    true = 3 * 0.5 ** (curve.x / 12)
    miss = np.log(curve.multiplier) - true
    assert curve.acted_on
    assert np.ptp(true) > 2.5
    assert np.abs(miss - miss.mean()).max() < 0.35


def test_news_beats_recent_popularity_and_a_model_that_is_not_told_the_times():
    world, model = news()
    ours = world.clicks(model.recommend(items=world.catalog, at=world.time)).mean()
    untimed = ur.UpliftRec().fit(ur.Log(world.log, world.items, time=""))
    assert ours > 1.2 * world.clicks(untimed.recommend(items=world.catalog)).mean()
    for hours in (3, 6, 12):
        lately = world.log.filter(pl.col("timestamp") > world.time - 3600 * (hours + 1.5))
        top = lately.group_by("item_id").agg(pl.sum("click")).top_k(10, by=["click", "item_id"])
        lists = model.users.to_frame().join(top.select("item_id"), how="cross")
        assert ours > 1.1 * world.clicks(lists).mean()


def test_items_added_after_the_fit_are_new_whenever_they_are_shown():
    world, model = news()

    def part_new(**options):
        listed = model.recommend(range(50), items=world.later(1).items, **options)["item_id"]
        return (~listed.is_in(model.items.implode())).mean()

    assert 0.1 < part_new() < part_new(at=world.time + DAY) - 0.2


def test_times_may_count_days():
    world, in_seconds = news()
    log = world.log.with_columns((pl.col("timestamp") - START) / DAY)
    model = ur.UpliftRec().fit(ur.Log(log, world.later(-1).items))
    ours = model.recommend(range(50), at=(world.time - START) / DAY + 1)["score"].mean()
    wanted = in_seconds.recommend(range(50), at=world.time + DAY)["score"].mean()
    assert ours == pytest.approx(wanted, rel=0.1)


def test_each_user_is_served_as_of_their_own_latest_row():
    world, model = news()
    recent = {"user_id": [1], "item_id": [0], "click": [0], "timestamp": [world.time + DAY]}
    both = model.recommend([1, 2], recent=recent)
    assert both.filter(user_id=2).equals(model.recommend([2]))
    assert both.filter(user_id=1).equals(model.recommend([1], recent=recent, at=world.time + DAY))
    assert both.filter(user_id=1)["score"].sum() < 0.7 * model.recommend([1])["score"].sum()


def test_rerank_corrects_a_stale_ranker_and_no_other():
    for stale in (False, True):
        world, model = news(**RANKER, stale_ranker=stale)
        options = {"items": world.catalog, "at": world.time}
        candidates = world.candidates(100)
        lists, own = (model.rerank(candidates, **options, strength=x) for x in (1, 0))
        assert own["item_id"].equals(world.candidates(10)["item_id"])
        assert any("score misses some" in note for note in model.notes) == stale
        if not stale:
            assert lists.equals(own)
    assert world.clicks(lists).sum() > 1.2 * world.clicks(own).sum()
    one = candidates.filter(user_id=3)
    alone = model.rerank_one(3, one["item_id"], one["score"], **options)
    assert alone.item_ids.tolist() == lists.filter(user_id=3)["item_id"].to_list()


def test_rerank_does_not_take_a_listed_item_that_was_never_shown_for_an_old_one():
    world, _ = news(**RANKER, stale_ranker=True)
    model = ur.UpliftRec(taste_passes=0).fit(ur.Log(world.log, world.items))
    newest, oldest = world.catalog["item_id"][-1], world.catalog["item_id"][0]
    assert newest not in world.log["item_id"]
    best, worst = world.log["score"].quantile(0.9), world.log["score"].min()
    chosen = model.rerank_one(0, [oldest, newest, 0], [best, best - 0.1, worst], n=1)
    assert chosen.item_ids.tolist() == [newest]


def test_drift_is_followed_at_about_its_own_pace(tmp_path):
    world = ur.simulate("fads", users=1200, items=300, churn=0, seed=11)
    ur.UpliftRec().fit(ur.Log(world.log, world.items)).save(tmp_path / "model")
    model = ur.load(tmp_path / "model")
    assert 4 * DAY < model.state.method.shared.freshness.drift.timescale < 16 * DAY
    gain = world.clicks(model.rerank(world.candidates(100))) - world.clicks(world.candidates(10))
    assert gain.mean() > 5 * gain.std() / len(gain) ** 0.5
    assert model.verdict(world.candidates(100)).kind == "gain"


def test_the_filter_agrees_with_a_gaussian_process_on_large_counts():
    """There a count's log is normal, and the process can be laid out on a fine grid."""
    rng, timescale, variance, expected = np.random.default_rng(0), 0.3, 0.04, 400.0
    observed = np.rint(expected * np.exp(rng.normal(0.2, 0.05, PERIODS)))
    times = np.r_[0, np.linspace(EDGES[:-1], EDGES[1:], 81).T[:, 1::2].ravel()]
    process = variance * np.exp(-np.abs(times[:, None] - times) / timescale)
    means = np.c_[np.zeros(PERIODS), np.kron(np.eye(PERIODS), np.full(40, 1 / 40))]
    logs, likelihoods = np.log(observed / expected) - 0.5 / observed, []
    for part in (0, 1):
        covariance = 0.25 + part * means @ process @ means.T + np.diag(1 / observed)
        likelihoods.append(multivariate_normal(cov=covariance).logpdf(logs))
    weights = np.linalg.solve(covariance, logs)

    fit, state, _ = drift._filter(
        observed[None], np.full((1, PERIODS), expected), np.diff(EDGES)[None],
        np.full(2, timescale), np.array([0, variance]), np.full(2, -2),
    )  # fmt: skip
    wanted = [0.25 * weights.sum(), process[0] @ means.T @ weights]
    assert state[0, 1] == pytest.approx(wanted, abs=0.003)
    assert np.diff(fit[0]) == pytest.approx(np.diff(likelihoods), abs=0.2)


def test_an_item_is_new_if_it_came_late_and_not_if_it_is_rare():
    hours = {"steady": range(100), "late": range(50, 100), "rare": [40, 70, 95], "just in": [99]}
    hours["also steady"] = range(1, 100)
    rows = [
        {"user_id": hour % 7, "item_id": item, "click": 1, "timestamp": START + 3600 * hour}
        for item, times in hours.items()
        for hour in times
    ]
    log = ur.Log(rows, {"item_id": [*hours, "never shown"], "category": ["c"] * 6})
    lives = Lives.of(LocalBlocks([log.impressions.users_between(k, k + 1) for k in range(7)]))
    assert set(log.items.series.filter(lives.is_new)) == {"late", "just in"}


@pytest.mark.parametrize("stray", [0, START + 9000 * DAY], ids=["1970", "decades on"])
def test_one_slate_with_a_stray_time_does_not_hide_a_fall(stray):
    time = pl.when(pl.col("slate_id") == 0).then(stray).otherwise("timestamp")
    log = one_item_changes(0.5, 0.01)
    log = log.with_columns(timestamp=time)
    first = pl.int_range(pl.len()) < 10
    log = log.with_columns(item_id=pl.when(first).then(pl.int_range(pl.len())).otherwise("item_id"))
    assert part_with_item_0(ur.UpliftRec().fit(ur.Log(log, ITEMS))) == 0


def test_rewards_fall_as_clicks_do():
    log = one_item_changes(0.5, 0.01)
    amount = np.random.default_rng(0).gamma(2, 15, len(log))
    for before, part in ((log, 0), (one_item_changes(0.5, 0.5), 1)):
        rewards = before.with_columns(reward=pl.col("click") * pl.Series(amount))
        model = ur.UpliftRec().fit(ur.Log(rewards, ITEMS, reward="reward"))
        assert part_with_item_0(model) == part
        assert model.state.method.shared.freshness.acts != part
