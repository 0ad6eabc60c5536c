import json
import shutil
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
import releases
from scipy import stats

import upliftrec as ur
from upliftrec.backends.popularity import ItemScores
from upliftrec.cli import main
from upliftrec.reproduction.dataset import load_dataset
from upliftrec.reproduction.rows import ROWS
from upliftrec.reproduction.runner import diversity

pytest.importorskip("optuna")


class Lowest:
    """Someone's own backend, which ranks by item code."""

    space: ClassVar = {"sign": [-1, 1]}
    fits = 0

    def __init__(self, sign=1):
        self.sign = sign

    def fit(self, data):
        Lowest.fits += 1
        return ItemScores(self.sign * np.arange(data.catalog.n_items, dtype=np.float32))


class Reversed:
    """Someone's own policy, which turns the top of the list upside down."""

    def select(self, candidates, knowledge, n):
        return candidates.indptr[:-1, None] + np.arange(n)[::-1]


@pytest.fixture(scope="module")
def coat(tmp_path_factory):
    return releases.write(tmp_path_factory.mktemp("coat"), releases.coat())


@pytest.fixture(scope="module")
def quick(coat, tmp_path_factory):
    """The folder of the real command's quick run of everything."""
    pytest.importorskip("torch")
    out = tmp_path_factory.mktemp("quick")
    with pytest.raises(SystemExit, match="0"):
        main(["reproduce", "coat", "--quick", "--jobs=1", f"--data={coat}", f"--out={out}"])
    return out


def run(data, out, methods, dataset="coat", **options):
    options = {"backend": "als", "jobs": 1, "trials": 3} | options
    return ur.reproduce(dataset, out, data=data, methods=methods, **options)


def test_quick_makes_every_table_and_figure(quick):
    page = (quick / "results.md").read_text(encoding="utf-8")
    for number in range(1, 6):
        assert f"## Table {number}" in page
        assert len(pl.read_csv(quick / f"table{number}.csv"))
    for number in range(4, 10):
        assert f"](figure{number}.png)" in page
        assert (quick / f"figure{number}.png").read_bytes().startswith(b"\x89PNG")
    summary = pl.read_csv(quick / "summary.csv")
    assert set(ROWS) <= set(summary["method"])
    assert set(summary["n"]) == {10, 20}
    assert summary.filter(method="mtef", n=10, metric="recall")["published"].item() == 0.1027
    assert "(0.1027)" in page
    assert "The figures mean nothing" in page


def test_exported_lists_and_splits_give_the_reported_figures(quick):
    splits, lists = (pl.read_parquet(quick / f"{name}.parquet") for name in ("splits", "lists"))
    summary = pl.read_csv(quick / "summary.csv")
    for method, n in ("fm", 10), ("mtef", 20), ("dose", 10):
        table = ur.evaluate(lists.filter(method=method, n=n), splits.filter(part="test"), n=n)
        ours = summary.filter(method=method, n=n, metric="recall").row(0, named=True)
        assert ours["mean"] == pytest.approx(table["value"][0])
        assert ours["high"] == pytest.approx(table["high"][0])
    known = [
        pl.read_parquet(quick / "train.parquet").filter(click=1),
        splits.filter(part="validation"),
    ]
    assert all(lists.join(clicks, ["user_id", "item_id"]).is_empty() for clicks in known)


def test_significance_is_the_paired_t_test_against_the_best_baseline(quick):
    users = pl.read_parquet(quick / "per_user.parquet").filter(n=10)
    test = pl.read_csv(quick / "significance.csv").filter(method="mtef", n=10, metric="ndcg")
    ours, theirs = (users.filter(method=x)["ndcg"] for x in ("mtef", test["against"].item()))
    assert test["p_value"].item() == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)
    assert theirs.mean() >= max(users.filter(method=x)["ndcg"].mean() for x in ("mf", "hcb"))


def test_the_sweeps_pass_through_the_main_row(quick):
    summary = pl.read_csv(quick / "summary.csv")
    same = ["mtef", "mtef-fm", "mtef-debias-0.5", "mtef-bins-6", "mtef-history_share-0.5"]
    means = [summary.filter(method=name)["mean"].to_list() for name in [*same, "mtef-bins-2"]]
    assert all(mean == means[0] for mean in means[:-1])
    assert means[-1] != means[0]


