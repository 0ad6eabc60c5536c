import io
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

import awkward
import numpy as np
import pages
import polars as pl
import pytest
from layouts import LAYOUTS, small_log
from polars.testing import assert_frame_equal
from small_models import candidates, fitted, world

import upliftrec as ur
from upliftrec.data.columns import Columns

pytest.importorskip("pyspark")
if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
    pytest.skip("Spark needs Java", allow_module_level=True)

from pyspark.sql import SparkSession

from upliftrec.spark import SparkUpliftRec, load
from upliftrec.spark.blocks import SparkBlocks, Workspace
from upliftrec.spark.dates import settle_dates
from upliftrec.spark.frames import Remote, for_spark


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        }
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session


def same_lists(theirs, ours):
    theirs = theirs if isinstance(theirs, pl.DataFrame) else pl.from_arrow(theirs.toArrow())
    assert len(ours)
    assert_frame_equal(
        theirs.sort("user_id", "rank"), ours.sort("user_id", "rank"), check_dtypes=False
    )


def test_a_folder_of_format_1_gives_its_lists_and_again_once_saved_anew(spark, tmp_path):
    released = Path(__file__).parents[1] / "formats" / "1"
    expected = pl.read_parquet(released / "dose.recommend.parquet")
    model = load(released / "dose.spark")
    same_lists(model.recommend([0, 1, 2, 3, 10**6]), expected)
    model.save(tmp_path / "anew")
    same_lists(load(tmp_path / "anew").to_local().recommend([0, 1, 2, 3, 10**6]), expected)


def test_python_the_command_line_http_and_spark_agree(spark, tmp_path):
    for module in ("fastapi", "uvicorn", "prometheus_client", "httpx"):
        pytest.importorskip(module)
    from servers import server

    model, items, table = (str(tmp_path / x) for x in ("model", "items.csv", "candidates.parquet"))
    fitted().save(model)
    world().items.filter(pl.col("item_id") % 7 > 0).write_csv(items)
    candidates().write_parquet(table)
    users, keywords = list(range(12)), {"items": items, "strength": 2, "pinned": [5]}
    reranked = fitted().rerank(table, **keywords)
    recommended = fitted().recommend(users, **keywords)
    assert not reranked.equals(fitted().rerank(table, items=items, strength=0, pinned=[5]))

    flags = ["--items", items, "--strength", "2", "--pin", "5"]
    for arguments, expected in (
        (["rerank", model, table], reranked),
        (["recommend", model, "--for-users", table], recommended),
    ):
        printed = subprocess.check_output([sys.executable, "-m", "upliftrec", *arguments, *flags])
        same_lists(pl.read_csv(io.BytesIO(printed)), expected)

    same_lists(load(model).rerank(table, **keywords), reranked)
    same_lists(load(model).recommend(users, **keywords), recommended)

    with server(model, *flags) as client:
        for user in users:
            rows = candidates().filter(user_id=user)
            body = {"item_ids": rows["item_id"].to_list(), "scores": rows["score"].to_list()}
            for response, expected in (
                (client.post("/rerank", json=body | {"user_id": user}), reranked),
                (client.get("/recommend", params={"user_id": user}), recommended),
            ):
                expected = expected.filter(user_id=user)
                assert response.json()["item_ids"] == expected["item_id"].to_list()
                assert response.json()["scores"] == expected["score"].to_list()


@pytest.fixture(scope="module")
def larger():
    return ur.simulate(users=1500, items=300, dose="fatigue", churn=0, context=True)


