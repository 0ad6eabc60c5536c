import subprocess
import sys
import tomllib
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import upliftrec as ur
from upliftrec.backends.als import ALS
from upliftrec.backends.factors import Factors
from upliftrec.paper import fit as paper_fit
from upliftrec.stats.metrics import ndcg
from upliftrec.tuning.search import Range
from upliftrec.tuning.validation import HeldOutClicks, HeldOutShown, split_by_time

pytest.importorskip("optuna")

WORLD = ur.simulate(users=200, items=150, slates=8, churn=0)
LOG = ur.Log(WORLD.log, WORLD.items)
ALS_FIXED = {"factors": 4, "regularization": 30, "confidence": 5}
MTEF_FIXED = {
    "groups": 3,
    "bins": 5,
    "neighbors": 50,
    "propensity_neighbors": 20,
    "debias": 1,
    "null_effect": 0,
}


def tune(log=LOG, method="mtef", **options):
    return ur.tune(log, method, **{"trials": 4, "backend_trials": 3} | options)


@pytest.fixture
def calls(monkeypatch):
    """How often the costly stages really run."""
    counts = Counter()

    def count(home, name):
        real = getattr(home, name)

        def counted(*args, **options):
            counts[name] += 1
            return real(*args, **options)

        monkeypatch.setattr(home, name, counted)

    count(ALS, "fit")
    count(paper_fit, "propensity")
    return counts


def test_the_split_is_at_one_moment_and_keeps_slates_whole():
    # Each slate's rows now straddle a month, so a split by the rows' own times would cut most.
    log = ur.Log(
        WORLD.log.with_columns(pl.col("timestamp") + 300_000 * pl.col("position").cast(int))
    )
    earlier, later = split_by_time(log.training(), 0.25)
    first = WORLD.log.sort("timestamp").head(len(earlier.log))
    assert len(earlier.log) == pytest.approx(0.75 * len(log), abs=20)
    assert (np.diff(earlier.log.indptr) == np.bincount(first["user_id"], minlength=200)).all()
    assert len(earlier.log) + len(later) == len(log)


