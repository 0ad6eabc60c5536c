"""Models saved by each released format still open, and give the lists that they gave then.

Each folder is named for a format version. `python tests/formats/test_released_models.py` writes the
current version's, which must never be rewritten once it is released. Its `dose.spark` is what
`SparkUpliftRec.from_local` saves of `dose.model`.
"""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import upliftrec as ur
from upliftrec.persistence.migrations import FORMAT_VERSION
from upliftrec.persistence.modelfile import read_saved

HERE = Path(__file__).parent


def outputs(model, folder):
    users = [0, 1, 2, 3, 10**6]
    candidates, recent = (folder / f"{name}.parquet" for name in ("candidates", "recent"))
    return {
        "recommend": model.recommend(users),
        "rerank": model.rerank(candidates),
        "recent": model.rerank(candidates, recent=recent),
        "effects": model.effects().drop("recommended_share"),
    }


def assert_as_released(model, path):
    assert model.users.to_list() == list(range(150))
    for name, table in outputs(model, path.parent).items():
        expected = pl.read_parquet(path.with_suffix(f".{name}.parquet"))
        if name == "recent" and path.stem in ("dose", "dose-ease"):
            # Their logged ranker misses interests, which new clicks now update in another way.
            assert len(table.join(expected, ["user_id", "item_id"])) >= len(expected) - 1
            table, expected = (x.filter(pl.col("user_id") >= 2) for x in (table, expected))
        kept = pl.exclude("ctr_low", "ctr_high")  # Intervals are worked out anew.
        assert_frame_equal(table.select(kept), expected.select(kept), rel_tol=1e-3)


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("*/*.model")), ids=lambda x: "/".join(x.parts[-2:])
)
def test_a_released_model_gives_its_lists_and_again_once_saved_anew(path, tmp_path):
    ur.load(path).save(tmp_path / "anew")
    assert read_saved(tmp_path / "anew").version == FORMAT_VERSION
    for model in map(ur.load, (path, tmp_path / "anew")):
        assert_as_released(model, path)
    has_gain = path.stem in ("dose", "dose-ease")
    assert ur.report(model).verdict.kind == ("gain" if has_gain else "not identifiable")
    assert not (has_gain and "Verdict" in " ".join(model.notes))


@pytest.mark.parametrize("folder", sorted(HERE.glob("*/*.spark")), ids=lambda x: x.parent.name)
def test_a_released_spark_folder_gives_the_lists_of_the_model_that_it_was_made_from(folder):
    pytest.importorskip("pyspark")
    import pyarrow as pa
    import pyarrow.parquet as pq

    from upliftrec.spark.users import migrated_rows, with_users

    saved, base = read_saved(folder / "shared"), ur.load(folder / "shared").state
    batches = pq.read_table(folder / "users").to_batches(max_chunksize=64)[::-1]
    rows = pa.Table.from_batches(migrated_rows(saved, batches))
    model = ur.UpliftRec.from_state(with_users(base, rows))
    assert_as_released(model, folder)
    assert "% of their number" in ur.report(model).html
    assert "the 150 users count as" in ur.report(ur.load(folder.with_suffix(".model"))).html
    with pytest.raises(ur.InputError, match="does not belong to this model"):
        next(migrated_rows(saved, [batches[0].drop_columns("share")]))


def test_every_earlier_format_has_a_model_of_each_method():
    for version in range(1, FORMAT_VERSION):
        assert {"dose", "mtef", "adrf"} <= {x.stem for x in (HERE / str(version)).glob("*.model")}


def write_current_format():
    folder = HERE / str(FORMAT_VERSION)
    folder.mkdir()
    size = {"users": 150, "items": 60, "categories": 4, "slates": 24, "churn": 0}
    world = ur.simulate(**size, context=True, log_score=True, ranker_noise=0.5)
    world.candidates(30, users=range(4)).write_parquet(folder / "candidates.parquet")
    world.log.filter(pl.col("user_id") < 2).tail(40).write_parquet(folder / "recent.parquet")
    log = ur.Log(world.log, world.items, features="style", context="surface")
    rated = world.log.select("user_id", "item_id", rating=2 + 3 * pl.col("click"))
    ratings = ur.Log(rated, world.items, rating="rating", threshold=4)
    small = {"backend": "als", "backend_settings": {"factors": 8}}
    models = {
        "dose": ur.UpliftRec().fit(log),
        "dose-ease": ur.UpliftRec(backend="ease").fit(log),
        "mtef": ur.UpliftRec("mtef", **small).fit(log),
        "adrf": ur.UpliftRec("adrf", **small).fit(log),
        "dose-ratings": ur.UpliftRec().fit(ratings),
    }
    recent = pl.read_parquet(folder / "recent.parquet").with_columns(rating=2 + 3 * pl.col("click"))
    recent.write_parquet(folder / "recent.parquet")
    for name, model in models.items():
        model.save(folder / f"{name}.model")
        for output, table in outputs(model, folder).items():
            table.write_parquet(folder / f"{name}.{output}.parquet")


if __name__ == "__main__":
    write_current_format()