@pytest.fixture(scope="module")
def on_spark(spark, larger, tmp_path_factory):
    """Fitted from blocks, with a third of the log as the sample, and then saved and loaded."""
    folder = tmp_path_factory.mktemp("spark")
    larger.log.rename({"user_id": "who.is `it`"}).write_parquet(folder / "log.parquet")
    model = SparkUpliftRec(partitions=2, sample_rows=len(larger.log) // 3, taste_passes=5)
    model.fit(folder / "log.parquet", larger.items, user="who.is `it`", context="surface")
    model.save(folder / "model")
    return folder / "model"


def test_a_spark_fit_earns_the_clicks_of_a_local_one(on_spark, larger):
    model = load(on_spark)
    local = ur.UpliftRec(**dict(model.to_local([]).settings))
    local.fit(ur.Log(larger.log, larger.items, context="surface"))
    lists = pl.from_arrow(model.recommend().toArrow())
    ours, theirs = larger.clicks(lists).mean(), larger.clicks(local.recommend()).mean()
    assert ours == pytest.approx(theirs, rel=0.01)

    collected = model.to_local()
    whole, summed = local.state.shared.log, collected.state.shared.log
    assert (summed.rows, summed.users, summed.period) == (whole.rows, whole.users, whole.period)
    same_lists(lists, collected.recommend())
    # Both fits have the same sample, so only the order of their sums sets them apart.
    assert len(lists.join(local.recommend(), ["user_id", "item_id"])) > 0.98 * len(lists)
    assert collected.users.to_list() == local.users.to_list()
    for history in ("clicked", "seen"):
        here, there = (getattr(x.state.users, history) for x in (collected, local))
        assert np.array_equal(here.indptr, there.indptr)
        assert np.array_equal(here.values, there.values)


def test_a_trial_is_served_read_and_kept_as_on_one_machine(on_spark, spark, larger, tmp_path):
    model, table = load(on_spark), larger.candidates(30).select("user_id", "item_id", "score")
    lists = pl.from_arrow(model.rerank(table, trial=0.9).toArrow()).sort("user_id", "rank")
    same_lists(lists, model.to_local().rerank(table, trial=0.9))
    log = pl.concat(larger.serve(lists, k).with_columns(slate_id=k) for k in range(3))
    log = pl.concat([log, log.filter(user_id=0).with_columns(user_id=None)], how="vertical_relaxed")
    log.write_parquet(path := tmp_path / "log.parquet")
    settings = {"sample_rows": len(log) // 3, "taste_passes": 0}
    here = ur.UpliftRec(**settings).fit(ur.Log(log, larger.items))
    there = SparkUpliftRec(partitions=2, **settings).fit(path, larger.items)
    assert there.trial.summary == here.trial.summary
    assert_frame_equal(there.trial.table, here.trial.table)
    assert there.to_local([]).plan_trial().days == here.plan_trial().days
    there.save(tmp_path / "tried")
    later = SparkUpliftRec().fit(world().log, world().items, keep_trial=tmp_path / "tried")
    assert later.trial.kept and later.trial.arms == there.trial.arms


def test_freshness_predictions_and_effects_are_those_of_one_machine(spark):
    stale = {"policy": "ranker", "log_score": True, "stale_ranker": True, "item_drift": 0.8}
    world = ur.simulate("news", users=600, items=400, seed=11, **stale)
    given = {"sample_rows": len(world.log) // 3, "taste_passes": 0}
    local = ur.UpliftRec(**given).fit(ur.Log(world.log, world.items))
    model = SparkUpliftRec(partitions=2, **given).fit(world.log, world.items)
    collected = model.to_local()
    assert model.notes == local.notes
    assert any("misses some of the items' age and drift" in note for note in model.notes)

    today = world.later(2)
    pairs = today.candidates(20, range(40)).with_columns(
        pl.when(pl.col("user_id") > 1).then("user_id"), **{"a.b": pl.lit("text")}
    )
    news = {"items": today.items, "recent": world.serve(world.candidates(10)), "at": today.time}
    theirs = pl.from_arrow(model.predict(pairs, **news).toArrow()).sort(pairs.columns)
    assert_frame_equal(theirs, collected.predict(pairs, **news).sort(pairs.columns))
    assert_frame_equal(theirs, local.predict(pairs, **news).sort(pairs.columns), rel_tol=0.01)
    same_lists(model.recommend(range(40), **news), collected.recommend(range(40), **news))

    for users, of in ((None, "age"), (None, "share"), ([3, 10**6], "share")):
        theirs = pl.from_arrow(model.effects(users, of=of).toArrow())
        assert_frame_equal(theirs, collected.effects(users, of=of), check_dtypes=False)
    assert_frame_equal(collected.effects(of="age"), local.effects(of="age"), rel_tol=1e-3)


def with_jitter(world):
    first = ur.UpliftRec().fit(ur.Log(world.log, world.items))
    return world.log_through(lambda x: first.rerank(x, jitter=1.0, strength=0, exclude="none"))


@pytest.mark.parametrize(
    ("settings", "finding"),
    [
        ({"reward": "lognormal"}, "fatigue"),
        (
            {"preset": "blind", "dose": "fatigue", "anonymous": 0.1, "log_position": False},
            "missed interests",
        ),
        ({"users": 4000, "slates": 4}, "fatigue"),
        ({}, "confirmed"),
    ],
    ids=["rewards", "score and visitors", "thinned", "jitter"],
)
def test_a_spark_fit_has_the_click_model_of_a_local_one(spark, settings, finding):
    world = ur.simulate(**{"users": 600, "items": 150, "categories": 4, "churn": 0} | settings)
    log = with_jitter(world) if finding == "confirmed" else world.log
    words = {"reward": "reward"} if "reward" in settings else {}
    given = {"sample_rows": len(log) // (12 if "users" in settings else 3), "taste_passes": 0}
    local = ur.UpliftRec(**given).fit(ur.Log(log, world.items, **words))
    model = SparkUpliftRec(partitions=2, **given).fit(log, world.items, **words).to_local()

    here, there = (x.state.method.shared.clicks for x in (local, model))
    assert finding in here.findings and there.findings == here.findings
    for name, estimate in here.estimates.items():
        assert there.estimates[name] == pytest.approx(estimate, rel=1e-3, abs=1e-5)
    assert np.allclose(there.curves.acted_on, here.curves.acted_on, atol=1e-4)
    offered = world.candidates(40, range(200))
    lists = local.rerank(offered)
    assert len(lists.join(model.rerank(offered), ["user_id", "item_id"])) > 0.99 * len(lists)
    ours, theirs = (astuple(x.verdict(offered).gain) for x in (local, model))
    assert theirs == pytest.approx(ours, abs=2e-3)


@pytest.mark.parametrize("slate", [None, ""])
def test_anonymous_visitors_are_those_of_a_local_fit(spark, slate, caplog):
    """Slate ids start again for each user, so it takes the times to tell visitors apart."""
    number = pl.col("slate_id").rank("dense").over("user_id").cast(int)
    log = world().log.with_columns(
        pl.when(pl.col("user_id") < 200).then("user_id"), slate_id=number
    )
    settings = {"sample_rows": len(log) // 3}
    local = ur.UpliftRec(**settings).fit(ur.Log(log, world().items, slate=slate))
    model = SparkUpliftRec(partitions=2, **settings).fit(log, world().items, slate=slate)
    here, there = (message for message in caplog.messages if "anonymous visitors" in message)
    assert here == there
    assert model.users.count() == 200
    lists = model.to_local().recommend()
    assert len(lists.join(local.recommend(), ["user_id", "item_id"])) > 0.98 * len(lists)


def test_anonymous_visitors_get_their_local_lists(spark):
    user = pl.col("user_id")
    table = candidates().with_columns(
        pl.when(user < 4).then(user.cast(str)).when(user < 8).then(pl.lit(" ")).alias("user_id"),
        slate_id=user * 2,
    )
    recent = world().log.filter(user < 6).with_columns(pl.when(user < 3).then(user))
    options = {"jitter": 0.5, "recent": recent}
    model = SparkUpliftRec.from_local(fitted())
    lists = pl.from_arrow(model.rerank(table, **options).toArrow())
    assert lists["slate_id"].n_unique() == 12
    assert_frame_equal(
        lists, fitted().rerank(table, **options), check_row_order=False, check_dtypes=False
    )
    same_lists(model.rerank(table.drop("slate_id")), fitted().rerank(table.drop("slate_id")))
    same_lists(
        model.recommend([None, 2], recent=recent), fitted().recommend([None, 2], recent=recent)
    )


def test_some_users_make_a_model_file(on_spark, tmp_path):
    load(on_spark).to_local(["8", 3, 999_999]).save(tmp_path / "some")
    some = ur.load(tmp_path / "some")
    assert some.users.to_list() == [3, 8]
    same_lists(some.recommend(), load(on_spark).to_local().recommend([3, 8]))
    with pytest.raises(ur.InputError, match="exists"):
        load(on_spark).save(on_spark)


def test_a_table_from_another_model_is_refused(on_spark, tmp_path):
    SparkUpliftRec.from_local(fitted()).save(tmp_path / "mixed")
    shutil.copy(on_spark / "shared", tmp_path / "mixed")
    with pytest.raises(ur.InputError, match="does not belong to this model"):
        load(tmp_path / "mixed").to_local()
    (tmp_path / "mixed" / "shared").unlink()
    with pytest.raises(ur.InputError, match="did not finish"):
        load(tmp_path / "mixed")


def test_every_option_whatever_the_batch(spark):
    """Batches of one user. One is new and has only new items. Ids are text here."""
    new = pl.DataFrame({"user_id": "new", "item_id": ["007", "x"], "score": [1.0, 2.0]})
    table = pl.concat([candidates().cast({"user_id": str, "item_id": str}), new])
    table = table.with_columns(category=pl.lit("c1|fresh"), pinned=pl.col("item_id") == "9")
    recent = world().log.filter(pl.col("user_id") > 290).with_columns(pl.col("user_id") - 291.0)
    options = {"n": 6, "recent": recent, "jitter": 0.5, "max_slots": 3, "exclude": "seen"}
    model = SparkUpliftRec.from_local(fitted())
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "1")
    try:
        same_lists(model.rerank(table, **options), fitted().rerank(table, **options))
        users = spark.createDataFrame([(2,), (2,), (7777,), (11,)], "user_id int")
        same_lists(model.recommend(users, **options), fitted().recommend([2, 11, 7777], **options))
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    same_lists(model.rerank(table, policy="mmr"), fitted().rerank(table, policy="mmr"))


def test_the_papers_methods_are_served_whole(spark, tmp_path):
    SparkUpliftRec.from_local(fitted("mtef")).save(tmp_path / "model")
    same_lists(load(tmp_path / "model").recommend(), fitted("mtef").recommend())


def test_a_small_log_gives_the_local_model(spark):
    log = spark.createDataFrame(for_spark(world().log))
    model = SparkUpliftRec().fit(log, spark.createDataFrame(for_spark(world().items)))
    same_lists(model.to_local().recommend(), fitted().recommend())


def test_blocks_add_in_order_and_leave_nothing_behind(spark):
    context = spark.sparkContext
    before = len(context._jsc.getPersistentRDDs())
    with Workspace(context) as workspace:
        blocks = SparkBlocks(context.parallelize([([k], None) for k in range(5)], 6), workspace)
        assert blocks.update(lambda block: block.append(-1)) is None
        assert blocks.sum(lambda block: block) == [0, -1, 1, -1, 2, -1, 3, -1, 4, -1]
        assert len(context._jsc.getPersistentRDDs()) == before + 1
        assert blocks.pairs.isLocallyCheckpointed() and blocks.pairs.isCheckpointed()
    assert len(context._jsc.getPersistentRDDs()) <= before


def test_with_a_checkpoint_folder_lost_blocks_are_made_again(spark, tmp_path):
    context = spark.sparkContext
    context.setCheckpointDir(str(tmp_path))
    try:
        with Workspace(context) as workspace:
            blocks = SparkBlocks(context.parallelize([([], None)], 1), workspace)
            for k in range(2):
                blocks.update(lambda block, k=k: block.append(k))
            blocks.pairs.unpersist(blocking=True)
            assert blocks.sum(lambda block: block) == [0, 1]
    finally:
        context.setCheckpointDir(None)


def test_refusals_come_from_the_call(spark):
    log, model = world().log, SparkUpliftRec.from_local(fitted())
    fit = SparkUpliftRec(sample_rows=1000).fit
    gap = pl.when(pl.col("user_id") != 4).then("click")
    for call, message in [
        (lambda: SparkUpliftRec("mtef"), "only dose"),
        (lambda: SparkUpliftRec(backend="als"), "only dose"),
        (lambda: SparkUpliftRec().recommend(), "not fitted"),
        (lambda: fit(log, rating="click", threshold=1), "rating log"),
        (lambda: fit("log.csv"), "must be Parquet"),
        (lambda: fit(log, usr="who"), "no option 'usr'"),
        (lambda: fit(log, user="who"), "no column 'who'.*`user=`"),
        (lambda: fit(log.with_columns(gap)), f"no value in {len(log.filter(user_id=4))} of"),
        (lambda: fit(log.with_columns(pl.col("click") * 5)), "other than 0 or 1.*`threshold=`"),
        (lambda: model.recommend(strength=-1), "strength"),
        (lambda: model.recommend(pinned=[10**6]), "not in the catalogue"),
        (lambda: model.rerank(candidates().drop("score")), "no column 'score'"),
        (lambda: model.rerank(candidates().with_columns(item_id=-5)), "no item id matches"),
    ]:
        with pytest.raises(ur.InputError, match=message):
            call()


def test_an_items_path_is_found_where_the_logs_would_be_and_from_any_thread(spark, tmp_path):
    fitted().save(tmp_path / "model")
    with ThreadPoolExecutor(1) as pool:
        model = pool.submit(load, tmp_path / "model").result()
    today = world().items.with_columns(pl.col("item_id") + 1000)
    today.write_parquet(tmp_path / "items.parquet")
    # Hadoop's mounts stand in for a cluster's file system, which the driver's disk does not show.
    mounted = {
        "fs.viewfs.mounttable.default.link./shop": tmp_path.as_uri(),
        "fs.defaultFS": "viewfs:///",
    }
    try:
        for name, value in mounted.items():
            spark.conf.set(name, value)
        lists = model.recommend([0, 1], items="/shop/items.parquet")
    finally:
        for name in mounted:
            spark.conf.unset(name)
    same_lists(lists, fitted().recommend([0, 1], items=today))


def test_new_and_ruled_out_candidates_and_dates_that_another_partition_decides(spark):
    model = SparkUpliftRec.from_local(fitted())
    score = pl.when(pl.col("item_id") % 3 > 0).then("score").otherwise(-np.inf)
    rows = candidates().join(world().items.select("item_id", "category"), "item_id")
    rows = rows.with_columns(pl.col("item_id") + 1000, score=score)
    times = ["03/04/2031 10:00"] * 11 + ["25/04/2031 10:00"]
    recent = pl.DataFrame({"user_id": range(12), "item_id": 5, "click": 1, "timestamp": times})
    same_lists(model.rerank(rows, recent=recent), fitted().rerank(rows, recent=recent))
    for last, error in {"03/04/2031 10:00": "ambiguous", "04/25/2031 10:00": None}.items():
        given = {"timestamp": [*times[:2], "7/7/2031 1:05 PM", last]}
        table = Remote(given, "the log", spark)
        if error:
            with pytest.raises(ur.InputError, match=error):
                settle_dates(table, Columns())
        else:
            settle_dates(table, Columns())
            settled = [row[0] for row in table.rows.collect()]
            assert settled[1:] == ["4-Mar-2031 10:00", "7-Jul-2031 1:05 PM", "25-Apr-2031 10:00"]


def test_the_connect_client_alone_is_explained():
    script = "import sys; sys.modules['pyspark.core'] = None; import upliftrec.spark"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "MissingExtraError: This needs the whole of PySpark" in result.stderr


def test_awkward_ids_and_short_lists(spark):
    log = spark.createDataFrame(for_spark(awkward.LOG))
    model = SparkUpliftRec().fit(log, awkward.CATALOGUE)
    awkward.check(pl.from_arrow(model.recommend().toArrow()), awkward.UNCLICKED)
    reranked = pl.from_arrow(model.rerank(awkward.CANDIDATES).toArrow())
    awkward.check(reranked, dict.fromkeys(["7", "07"], awkward.ITEMS))
    with pytest.raises(Exception, match="NaN or infinite"):
        model.rerank(awkward.CANDIDATES.with_columns(score=float("nan"))).collect()
    with pytest.raises(ur.InputError, match="needs both outcomes"):
        SparkUpliftRec().fit(log.filter("click = 1"))


def test_repeats_and_boredom_are_the_same_on_spark_and_over_http(spark, tmp_path):
    for module in ("fastapi", "uvicorn", "prometheus_client", "httpx"):
        pytest.importorskip(module)
    from servers import server

    both = ur.simulate("repeats", users=700, boredom=4, uneven=0, boredom_hours=32, churn=0)
    local = ur.UpliftRec().fit(ur.Log(both.log, both.items))
    remote = SparkUpliftRec(partitions=2).fit(both.log, both.items)
    here, there = (x.state.method.shared.clicks.memory for x in (local, remote.to_local([])))
    assert here.repeats and here.bores and here.weights.keys() == there.weights.keys()
    for name, weights in here.weights.items():
        assert there.weights[name] == pytest.approx(weights, abs=1e-3)

    served, later = both.visit(local.rerank(both.candidates(30)))
    some = pl.col("user_id") < 20
    offer = later.candidates(30).filter(some)
    # The fit saw the first rows, and never saw item 9000.
    new = served.filter(some).with_columns(pl.col("item_id").replace(offer["item_id"][0], 9000))
    recent = pl.concat([both.log.filter(some), new], how="diagonal_relaxed")
    remote.save(tmp_path / "folder")
    collected = load(tmp_path / "folder").to_local()
    expected = collected.rerank(offer, recent=new)
    assert not expected.equals(collected.rerank(offer))
    same_lists(load(tmp_path / "folder").rerank(offer, recent=recent), expected)

    collected.save(tmp_path / "model")
    with server(tmp_path / "model") as client:
        for (user,), rows in offer.group_by("user_id"):
            body = {"item_ids": rows["item_id"].to_list(), "scores": rows["score"].to_list()}
            body["recent"] = recent.filter(user_id=user).to_dict(as_series=False)
            answer = client.post("/rerank", json=body | {"user_id": user}).json()
            assert answer["item_ids"] == expected.filter(user_id=user)["item_id"].to_list()


def test_requests_and_rules_give_the_local_lists(spark, caplog):
    def same(theirs, ours, *keys):
        theirs = pl.from_arrow(theirs.toArrow())
        assert_frame_equal(theirs.sort(keys), ours.sort(keys), check_dtypes=False)

    local, (table, earlier) = pages.model(), pages.first_pages()
    table = table.with_columns(
        rank=pl.int_range(pl.len()), tags=pl.concat_list("seller", "surface")
    )
    earlier = earlier.filter(pl.col("user_id").ne_missing(17))
    model, options = (
        SparkUpliftRec.from_local(local),
        pages.RULES | {"max_per": {"*": 2, "seller": 2}},
    )
    expected = local.rerank(table, above=earlier, **options)
    told = caplog.messages[-1].partition("Not met: ")[2]
    lists = model.rerank(table, above=spark.createDataFrame(for_spark(earlier)), **options)
    same(lists, expected, "user_id", "slate_id", "rank")
    assert caplog.messages[-1].partition("Not met so far: ")[2] == told != ""

    options = pages.RULES | {"context": {"surface": "home"}, "above": earlier.drop("slate_id")}
    users = [0, 17, 5000]
    same(model.recommend(users, **options), local.recommend(users, **options), "user_id", "rank")
    same(model.predict(table), local.predict(table), "rank")


@pytest.mark.parametrize(("layout", "users"), [("clicks by time", 20), ("own rows by time", 140)])
def test_every_layout_gives_the_lists_of_its_rows(spark, layout, users):
    """The last slates come later, in the same layout. The larger log is fitted in blocks."""

    def spread(frame):
        return None if frame is None else spark.createDataFrame(for_spark(frame)).repartition(2)

    items, is_late = {"item_id": range(30), "category": [*"abc"] * 10}, pl.col("slate_id") % 4 == 3
    early, late = small_log(users).filter(~is_late), small_log(users).filter(is_late)
    settings = {"sample_rows": 1000, "taste_passes": 0}
    local = ur.UpliftRec(**settings).fit(ur.Log(early, items))
    log, clicks = map(spread, LAYOUTS[layout](early))
    model = SparkUpliftRec(partitions=1, **settings).fit(log, items, clicks=clicks)
    recent, clicks = map(spread, LAYOUTS[layout](late))
    lists = model.recommend(recent=ur.table(recent, clicks=clicks))
    same_lists(lists, local.recommend(recent=late))


def test_files_zones_and_names_are_read_as_on_one_machine(spark, tmp_path, caplog):
    log, as_times = small_log(3), pl.from_epoch("timestamp").dt.replace_time_zone("UTC")
    events = LAYOUTS["events of lists"](log)[0].rename({"item_id": "sku"}).with_columns(as_times)
    events = pl.concat([events, events.tail(1).with_columns(sku=99)], how="vertical_relaxed")
    for user, part in enumerate(events.partition_by("user_id")):
        (folder := tmp_path / "log" / f"user_id={user:02}").mkdir(parents=True)
        kind = pl.Int32 if user % 2 else pl.Int64
        part.drop("user_id").cast({"sku": kind}).write_parquet(folder / "a.parquet")
    source = ur.table(tmp_path / "log", "item_id=sku")
    local = ur.UpliftRec(taste_passes=0).fit(source)
    caplog.clear()
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "GMT+05:30")
    try:
        model = SparkUpliftRec(taste_passes=0).fit(source)
        same_lists(model.recommend(), local.recommend())
        pairs = log.with_columns(as_times, pl.format("0{}", "user_id"))
        assert model.predict(pairs, recent=pairs).toArrow()["timestamp"].null_count == 0
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
    assert f"1 of {log['click'].sum() + 1} clicks match no impression" in caplog.text
    LAYOUTS["left join"](small_log())[0].write_ndjson(tmp_path / "a.jsonl")
    model = SparkUpliftRec(taste_passes=0).fit([tmp_path / "*.jsonl"])
    same_lists(model.recommend(), ur.UpliftRec(taste_passes=0).fit(small_log()).recommend())
