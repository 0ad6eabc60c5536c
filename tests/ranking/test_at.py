"""`at` is read as the log's times are, and reaches the method from every interface."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest
from small_models import candidates, fitted

import upliftrec as ur
from upliftrec.cli import main
from upliftrec.data.times import moment
from upliftrec.dose.method import Dose

WHEN = datetime(2024, 3, 4, 15, 30, tzinfo=UTC)
SECONDS = 1_709_566_200
FORMS = [
    WHEN,
    WHEN.replace(tzinfo=None),
    WHEN.astimezone(timezone(timedelta(hours=2))),
    "2024-03-04T15:30:00Z",
    "2024-03-04 17:30:00+02:00",
    "2024/03/04 15:30",
    "4 March 2024 3:30 PM",
    SECONDS,
    float(SECONDS),
    SECONDS * 10**3,
    SECONDS * 10**9,
    str(SECONDS),
    20240304153000,
    np.int64(SECONDS),
]


@pytest.mark.parametrize("at", FORMS, ids=repr)
def test_a_time_means_what_it_would_in_a_log(at):
    log = ur.Log({"user_id": [1], "item_id": [1], "click": [1], "timestamp": [at]})
    assert moment(at) == log.impressions.time[0] == SECONDS


def test_days_and_small_numbers():
    midnight = SECONDS - 15.5 * 3600
    days = [date(2024, 3, 4), "2024-03-04", 20240304, "45355", np.datetime64("2024-03-04")]
    assert [moment(at) for at in days] == [midnight] * 5
    assert [moment(at) for at in (0, 1.5, 45355)] == [0, 1.5, 45355]


@pytest.mark.parametrize(
    "at",
    ["now", "", "03/04/2024", "2024-13-01", float("nan"), float("inf"), True, [1], 10**400],
    ids=lambda at: str(at)[:12],
)
def test_what_is_not_clearly_a_time_is_refused(at):
    with pytest.raises(ur.InputError, match=r"`at=` is .* not clearly a time\. Write times as"):
        fitted().rerank_one(0, [1], [0.5], at=at)


@pytest.fixture
def times(monkeypatch):
    """Each `Plan.at` that the method is given."""
    seen = []

    def spy(call):
        return lambda *given: seen.append(given[-1].at) or call(*given)

    fitted()
    for name in ("recommend", "rerank"):
        monkeypatch.setattr(Dose, name, spy(getattr(Dose, name)))
    return seen


@pytest.mark.parametrize("options", [{}, {"jitter": 1.0}, {"pinned": 3}])
def test_every_call_passes_it_to_the_method(times, options):
    for at, wanted in ((WHEN, SECONDS), (None, None)):
        fitted().recommend([0], at=at, **options)
        fitted().rerank(candidates(), at=at, **options)
        fitted().rerank_one(0, [1, 3], [0.5, 0.2], at=at, **options)
        assert len(times) >= 3
        assert set(times) == {wanted}
        times.clear()


def test_the_command_passes_it(times, tmp_path):
    fitted().save(tmp_path / "model")
    out = tmp_path / "lists.csv"
    with pytest.raises(SystemExit) as ended:
        main(["recommend", str(tmp_path / "model"), "--at", "2024-03-04 15:30", "--out", str(out)])
    assert not ended.value.code
    assert set(times) == {SECONDS}
    assert pl.read_csv(out).height == 3000


def test_requests_pass_it():
    pytest.importorskip("fastapi")
    from upliftrec.server.schema import RecommendQuery, RerankRequest

    for at in (SECONDS, '"2024-03-04T15:30:00Z"'):
        body = f'{{"user_id": 1, "item_ids": [1], "scores": [1], "at": {at}}}'
        assert moment(RerankRequest.model_validate_json(body).keywords()["at"]) == SECONDS
    assert moment(RecommendQuery(user_id="1", at=str(SECONDS)).keywords()["at"]) == SECONDS