def test_own_methods_are_tuned_and_resumed(coat, tmp_path):
    Lowest.fits = 0
    first = run(coat, tmp_path, [Lowest, Reversed()])
    # The authors' split gives validation the low item ids.
    runs = pl.read_csv(tmp_path / "runs.csv")
    assert json.loads(runs.filter(method="Lowest")["settings"].item()) == {"sign": -1}
    lists = pl.read_parquet(tmp_path / "lists.parquet").filter(
        n=10, user_id=pl.col("user_id").min()
    )
    mine, base = (lists.filter(method=name)["item_id"].to_list() for name in ("Reversed", "als"))
    assert mine == base[::-1]

    assert Lowest.fits == 3
    assert run(coat, tmp_path, [Lowest, Reversed()]).equals(first)
    assert Lowest.fits == 3
    next((tmp_path / "cache").glob("Lowest*.npz")).unlink()  # As if killed after its last trial.
    assert run(coat, tmp_path, [Lowest, Reversed()]).equals(first)
    assert Lowest.fits == 4


def test_saved_work_is_not_used_for_other_settings_or_data(coat, tmp_path):
    def recall(data, backend):
        return run(data, tmp_path / "out", [backend])["mean"][0]

    other = shutil.copytree(coat, tmp_path / "other")
    shutil.copy(other / "coat" / "train.ascii", other / "coat" / "test.ascii")
    assert recall(coat, Lowest(1)) > recall(coat, Lowest(-1))
    assert recall(other, Lowest(1)) == 0


def test_test_labels_choose_nothing(coat, tmp_path):
    other = shutil.copytree(coat, tmp_path / "other")
    ratings = np.loadtxt(other / "coat" / "test.ascii", dtype=int)
    for row in ratings:  # Move each user's last click, which is in the test, to the last item.
        if len(liked := np.flatnonzero(row >= 4)) >= 3:
            row[liked[-1]], row[-1] = 0, 5
    np.savetxt(other / "coat" / "test.ascii", ratings, "%d")
    methods = ["mmr", "mtef-tuned", "ease"]
    summaries = [run(data, tmp_path / name, methods) for name, data in (("a", coat), ("b", other))]
    lists = [pl.read_parquet(tmp_path / name / "lists.parquet") for name in "ab"]
    assert lists[0].equals(lists[1])
    assert not summaries[0].equals(summaries[1])


def test_the_fair_protocol_averages_each_user_over_random_splits(coat, tmp_path):
    options = {"protocol": "fair", "seeds": 2}
    summary = run(coat, tmp_path / "one", ["popularity", "dpp"], **options)
    assert summary.equals(run(coat, tmp_path / "two", ["popularity", "dpp"], jobs=2, **options))
    tests = pl.read_parquet(tmp_path / "one" / "splits.parquet").filter(part="test")
    assert not tests.filter(seed=0)["item_id"].equals(tests.filter(seed=1)["item_id"])
    users = pl.read_parquet(tmp_path / "one" / "per_user.parquet").filter(n=10)
    ours, base = (
        users.filter(method=x)["recall"].to_numpy().reshape(2, -1).mean(0) for x in ("dpp", "als")
    )
    row = summary.filter(method="dpp", n=10, metric="recall").row(0, named=True)
    interval = stats.ttest_rel(ours, base).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(interval)


def test_diversity_policies_give_up_at_most_a_tenth_of_validation_recall(coat, tmp_path):
    run(coat, tmp_path, ["mmr"])
    runs = pl.read_csv(tmp_path / "runs.csv")
    floor = 0.9 * runs.filter(method="als")["validation_recall"].item()
    trials = pl.read_ndjson(next((tmp_path / "cache").glob("mmr*.jsonl"))).unnest("metrics")
    chosen = trials.filter(pl.col("recall") >= floor).sort("diversity")[-1]
    assert runs.filter(method="mmr")["validation_recall"].item() == chosen["recall"].item()


