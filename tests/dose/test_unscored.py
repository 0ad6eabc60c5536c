"""Slots that the ranker gave no score."""

import polars as pl
import pytest
from dose_worlds import clicks, fit, fitted, kept

import upliftrec as ur


def without_scores(world, empty):
    return fit(world, world.log.with_columns(pl.when(~empty).then("score")))


@pytest.mark.parametrize("empty", [pl.col("position").is_in([2, 5]), pl.col("slate_id") % 4 == 0])
def test_they_change_neither_the_estimate_nor_the_gain(empty, tmp_path):
    world, whole = fitted("ranker", dose="fatigue")
    without_scores(world, empty).save(tmp_path / "model")
    model = ur.load(tmp_path / "model")
    ours, theirs = (clicks(x).estimates["within users"] for x in (model, whole))
    assert clicks(model).ranker and abs(ours.value - theirs.value) < theirs.error / 3
    assert kept(world, model) == pytest.approx(kept(world, whole), abs=0.015)
    assert model.verdict(world.candidates(20)).gain is not None


@pytest.mark.parametrize("empty", [pl.col("slate_id") % 2 == 0, pl.col("slate_id") >= 0])
def test_a_score_that_many_rows_lack_is_not_used(empty):
    model = without_scores(fitted("ranker", dose="fatigue")[0], empty)
    assert clicks(model).ranker is None and "the score is not used" in " ".join(model.notes)