def test_users_set_aside_play_no_part_in_the_choice():
    train, test = (WORLD.log.filter(pl.col("slate_id") // 200 % 2 == k) for k in (0, 1))
    log = ur.Log(train, WORLD.items)
    judge = HeldOutClicks.of(log.training(), log.clicks(test), 10)
    aside = pl.col("user_id").is_in(log.users.decode(judge.users[judge.set_aside]).to_list())
    flipped = test.with_columns(
        pl.when(aside).then(1 - pl.col("click")).otherwise("click").alias("click")
    )
    one, other = tune(log, validation=test), tune(log, validation=flipped)
    assert one.trials.equals(other.trials)
    assert one.before != other.before


def test_a_trials_score_is_that_of_the_model_that_its_settings_fit():
    train, test = (WORLD.log.filter(pl.col("slate_id") // 200 % 4 == k) for k in (0, 1))
    log = ur.Log(train, WORLD.items)
    tuned = tune(log, "adrf", validation=test, metric="ndcg")
    model = ur.UpliftRec(**tuned.settings).fit(log)
    judge = HeldOutClicks.of(log.training(), log.clicks(test), 10)
    lists = model.recommend(log.users.decode(judge.users))["item_id"].to_numpy().reshape(-1, 10)
    scores = ndcg(lists, judge.truth)
    best = tuned.trials.filter(stage="method")["ndcg"].max()
    assert scores[~judge.set_aside].mean() == pytest.approx(best)
    assert scores[judge.set_aside].mean() == pytest.approx(tuned.before + tuned.gain.mean)


def test_dose_forgets_only_where_interests_drift():
    # Judged by recall, which favours the logging policy, a short half-life wins in both worlds.
    for drift, half_life in [(0, None), (1.5, 4)]:
        world = ur.simulate(users=600, items=200, uneven=0, churn=0, drift=drift)
        tuned = ur.tune(ur.Log(world.log, world.items), half_life=[4])
        assert (tuned.metric, tuned.settings.get("half_life")) == ("r2", half_life)


def test_ndcg_shown_ranks_only_what_was_shown_and_not_clicked_before():
    users = np.arange(30)
    train = {"user_id": users.repeat(4), "item_id": [0, 1, 2, 3] * 30, "click": [1, 0, 0, 0] * 30}
    test = {"user_id": users.repeat(3), "item_id": [0, 2, 3] * 30, "click": [0, 0, 1] * 30}
    log = ur.Log(train)
    judge = HeldOutShown.of(log.training(), log.align(test), 10)
    scorer = Factors(np.ones((30, 1), np.float32), np.float32([[4], [3], [2], [1]]))
    assert judge.for_choosing(scorer) == {"ndcg_shown": pytest.approx(1 / np.log2(3))}


def test_it_finds_the_setting_that_is_plainly_better():
    # A weight of 1000 leaves the backend's scores almost no say.
    world = ur.simulate(users=1000, items=300, churn=0)
    fixed = MTEF_FIXED | {"candidates": 300, "backend_settings": ALS_FIXED}
    tuned = tune(ur.Log(world.log, world.items), weight=[1000, 0.01], metric="recall", **fixed)
    recall = dict(tuned.trials.filter(stage="method").select("weight", "recall").rows())
    assert recall[0.01] > recall[1000]
    assert tuned.settings.get("weight") != 1000
    assert tuned.settings.items() >= MTEF_FIXED.items()


def test_stages_that_a_trial_leaves_alone_run_once(calls):
    tuned = tune(trials=20, backend_settings=ALS_FIXED, **MTEF_FIXED)
    assert tuned.trials["weight"].drop_nulls().to_list() == pytest.approx(np.arange(1, 10) / 20)
    assert calls == {"fit": 1, "propensity": 1}


def test_dose_tries_half_lives_on_one_fit_of_its_backend(calls):
    tuned = tune(method="dose", backend="als", backend_settings=ALS_FIXED, trials=9)
    assert tuned.trials["half_life"].drop_nulls().to_list() == [1.6, 3.2, 6.4, 13, 26]
    assert calls == {"fit": 1}


def test_a_resumed_search_equals_one_that_never_stopped(tmp_path, calls):
    options = {"backend_settings": {"regularization": Range(1, 100)}, "backend_trials": 5}
    whole = tune(trials=12, **options)
    tune(trials=6, journal=tmp_path, **options)
    calls.clear()
    resumed = tune(trials=12, journal=tmp_path, **options)
    assert resumed.trials.equals(whole.trials)
    assert replace(resumed, trials=None) == replace(whole, trials=None)
    assert calls["fit"] <= 2  # The starting backend and the chosen one.


def test_a_journal_is_never_used_for_other_data(tmp_path):
    tune(journal=tmp_path)
    other = ur.Log(WORLD.log.with_columns(pl.col("click").reverse()), WORLD.items)
    assert tune(other, journal=tmp_path).trials.equals(tune(other).trials)
    assert tune(journal=tmp_path, n=5).trials.equals(tune(n=5).trials)


def test_a_trial_that_cannot_fit_is_skipped(caplog):
    tuned = tune(min_clicks=[10_000], weight=0.1, backend_settings=ALS_FIXED, **MTEF_FIXED)
    assert "min_clicks" not in tuned.settings
    assert "Skipped the trial" in caplog.text


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (WORLD.log.drop("timestamp"), {}, "`validation=`"),
        (WORLD.log.with_columns(timestamp=1_700_000_000), {}, "same time"),
        (LOG, {"validation": WORLD.log}, "Only 0 users"),
        (LOG, {"metric": "auc"}, "'recall', 'ndcg', 'ndcg_shown' or 'r2'"),
        (LOG, {"metric": "r2"}, "needs the dose method"),
        (LOG, {"holdout": 1}, "holdout"),
        (LOG, {"groups": [2, 0]}, "groups = 0"),
        (LOG, {"groups": []}, "nothing to try"),
        (LOG, {"grups": 2}, "no setting 'grups'"),
        (LOG, {"backend": ALS()}, "by name"),
        (LOG, {"method": "dose", "backend_settings": {"factors": 2}}, "no backend"),
    ],
)
def test_bad_input(log, options, message):
    with pytest.raises(ur.InputError, match=message):
        tune(log, **options)


def test_the_command_writes_a_config_that_fit_reads(tmp_path):
    WORLD.log.rename({"user_id": "who"}).write_csv(tmp_path / "log.csv")
    WORLD.items.write_csv(tmp_path / "items.csv")
    for words in (
        "tune --method mtef --trials 3 --backend-trials 2 --set bins=4 --set groups=[2,3] "
        "--out best.toml --trials-out trials.csv",
        "fit --config best.toml --out model",
    ):
        command = [sys.executable, "-m", "upliftrec", *words.split()]
        command += ["log.csv", "--items", "items.csv", "--user", "who"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    config, model = tomllib.loads((tmp_path / "best.toml").read_text()), ur.load(tmp_path / "model")
    assert (config.pop("method"), config.pop("seed"), config.pop("backend")["name"]) == (
        "mtef",
        0,
        "als",
    )
    assert config["bins"] == 4
    assert model.settings.model_dump().items() >= config.items()
    trials = pl.read_csv(tmp_path / "trials.csv")
    assert trials["stage"].to_list() == ["backend"] * 2 + ["method"] * 3
    assert set(trials["groups"].drop_nulls()) <= {2, 3}