def test_the_papers_ips_is_schnabels_and_takes_the_owners_propensities(quick, coat, tmp_path):
    summary = pl.read_csv(quick / "summary.csv").filter(n=10, metric="recall")
    paper = dict(summary.select("method", "published").rows())
    assert (paper["ips-explicit"], paper["ips"]) == (0.0686, None)
    page = (quick / "results.md").read_text(encoding="utf-8")
    assert "| IPS (Schnabel 2016) |" in page and "| IPS (Saito 2020) |" in page

    given = shutil.copytree(coat, tmp_path / "given")
    chance = np.random.default_rng(0).uniform(0.01, 0.5, (40, 60))
    np.savetxt(given / "coat" / "propensities.ascii", chance)
    dataset = load_dataset("coat", given)
    pairs = dataset.training.log.user, dataset.training.log.item
    np.testing.assert_array_equal(dataset.propensities[pairs], chance[pairs])
    run(given, tmp_path / "out", ["ips-explicit"], quick=True)
    lists = [pl.read_parquet(x / "lists.parquet") for x in (quick, tmp_path / "out")]
    assert not lists[0].filter(method="ips-explicit")["item_id"].equals(lists[1]["item_id"])


def test_diversity_is_the_mean_cosine_distance():
    vectors = np.array([[1, 0], [0, 2], [3, 0]], np.float32)
    assert diversity(np.array([[0, 1, 2, -1]]), vectors) == pytest.approx(2 / 3)


def test_observed_candidates(tmp_path):
    files = releases.yahoo()
    name = "ydata-ymusic-rating-study-v1_0-test.txt"
    files[name] = "\n".join(x for x in files[name].splitlines() if int(x.split()[1]) <= 45)
    data = releases.write(tmp_path / "yahoo", files)
    methods = ["adrf", "calibration", "dose"]
    summary = run(data, tmp_path, methods, "yahoo", candidates="observed")
    assert pl.read_parquet(tmp_path / "lists.parquet")["item_id"].max() == 45
    assert "rue" not in summary["metric"]
    assert "needs item categories: calibration" in (tmp_path / "results.md").read_text("utf-8")


def test_the_simulator_scores_true_clicks(tmp_path):
    summary = run(None, tmp_path, ["random", "dose"], "simulated", quick=True)
    lists = pl.read_parquet(tmp_path / "lists.parquet").filter(method="dose", n=10)
    truth = ur.simulate(users=100, items=200).score(lists.select("user_id", "item_id", "rank"))
    random, dose = summary.filter(n=10, metric="clicks")["mean"]
    assert dose == pytest.approx(truth["clicks"].mean())
    assert dose > 1.2 * random


def test_published_kuairec_says_what_it_cannot_feed(data, tmp_path):
    folder = data / "kuairec" / "published"
    summary = run(
        folder, tmp_path, ["popularity", "dose", "interd-0.05", "ips-explicit"], "kuairec"
    )
    assert summary["mean"][0] == pytest.approx(0.0837, abs=1e-4)
    assert "only clicks: dose, interd-0.05, ips-explicit" in (tmp_path / "results.md").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "netflix"}, "no data set 'netflix'"),
        ({"dataset": "kuairand", "protocol": "authors"}, "Use the fair protocol"),
        ({"protocol": "mine"}, "no protocol 'mine'"),
        ({"methods": ["mff"]}, "no method 'mff'"),
        ({"methods": [object()]}, "neither a backend"),
        ({"methods": [Lowest(1), Lowest(-1)]}, "Two methods are called Lowest"),
        ({"methods": []}, "No method was chosen"),
        ({"backend": "mmr"}, "cannot be the backend"),
        ({"candidates": "some"}, "all or observed"),
        ({"seeds": 0}, "seeds is 0"),
        ({"data": "nowhere"}, "no folder nowhere"),
    ],
)
def test_bad_input_writes_nothing(coat, tmp_path, options, message):
    with pytest.raises(ur.InputError, match=message):
        run(**{"data": coat, "out": tmp_path / "out", "methods": ["random"]} | options)
    assert not (tmp_path / "out").exists()


def test_prepared_tables_give_the_same_results_as_the_release(coat, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["data", "coat", f"--data={coat}", f"--out={tmp_path / 'tables'}"])
    prepared = run(tmp_path / "tables", tmp_path / "a", ["ease"])
    assert prepared.equals(run(coat, tmp_path / "b", ["ease"]))
