"""The real RecTools. It needs NumPy 1 before Python 3.13, so `.ci/run` gives it an environment."""

import pandas as pd
import pytest
from small_models import fitted, world

import upliftrec as ur

pytest.importorskip("rectools")

from implicit.als import AlternatingLeastSquares
from rectools.dataset import Dataset
from rectools.metrics import MAP, MRR, NDCG, Precision, Recall
from rectools.models import EASEModel, ImplicitALSWrapperModel, PopularModel

COLUMNS = ["user_id", "item_id", "score", "rank"]


def as_pandas(table):
    return pd.DataFrame(table.to_dict(as_series=False))


def dataset(log):
    clicks = as_pandas(log.filter(click=1)).rename(columns={"timestamp": "datetime"})
    return Dataset.construct(clicks.assign(weight=1.0))


@pytest.mark.parametrize(
    "ranker",
    [
        PopularModel(),
        EASEModel(),
        ImplicitALSWrapperModel(AlternatingLeastSquares(8, iterations=3, random_state=0)),
    ],
    ids=lambda ranker: type(ranker).__name__,
)
def test_its_recommendations_are_reranked_as_they_are(ranker):
    data = dataset(world().log)
    given = ranker.fit(data).recommend(data.user_id_map.external_ids[:40], data, 60, True)
    unchanged, lists = (fitted().rerank(given, strength=x)[COLUMNS] for x in (0, 1))
    pd.testing.assert_series_equal(lists.dtypes, given[COLUMNS].dtypes)
    top = given.query("rank <= 10").sort_values(["user_id", "rank"])
    assert unchanged.sort_values(["user_id", "rank"])["score"].tolist() == top["score"].tolist()
    assert len(lists.merge(given, on=COLUMNS[:3])) == 400 and not lists.equals(unchanged)


def test_its_metrics_read_our_lists_and_agree_with_ours():
    train, test = ur.split(world().log, 0.2)
    lists = as_pandas(ur.UpliftRec().fit(ur.Log(train, world().items)).recommend())
    truth = as_pandas(test.filter(click=1).select("user_id", "item_id").unique())
    truth = truth.groupby("user_id").head(10)  # Beyond n, its MAP has another denominator.
    ours = ur.evaluate(lists, truth).set_index("metric")["value"]
    theirs = {"recall": Recall(10), "precision": Precision(10), "mrr": MRR(10), "map": MAP(10)}
    for name, metric in (theirs | {"ndcg": NDCG(10, divide_by_achievable=True)}).items():
        assert 0 < ours[name] == pytest.approx(metric.calc(lists, truth)), name
