"""What every list must satisfy, under seeded random requests, for every method and policy."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from small_models import METHODS, fitted, world

from upliftrec.ranking.policies.registry import POLICIES

RULES = [*((method, None) for method in METHODS), *(("dose", policy) for policy in POLICIES)]
CATEGORIES = [f"c{k}" for k in range(5)]
USERS = [0, 17, 299, 5000]
SEEDS = range(15)


def lists(frame, column="item_id"):
    return {user: frame.filter(user_id=user)[column].to_list() for user in USERS}


def slots(cells):
    """Each category's slots. An item in m categories gives 1/m to each."""
    counts = Counter()
    for names in (cell.split("|") for cell in cells):
        counts.update(dict.fromkeys(names, 1 / len(names)))
    return counts


def offered(rng):
    """Candidates with ties, repeats and unknown items, in any order."""
    user = np.repeat(USERS, rng.integers(1, 60, len(USERS)))
    item, score = rng.integers(0, 160, len(user)), rng.normal(size=len(user)).round(1)
    return pl.DataFrame({"user_id": rng.permutation(user), "item_id": item, "score": score})


def request(rng, method, policy):
    """A model with some items retired, the live items, and options."""
    today = world().items.filter(rng.random(150) < 0.8)
    options = {
        "n": int(rng.choice([2, 5, 10, 30, 200])),
        "exclude": str(rng.choice(["none", "clicked", "seen"])),
        "jitter": float(rng.choice([0, 1])),
        "policy": policy,
    }
    if policy is None:
        options["strength"] = float(rng.choice([0.3, 1, 5]))
    return fitted(method).with_items(today), set(today["item_id"]), options


def excluded(user, kind):
    rows = world().log.filter(user_id=user)
    return set(
        {"none": rows.clear(), "clicked": rows.filter(click=1), "seen": rows}[kind]["item_id"]
    )


@pytest.mark.parametrize(("method", "policy"), RULES)
def test_rerank(method, policy):
    for rng in map(np.random.default_rng, SEEDS):
        (model, live, options), given = request(rng, method, policy), offered(rng)
        pins = given["item_id"].head(rng.integers(3)).to_list()
        result = model.rerank(given, pinned=pins, **options)
        for user, items in lists(result).items():
            own = given.filter(user_id=user)
            allowed = {x for x in own["item_id"] if x in live or x >= 150}
            allowed -= excluded(user, options["exclude"])
            assert allowed & set(pins) <= set(items) <= allowed
            assert len(items) == len(set(items)) == min(options["n"], len(allowed))
            assert lists(result, "rank")[user] == list(range(1, len(items) + 1))
            one = model.rerank_one(user, own["item_id"], own["score"], pinned=pins, **options)
            assert one.item_ids.tolist() == items


@pytest.mark.parametrize(("method", "policy"), RULES)
def test_recommend(method, policy):
    for rng in map(np.random.default_rng, SEEDS):
        model, live, options = request(rng, method, policy)
        pins = rng.choice(sorted(live), rng.integers(3), replace=False).tolist()
        result = model.recommend(USERS, pinned=pins, **options)
        for user, items in lists(result).items():
            allowed = live - excluded(user, options["exclude"]) | set(pins)
            assert set(pins) <= set(items) <= allowed
            assert len(items) == len(set(items)) == min(options["n"], len(allowed))
            assert lists(result, "rank")[user] == list(range(1, len(items) + 1))
        assert result["score"].is_finite().all()
        assert model.recommend([17], pinned=pins, **options).equals(result.filter(user_id=17))


@pytest.mark.parametrize(("method", "policy"), RULES)
def test_strength_zero_changes_nothing(method, policy):
    for given in map(offered, map(np.random.default_rng, SEEDS)):
        best = given.group_by("user_id", "item_id").max()
        ranked = lists(best.sort(-pl.col("score"), "item_id"))
        result = fitted(method).rerank(given, 7, strength=0, policy=policy)
        assert lists(result) == {user: items[:7] for user, items in ranked.items()}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("jitter", [0, 1])
@pytest.mark.parametrize("call", ["rerank", "recommend"])
def test_limits_are_kept(method, jitter, call):
    everything = pl.DataFrame({"user_id": USERS}).join(world().items, how="cross")
    for rng in map(np.random.default_rng, SEEDS):
        given = everything.with_columns(score=rng.random(len(everything)))
        wanted, capped = rng.choice(CATEGORIES, 2, replace=False)
        fewest, most, everywhere = rng.integers([1, 0, 3], [4, 3, 6]).tolist()
        limits = {"min_slots": {wanted: fewest}, "max_slots": {capped: most, "*": everywhere}}
        serve = getattr(fitted(method), call)
        result = serve(
            given if call == "rerank" else USERS, exclude="none", jitter=jitter, **limits
        )
        for cells in lists(result, "category").values():
            counts = Counter("|".join(cells).split("|"))  # An item counts whole in each.
            assert counts[wanted] >= fewest and counts[capped] <= most
            assert len(cells) == 10 and max(counts.values()) <= everywhere


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shift", [0, 1, 2])
def test_max_shift_is_kept(method, shift):
    moves = []
    for given in map(offered, map(np.random.default_rng, SEEDS)):
        before = lists(fitted(method).rerank(given, strength=0), "category")
        after = lists(fitted(method).rerank(given, strength=20, max_shift=shift), "category")
        for old, new in ((slots(before[user]), slots(after[user])) for user in USERS):
            moves += [abs(new[name] - old[name]) for name in old | new]
    assert shift - 1 < max(moves) <= shift + 1e-6


@pytest.mark.parametrize("method", METHODS)
def test_jitter_moves_one_slot_of_the_list_that_recommend_gives(method):
    def served(**options):
        table = fitted(method).recommend(**options).group_by("user_id", maintain_order=True)
        return [set(items) for items in table.agg("item_id")["item_id"]]

    moved = [len(new - old) for old, new in zip(served(), served(jitter=1), strict=True)]
    assert max(moved) == 1 and np.mean(moved) > 0.3
