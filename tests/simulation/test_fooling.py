"""The logs that should fool a naive within-user estimator do, and the clean ones do not."""

import numpy as np
import polars as pl
import pytest

import upliftrec as ur
from upliftrec.simulation.oracle import best_slots

N = 10


def naive_dose(world, log, position=True):
    """Log dose by slots held, from a Poisson fit with user x category, item and position parts."""
    log = log.with_columns(category=world.truth.first[log["item_id"].to_numpy()])
    log = log.with_columns(
        cell=pl.col("user_id") * world.settings.categories + pl.col("category"),
        slots=(N * pl.len().over("slate_id", "category") / pl.len().over("slate_id"))
        .round()
        .cast(int),
    )
    if "viewed" in log.columns:
        log = log.filter(viewed=1)
    names = ["cell", "item_id", *["position"] * position, "slots"]
    codes = [log[name].to_numpy().astype(int) for name in names]
    clicks = [np.bincount(code, log["click"].to_numpy()) for code in codes]
    fitted, log_dose = np.ones(len(log)), 0
    for _ in range(25):
        for code, total in zip(codes, clicks, strict=True):
            step = (total + 1e-9) / (np.bincount(code, fitted) + 1e-9)
            fitted *= step[code]
        log_dose += np.log(step)
    slots = np.arange(N + 1)
    curve = np.polyval(np.polyfit(slots, log_dose, 2, w=np.sqrt(clicks[-1])), slots)
    return curve - curve[1]


def clicks_kept(world, log_dose):
    """True clicks after re-ranking the strong ranker's candidates on that dose, over before."""
    candidates = world.candidates(100, users=range(1000))
    item, score = (candidates[name].to_numpy().reshape(-1, 100) for name in ("item_id", "score"))
    member = world.truth.first[item][:, None] == np.arange(world.settings.categories)[:, None]
    appeal = -np.sort(-np.where(member, np.exp((score[:, None] - 7) / 40), -99))[:, :, :N]
    slots = best_slots(np.pad(appeal.cumsum(2), [(0, 0), (0, 0), (1, 0)]) * np.exp(log_dose))
    chosen = (member & (member.cumsum(2) <= slots[:, :, None])).any(1)
    before = candidates.group_by("user_id", maintain_order=True).head(N)
    return world.clicks(candidates.filter(chosen.ravel())).sum() / world.clicks(before).sum()


def flat_world(preset, **settings):
    return ur.simulate(preset, dose="flat", overlap=0, users=3000, seed=1, **settings)


def test_a_clean_log_fools_nobody():
    world = flat_world("default")
    assert clicks_kept(world, naive_dose(world, world.log)) > 0.998


@pytest.mark.parametrize(
    ("preset", "position", "sign", "kept"),
    [
        ("reacting", True, -1, (0.95, 0.99)),
        ("drift", True, 1, (0.98, 0.995)),
        ("leaving", True, -1, (0.93, 0.985)),
        ("scrolling", True, 1, (0.93, 0.985)),
        ("best_first", True, -1, (0.98, 0.997)),
        ("best_first", False, -1, (0.90, 0.96)),
        ("mood", True, 1, (0.965, 0.985)),
        ("default", False, 1, (0.98, 0.997)),
    ],
)
def test_a_false_dose_costs_clicks(preset, position, sign, kept):
    world = flat_world(preset)
    log_dose = naive_dose(world, world.log, position)
    assert sign * log_dose[4] > 0.03
    assert kept[0] < clicks_kept(world, log_dose) < kept[1]


@pytest.mark.parametrize("preset", ["leaving", "scrolling"])
def test_shares_as_served_undo_the_harm_of_browsing(preset):
    world = flat_world(preset, log_viewed=True)
    assert clicks_kept(world, naive_dose(world, world.log)) > 0.998


def test_the_exact_world_gives_up_its_true_curve():
    world = ur.simulate("exact", users=6000)
    log = world.log
    weight = np.bincount(world.truth.first[log.filter(click=1)["item_id"].to_numpy()])
    true = np.log(world.curves().filter(share=0.4)["dose"].to_numpy())
    assert naive_dose(world, log)[4] == pytest.approx(np.average(true, weights=weight), abs=0.05)
