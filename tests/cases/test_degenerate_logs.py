"""Logs at the edge of what a log can be. Each gives sound lists, or a message."""

import re

import numpy as np
import polars as pl
import pytest
from small_models import METHODS

import upliftrec as ur

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

USERS, SLATES, LENGTH, ITEMS = 12, 6, 5, 20
ROWS = USERS * SLATES * LENGTH
rng = np.random.default_rng(0)
row = np.arange(ROWS)
PLAIN = pl.DataFrame(
    {
        "user_id": row // (SLATES * LENGTH),
        "item_id": rng.integers(0, ITEMS, ROWS),
        "click": (rng.random(ROWS) < 0.3).astype(int),
        "slate_id": row // LENGTH,
        "timestamp": 1_700_000_000 + 3600 * (row // LENGTH),
        "position": row % LENGTH,
    }
)
CATALOGUE = pl.DataFrame({"item_id": range(ITEMS), "category": list("abcd") * (ITEMS // 4)})


def changed(**columns):
    return PLAIN.with_columns(**columns)


def rewarded(reward):
    return {"impressions": changed(reward=reward).drop("click"), "reward": "reward"}


def catalogued(category, count=ITEMS):
    return {"items": pl.DataFrame({"item_id": range(count)}).with_columns(category=category)}


click, item = pl.col("click"), pl.col("item_id")
LOGS = {
    "one user": changed(user_id=0),
    "one item": {"impressions": changed(item_id=0), "items": CATALOGUE.head(1)},
    "one row each": changed(user_id=row),
    "each item shown once": {"impressions": changed(item_id=row), **catalogued(item % 3, ROWS)},
    "two rows": PLAIN.head(2).with_columns(click=np.array([0, 1])),
    "two bare rows": {
        "impressions": pl.DataFrame({"user_id": [0, 0], "item_id": [0, 1], "click": [0, 1]}),
        "items": None,
    },
    "one slate": PLAIN.head(LENGTH).with_columns(click=np.arange(LENGTH) % 2),
    "one slate each": changed(slate_id=0).drop("position"),
    "slates of one": changed(slate_id=row, position=0),
    "all but one clicked": changed(click=row > 0),
    "one click": changed(click=row == 7),
    "one moment": changed(timestamp=0).drop("slate_id", "position"),
    "one moment, in slates": changed(timestamp=0),
    "one row viewed": changed(viewed=row == 7, click=row == 7),
    "only clicks viewed": changed(viewed=click),
    "no position": PLAIN.drop("position"),
    "no position, with a score": changed(score=click + rng.normal(size=ROWS)).drop("position"),
    "all anonymous": changed(user_id=pl.lit(None, pl.Int64)),
    "all anonymous, with a score": changed(user_id=pl.lit(None, pl.Int64), score=click + row / 99),
    "windows": changed(timestamp=np.cumsum(rng.choice([5, 5, 5, 5, 9000], ROWS))).drop("slate_id"),
    "windows, with a score and jitter": changed(
        timestamp=row**2 // 9 + row, score=click + rng.normal(size=ROWS), jitter=row % 3 - 1
    ).drop("slate_id", "position"),
    "slates of one, with a score": changed(slate_id=row, position=0, score=click + row / 99),
    "one click in each slate": changed(click=row % LENGTH == row // LENGTH % 3),
    "whole slates clicked": changed(click=row // LENGTH % 2),
    "slates of one category": changed(item_id=row % LENGTH * 4 + row // LENGTH % 4),
    "lengths from 1 to 30": changed(slate_id=np.where(row < 60, row // 30, row)).drop("position"),
    "huge scores that predict": changed(score=(click + rng.normal(size=ROWS) / 2) * 1e37),
    "tiny scores that predict": changed(score=(click + rng.random(ROWS) * 2) * 1e-37),
    "one huge score": changed(score=pl.when(row == 7).then(1e37).otherwise(click + row / 99)),
    "scores far from 0": changed(score=click + rng.normal(size=ROWS) / 2 + 1e7),
    "one position": changed(position=3),
    "huge positions": changed(position=row * 5_000_000),
    "one score": changed(score=0.5),
    "huge scores": changed(score=rng.normal(size=ROWS) * 1e37),
    "scores that are the clicks": changed(score=click),
    "all jittered": changed(jitter=1),
    "huge rewards": rewarded(click * rng.random(ROWS) * 1e15),
    "tiny rewards": rewarded(click * rng.random(ROWS) * 1e-38),
    "one huge reward": rewarded(np.where(row == 7, 1e15, 1.0)),
    "equal rewards": rewarded(2.0),
    "ratings": {"impressions": changed(stars=click * 3 + 2), "rating": "stars", "threshold": 4},
    "ratings with a score": {
        "impressions": changed(stars=click * 3 + 2, score=click + rng.normal(size=ROWS)),
        "rating": "stars",
        "threshold": 4,
    },
    "one category, with a score": {
        "impressions": changed(score=click + rng.normal(size=ROWS)),
        **catalogued(pl.lit("a")),
    },
    "one category": catalogued(pl.lit("a")),
    "a category each": catalogued(item),
    "every category at once": catalogued(pl.lit("a|b|c")),
    "no categories": {"items": None},
    "items never shown": catalogued(pl.when(item < ITEMS).then(item % 2).otherwise(9), 60),
    "every optional column": {
        "impressions": changed(
            viewed=row % 5 < 4, score=rng.random(ROWS), jitter=row % 3 - 1, page=row // 5 % 2, x=1
        ),
        "items": CATALOGUE.with_columns(brand=item % 3, price=item * 1.5, nothing=None),
        "features": "brand,price,nothing",
        "context": "page,x",
    },
}
ONLY_DOSE = {
    "one row each": "no sample to learn from",
    "all anonymous": "only anonymous visitors",
    "all anonymous, with a score": "only anonymous visitors",
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", LOGS)
def test_a_degenerate_log_gives_sound_lists_and_effects(name, method, tmp_path):
    given = LOGS[name] if isinstance(LOGS[name], dict) else {"impressions": LOGS[name]}
    given = {"impressions": PLAIN, "items": CATALOGUE} | given
    log = ur.Log(**given)
    if name in ONLY_DOSE and method != "dose":
        with pytest.raises(ur.InputError, match=ONLY_DOSE[name]):
            ur.UpliftRec(method).fit(log)
        return
    ur.UpliftRec(method).fit(log).save(tmp_path / "model")
    model = ur.load(tmp_path / "model")

    for n in (3, 1000):
        lists = model.recommend([0, -1], n, exclude="none")
        assert lists["rank"].to_list() == list(range(1, min(n, len(model.items)) + 1)) * 2
        assert lists.select("user_id", "item_id").is_unique().all()
        assert lists["score"].is_finite().all()
    offered = [*model.items.head(8), 5000]
    one = model.rerank_one(0, offered, range(len(offered)), 4, recent=given["impressions"])
    assert len(set(one.item_ids) & set(offered)) == min(4, len(offered))

    for effects in (model.effects(), model.effects([0, -1])):
        rate = "reward" if "reward" in given else "ctr"
        bounds = effects[f"{rate}_low", rate, f"{rate}_high"].to_numpy()
        assert np.isfinite(bounds).all() and (np.diff(bounds, prepend=0) >= 0).all()
        assert "reward" in given or bounds.max() <= 1
        shares = effects["current_share", "recommended_share"].to_numpy()
        assert ((shares >= 0) & (shares <= 1 + 1e-6)).all()
    assert len(model.explain(0)) > 0
    # Any scores that the log has are given as the candidates', so that they are on its scale.
    scores = given["impressions"].get_column("score", default=pl.Series(row))[: len(model.items)]
    ranked = pl.DataFrame({"item_id": model.items[: len(scores)], "score": scores})
    ranked = ranked.with_columns(user_id=0)
    assert len(model.rerank(ranked, 4, exclude="none")) == min(4, len(ranked))
    said = [*model.notes, str(model.verdict()), str(model.verdict(ranked, 4))]
    assert not re.search(r"\b(nan|inf)\b", " ".join(said).lower())
