"""The shared loop: learning, stopping, and what it refuses."""

# ruff: noqa: E402

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from small_logs import ragged, tribes

torch = pytest.importorskip("torch")

from upliftrec.backends.factors import Factors
from upliftrec.backends.registry import BACKENDS, make_backend
from upliftrec.backends.top import top_items
from upliftrec.backends.trained.debiased import ExplicitIPS
from upliftrec.backends.trained.models.loop import train
from upliftrec.backends.trained.models.mf import MFModel
from upliftrec.backends.trained.plain import MF
from upliftrec.backends.trained.validation import Judge, hold_out
from upliftrec.data.impressions import Impressions
from upliftrec.errors import InputError
from upliftrec.progress import report_progress

DATA = tribes()
USERS = np.arange(60)
TRAINED = [name for name, path in BACKENDS.items() if ".trained." in path]
CLICKS_ONLY = DATA.log.filter(DATA.log.outcome > 0)
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])
@pytest.mark.parametrize("name", TRAINED)
def test_the_defaults_find_each_tribes_category(name, device):
    data, users = tribes(120, 80, 48), np.arange(120)
    scorer = make_backend(name, {"device": device}).fit(data)
    best = top_items(scorer, users, 1, data.log.clicked(), data.catalog.available).item
    assert (best % 4 == users % 4).mean() > 0.8


@pytest.mark.parametrize(
    ("settings", "best", "checks"),
    [
        ({"patience": 2}, 2, 4),
        ({"patience": None}, 6, 7),
        ({"patience": 2, "check_every": 2}, 4, 4),
        ({"patience": 1, "first_check": 4}, 5, 3),
    ],
)
def test_it_stops_when_patience_runs_out_and_keeps_the_best_epoch(settings, best, checks):
    values, seen = [1, 3, 2, 3, 0, 5, 4], []

    def judge(factors):
        seen.append(factors)
        return values[len(seen) - 1]

    model = MFModel(MF(**settings), DATA)
    assert train(model, model.settings, 7, judge) == best
    assert len(seen) == checks
    np.testing.assert_array_equal(model.factors().user, MF(epochs=best, holdout=0).fit(DATA).user)


def test_without_validation_it_refits_on_every_click_for_the_best_number_of_epochs():
    totals = []
    with report_progress(lambda stage, done, total: done or totals.append(total)):
        scorer = MF().fit(DATA)
    assert totals[0] == MF().epochs > totals[1]
    np.testing.assert_array_equal(scorer.user, MF(epochs=totals[1], holdout=0).fit(DATA).user)


def test_held_out_clicks_leave_the_log_and_every_user_keeps_one():
    trial, clicked = hold_out(DATA, 0.2), DATA.log.clicked()
    kept, shown = trial.log.clicked(), trial.log.seen()
    assert len(trial.validation.values) >= 60
    for user in USERS:
        assert len(kept[user]) and not set(shown[user]) & set(trial.validation[user])
        assert sorted([*kept[user], *trial.validation[user]]) == clicked[user].tolist()


def test_validation_clicks_are_never_trained_on():
    one, other = (replace(DATA, validation=ragged([[item]] * 60)) for item in (0, 1))
    settings = MF(epochs=3, first_check=3)
    np.testing.assert_array_equal(settings.fit(one).user, settings.fit(other).user)


@pytest.mark.parametrize(
    ("stop_on", "expected"),
    [("recall", 1 / 2), ("ndcg", 1 / (np.log2(3) + 1)), ("auc", (1 / 2 + 0) / 2)],
)
def test_checks_rank_only_available_items_that_were_not_clicked(stop_on, expected):
    log = Impressions(np.array([0, 1]), np.zeros(1, np.int32), np.ones(1, np.float32), 6)
    catalog = tribes(n_items=6).catalog
    catalog.available[1] = False
    data = replace(DATA, log=log, catalog=catalog, validation=ragged([[3, 5]]))
    descending = Factors(np.ones((1, 1), np.float32), -np.arange(6, dtype=np.float32)[:, None])
    assert Judge(MF(stop_on=stop_on, cutoff=2), data)(descending) == pytest.approx(expected)


def test_the_seed_matters_and_pytorchs_global_state_is_left_alone():
    before = torch.get_rng_state(), torch.get_num_threads()
    for name in "fm", "idcf":
        backend = make_backend(name, {"epochs": 1, "holdout": 0})
        assert (backend.fit(DATA).user != backend.fit(replace(DATA, seed=1)).user).any()
    assert torch.get_rng_state().equal(before[0]) and torch.get_num_threads() == before[1]


@pytest.mark.parametrize("name", TRAINED)
def test_a_user_who_clicked_everything_and_one_with_no_rows_are_both_scored(name):
    rows = ragged([[0, 1, 2], [], [0, 1]])
    log = Impressions(rows.indptr, rows.values, np.array([1, 1, 1, 1, 0], np.float32), 3)
    data = replace(tribes(3, 3), log=log, random_log=log)
    assert np.isfinite(make_backend(name, {"epochs": 2}).fit(data).score(np.arange(3))).all()


@pytest.mark.parametrize(
    ("name", "settings", "change", "message"),
    [
        ("idcf", {}, {"user_features": None}, "needs user features"),
        ("idcf", {"negatives": 0}, {"log": CLICKS_ONLY}, "Set negatives"),
        ("autodebias", {}, {"random_log": None}, "randomly assigned"),
        ("autodebias", {}, {"random_log": CLICKS_ONLY}, "both clicks and non-clicks"),
        ("interd", {}, {"random_log": None}, "randomly assigned"),
        ("interd", {"biased": {"colour": 1}}, {}, "no setting 'colour'"),
        ("ips-explicit", {}, {"random_log": None}, "randomly assigned"),
        ("ips-explicit", {}, {"log": CLICKS_ONLY}, "only clicks"),
        ("mf", {}, {"log": DATA.log.filter(DATA.log.outcome == 0)}, "nothing to learn"),
        ("mf", {"device": "abacus"}, {}, "device = 'abacus'"),
        ("mf", {"device": "cuda:99"}, {}, "Set device to cpu"),
        ("mf", {"batch_size": 8, "block_users": 8}, {}, "only one of"),
        ("mf", {"optimizer": "sgd", "learning_rate": 1e12}, {}, "Lower the learning rate"),
    ],
)
def test_what_is_missing_or_wrong_is_named(name, settings, change, message):
    with pytest.raises(InputError, match=message):
        make_backend(name, settings).fit(replace(DATA, **change))


@pytest.mark.parametrize(("shape", "message"), [((60, 40), "positive"), ((40, 60), "shape")])
def test_unusable_propensities_are_refused(shape, message):
    with pytest.raises(InputError, match=message):
        ExplicitIPS().fit(DATA, propensities=np.zeros(shape))


def test_without_pytorch_the_settings_load_and_fitting_names_the_extra():
    script = """
import sys
sys.modules["torch"] = None
from upliftrec.backends.registry import BACKENDS
from upliftrec.backends.registry import make_backend
[make_backend(name) for name in BACKENDS]
make_backend("mf").fit(None)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[paper]"' in result.stderr.splitlines()[-1]
