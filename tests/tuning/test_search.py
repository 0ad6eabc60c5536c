import math

import numpy as np
import pytest

from upliftrec.tuning.search import Range, best, search

pytest.importorskip("optuna")

SPACE = {"rate": Range(1e-4, 1), "size": [8, 16, 32, 64], "loss": ["log", "square"]}


def bowl(settings):
    return {"recall": -((math.log10(settings["rate"]) + 2) ** 2) - (settings["size"] != 32)}


def test_later_trials_gather_near_the_optimum():
    runs = [search(SPACE, bowl, 24, seed=seed) for seed in range(5)]
    scores = np.array([[trial.metrics["recall"] for trial in run] for run in runs])
    # Random settings score -4/3 - 3/4 on average.
    assert scores[:, -8:].mean() > -1.3


def test_a_resumed_search_equals_one_that_never_stopped(tmp_path):
    journal = tmp_path / "trials.jsonl"
    search(SPACE, bowl, 9, journal=journal)
    with journal.open("a") as file:
        file.write('\n{"settings": {"rate": 0.1}')
    calls = []
    resumed = search(SPACE, lambda s: calls.append(s) or bowl(s), 12, journal=journal)
    assert resumed == search(SPACE, bowl, 12)
    assert len(calls) == 3
    assert search(SPACE, pytest.fail, 12, journal=journal) == resumed


def test_seeds_differ():
    assert search(SPACE, bowl, 2, seed=1) != search(SPACE, bowl, 2, seed=2)


def test_first_settings_need_not_lie_in_the_space():
    given = {"rate": 5.0, "size": 7}
    trials = search(SPACE, bowl, 3, first=[given])
    assert trials[0].settings == given
    assert len(trials) == 3


def test_a_small_space_is_tried_once_in_full():
    trials = search({"a": [1, 2], "b": [3, 4]}, lambda s: {"recall": s["a"] * s["b"]}, 20)
    assert [trial.metrics["recall"] for trial in trials] == [3, 4, 6, 8]
    assert len(search({}, lambda s: {"recall": 1}, 20, first=[{}])) == 1


def test_a_failed_trial_is_never_best():
    trials = search({"a": [1, 2]}, lambda s: {"recall": math.nan if s["a"] == 1 else -3}, 2)
    assert best(trials).settings == {"a": 2}
