"""What only some `dose` models of format 1 had survives the migration.

`1/features` was written by running this file with the release that wrote format 1.
"""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import upliftrec as ur

FOLDER = Path(__file__).parent / "1" / "features"
WORLDS = {
    "ranker": {"slates": 40, "log_score": True, "ranker_noise": 1.5, "hidden": 0.8},
    "groups": {"users": 255, "slates": 40, "items": 40},
    "doubt": {"slates": 100, "best_first": True, "position_bias": 0, "dose": "flat", "seed": 2},
    "jitter": {"slates": 60},
    "reward": {"slates": 24, "reward": True},
}
USERS = [*range(20), 10**6]
CALLS = {
    "recommend": lambda model, candidates, recent: model.recommend(USERS),
    "recommend 7": lambda model, candidates, recent: model.recommend(USERS, 7, strength=2),
    "recommend recent": lambda model, candidates, recent: model.recommend(USERS, recent=recent),
    "rerank": lambda model, candidates, recent: model.rerank(candidates),
    "rerank 7": lambda model, candidates, recent: model.rerank(candidates, 7, strength=2),
    "rerank recent": lambda model, candidates, recent: model.rerank(candidates, recent=recent),
}


def table(name, part):
    return pl.read_parquet(FOLDER / f"{name}.{part}.parquet")


def served(model, name, call):
    lists = CALLS[call](model, table(name, "candidates"), table(name, "recent"))
    return lists["user_id", "rank", "item_id", "score"].cast({pl.Int32: pl.Int64})


@pytest.fixture(scope="module", params=WORLDS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name, tmp_path_factory):
    """Migrated, and then saved and opened again."""
    path = tmp_path_factory.mktemp("models") / name
    ur.load(FOLDER / f"{name}.model").save(path)
    return ur.load(path)


def test_each_model_has_its_feature(model, name):
    clicks = model.state.method.shared.clicks
    has = {
        "ranker": "missed interests" in clicks.findings,
        "groups": len(clicks.curves.segments) > 1,
        "doubt": clicks.support.most_shift is not None,
        "jitter": "a coin set some of the shares" in ur.report(model).html,
        "reward": "reward" in model.effects().columns,
    }
    assert has[name] and not clicks.is_flat


@pytest.mark.parametrize("call", CALLS)
def test_the_lists_are_kept(model, name, call):
    lists, expected = served(model, name, call), table(name, "lists").filter(call=call).drop("call")
    if (name, call) == ("ranker", "rerank recent"):
        # New clicks now update the missed interests in another way.
        assert len(lists.join(expected, ["user_id", "item_id"])) > 0.9 * len(expected)
        lists, expected = (x.filter(pl.col("user_id") >= 5) for x in (lists, expected))
    assert_frame_equal(lists, expected, rel_tol=1e-3)


def test_the_curves_are_kept(model, name):
    rate = "reward" if name == "reward" else "ctr"
    kept = "category", "share", rate, "supported", "current_share"
    expected = table(name, "effects").rename({"ctr": rate})
    assert_frame_equal(model.effects()[kept], expected[kept], rel_tol=1e-3)


def test_it_has_a_verdict_and_a_report(model, name):
    for candidates in (None, table(name, "candidates")):
        report = ur.report(model, candidates=candidates, for_user=1, log=table(name, "recent"))
        gain = report.verdict.gain
        assert report.verdict == model.verdict(candidates)
        assert -0.5 < gain.low < gain.value < gain.high < 1.5
        assert "nan" not in report.html.split()


def shunning(log, world, category):
    items = world.items.filter(pl.col("category").str.contains(category))["item_id"].implode()
    return log.with_columns(pl.col("click") * ~pl.col("item_id").is_in(items))


def write():
    FOLDER.mkdir()
    for name, settings in WORLDS.items():
        settings = {"users": 150, "items": 60, "categories": 4, "churn": 0} | settings
        world = ur.simulate(**settings)
        log, words = world.log, {"reward": "reward"} if name == "reward" else {}
        if name == "groups":  # Users who never click c0 tire, and those who never click c1 do not.
            others = ur.simulate(**settings, dose="flat").log.with_columns(pl.col("user_id") + 255)
            log = pl.concat([shunning(log, world, "c0"), shunning(others, world, "c1")])
        if name == "jitter":
            first = ur.UpliftRec().fit(ur.Log(log, world.items))
            log = world.log_through(
                lambda x, first=first: first.rerank(x, jitter=1.0, strength=0, exclude="none")
            )
        model = ur.UpliftRec().fit(ur.Log(log, world.items, **words))
        model.save(FOLDER / f"{name}.model")
        candidates = world.candidates(30, range(20), log.head(0))
        recent = log.filter(pl.col("user_id") < 5).group_by("user_id").tail(20)
        candidates.write_parquet(FOLDER / f"{name}.candidates.parquet")
        recent.write_parquet(FOLDER / f"{name}.recent.parquet")
        model.effects().write_parquet(FOLDER / f"{name}.effects.parquet")
        lists = pl.concat(served(model, name, x).with_columns(call=pl.lit(x)) for x in CALLS)
        lists.write_parquet(FOLDER / f"{name}.lists.parquet")


if __name__ == "__main__":
    write()
