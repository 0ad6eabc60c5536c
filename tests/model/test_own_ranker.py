"""A team's own ranker: a fitted `implicit` model, and candidates as RecTools writes them."""

import numpy as np
import pandas as pd
import pytest
from implicit.als import AlternatingLeastSquares
from implicit.bpr import BayesianPersonalizedRanking
from implicit.nearest_neighbours import (
    BM25Recommender,
    CosineRecommender,
    ItemItemRecommender,
    TFIDFRecommender,
)
from scipy.sparse import csr_matrix
from small_models import METHODS, candidates, fitted, world
from threadpoolctl import threadpool_limits

import upliftrec as ur

RECTOOLS = ["user_id", "item_id", "score", "rank"]


@pytest.mark.filterwarnings("ignore:Method expects CSR input")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (AlternatingLeastSquares, {"factors": 8, "iterations": 3, "random_state": 0}),
        (BayesianPersonalizedRanking, {"factors": 8, "iterations": 20, "random_state": 0}),
        (CosineRecommender, {"K": 50}),
    ],
)
def test_a_fitted_implicit_model_is_a_backend_as_it_is(kind, settings, tmp_path):
    clicked = world().log.filter(click=1).select("user_id", "item_id").unique()
    clicks = csr_matrix((np.ones(len(clicked)), clicked.to_numpy().T), shape=(300, 150))
    users = np.flatnonzero(np.diff(clicks.indptr) >= 3)[:50]
    with threadpool_limits(1):
        ranker = kind(num_threads=1, **settings)
        ranker.fit(clicks, show_progress=False)
        _, scores = ranker.recommend(users, clicks[users], N=10)

    ur.UpliftRec(backend=ranker).fit(ur.Log(world().log, world().items)).save(tmp_path / "model")
    model = ur.load(tmp_path / "model")
    unchanged, steered = model.recommend(users, strength=0), model.recommend(users)
    np.testing.assert_allclose(unchanged["score"], scores.ravel(), atol=1e-5)
    assert len(steered) == len(unchanged) and not steered.equals(unchanged)
    assert steered.join(clicked, ["user_id", "item_id"]).is_empty()


def click_counts():
    clicks = world().log.filter(click=1).select("user_id", "item_id")
    return csr_matrix((np.ones(len(clicks)), clicks.to_numpy().T), shape=(300, 150))


def trained(ranker, matrix):
    with threadpool_limits(1):
        ranker.fit(matrix.tocsr(), show_progress=False)
    return ranker


@pytest.mark.filterwarnings("ignore:Method expects CSR input")
@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize(
    "kind", [ItemItemRecommender, CosineRecommender, TFIDFRecommender, BM25Recommender]
)
def test_an_item_item_model_gives_its_own_top_ten_from_counts_or_from_ones(kind, counted):
    matrix = click_counts() if counted else click_counts().sign()
    assert click_counts().max() > 1
    ranker, users = trained(kind(K=50, num_threads=1), matrix), np.flatnonzero(matrix.getnnz(1))
    model = ur.UpliftRec(backend=ranker).fit(ur.Log(world().log, world().items))
    _, scores = ranker.recommend(users, matrix[users], N=10)
    np.testing.assert_allclose(model.recommend(users, strength=0)["score"], scores.ravel(), 1e-5)


@pytest.mark.filterwarnings("ignore:Method expects CSR input")
def test_a_model_of_items_by_users_is_refused_and_one_of_fewer_users_is_not():
    log, counts = ur.Log(world().log, world().items), click_counts()
    with threadpool_limits(1):
        als = AlternatingLeastSquares(4, iterations=1, num_threads=1)
        older = AlternatingLeastSquares(4, iterations=1, num_threads=1)
    for ranker in (trained(als, counts[:298].T), trained(CosineRecommender(), counts.T)):
        with pytest.raises(ur.InputError, match=r"(298|300) .*fitted on items x users"):
            ur.UpliftRec(backend=ranker).fit(log)
    with pytest.raises(ur.InputError, match="swapped"):
        ur.UpliftRec(backend=ur.Embeddings(als.user_factors, als.item_factors)).fit(log)
    assert len(ur.UpliftRec("mtef", trained(older, counts[:150])).fit(log).recommend([299])) == 10


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("ids", ["int64", "int32", "str"])
def test_candidates_keep_rectools_convention(method, ids):
    given = candidates().to_pandas().astype({"user_id": ids, "item_id": ids, "score": "float32"})
    given["rank"] = given.groupby("user_id").cumcount() + 1
    before = given.copy()

    unchanged = fitted(method).rerank(given, strength=0)
    pd.testing.assert_frame_equal(
        unchanged[RECTOOLS], given.query("rank <= 10").reset_index(drop=True)
    )

    lists = fitted(method).rerank(given)
    pd.testing.assert_series_equal(lists[RECTOOLS].dtypes, given.dtypes)
    assert lists["rank"].tolist() == list(range(1, 11)) * 12
    found = lists.merge(given, on=["user_id", "item_id", "score"], suffixes=("", "_given"))
    assert len(found) == len(lists) and found["original_rank"].equals(found["rank_given"])
    pd.testing.assert_frame_equal(given, before)
