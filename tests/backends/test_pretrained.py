import numpy as np
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from implicit.nearest_neighbours import CosineRecommender
from small_logs import ragged, tribes
from threadpoolctl import threadpool_limits

from upliftrec.backends.als import ALS
from upliftrec.backends.factors import click_matrix
from upliftrec.backends.frozen import freeze
from upliftrec.backends.pretrained import Embeddings, Scores
from upliftrec.backends.registry import make_backend
from upliftrec.backends.top import top_items
from upliftrec.errors import InputError

DATA = tribes()
CLICKED = DATA.log.clicked()
CLICKS = click_matrix(CLICKED, 40)
ALL = DATA.catalog.available


def trained(kind, **settings):
    with threadpool_limits(1, "blas"):
        model = kind(**settings)
        model.fit(CLICKS.astype(np.float64), show_progress=False)
    return model


@pytest.mark.filterwarnings("ignore:Method expects CSR")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (AlternatingLeastSquares, {"factors": 4, "random_state": 0}),
        (BayesianPersonalizedRanking, {"factors": 4, "random_state": 0, "num_threads": 1}),
        (CosineRecommender, {"K": 5}),
    ],
)
def test_an_implicit_model_gives_its_own_lists_without_padding_or_seen_items(kind, settings):
    model = trained(kind, **settings)
    scorer = freeze(make_backend(model).fit(DATA), DATA)
    top = top_items(scorer, np.array([0]), 100, CLICKED.take(np.array([0])), ALL)
    items, scores = model.recommend(0, CLICKS[0].astype(np.float64), N=100)
    real = (scores > -1e30) & (scores != 0)
    assert not real.all()
    assert sorted(top.item) == sorted(items[real])
    np.testing.assert_allclose(top.score, scores[real], atol=1e-5)


def test_folding_in_equals_implicits_exact_solution():
    model = trained(AlternatingLeastSquares, factors=8, alpha=20, random_state=0)
    exact = model.recalculate_user(np.arange(60), CLICKS)
    ours = make_backend(model).fit(DATA).embed(CLICKED)
    np.testing.assert_allclose(ours, exact, atol=2e-3 * np.abs(exact).max())


def test_als_finds_each_tribes_category():
    scorer = ALS(factors=4).fit(DATA)
    best = top_items(scorer, np.arange(60), 1, CLICKED, ALL).item
    assert (best % 4 == np.arange(60) % 4).mean() > 0.9
    np.testing.assert_allclose(scorer.embed(CLICKED), scorer.user, atol=1e-6)


def test_embeddings_follow_their_own_rows():
    given = Embeddings(np.array([[1.0], [3.0]]), np.array([[2.0], [5.0]]))
    users, items = np.full(60, -1), np.full(40, 7)
    users[0], items[:2] = 1, [1, 0]
    scores = given.with_rows(users, items).fit(DATA).score(np.array([0, 1]))
    assert scores[:, :3].tolist() == [[15, 6, 0], [10, 4, 0]]


def test_a_nan_embedding_is_named():
    with pytest.raises(InputError, match="Row 1 of the item vectors"):
        Embeddings(np.ones((60, 1)), np.array([[1], [np.nan]])).fit(DATA)


def test_scores_serve_only_their_pairs_and_others_get_the_commonest_items():
    scorer = Scores([0, 0, 0, 1], [3, 5, 3, 5], [0.9, 0.5, 0.1, 0.2]).fit(DATA)
    scorer.check()
    top = top_items(scorer, np.array([0, 1, 2, -1]), 9, ragged([[]] * 4), ALL)
    assert top.item[:3].tolist() == [3, 5, 5]
    assert top.indptr.tolist() == [0, 2, 3, 5, 7]


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("alz", {}, "Use one of als"),
        ("no_such_package:Mine", {}, "PYTHONPATH"),
        ("math:Mine", {}, "has no backend 'Mine'"),
        ("math:pi", {}, "needs a method called fit"),
        ("als", {"factors": 0}, "factors = 0"),
        (ALS(), {"factors": 3}, "already built"),
    ],
)
def test_a_wrong_backend_is_explained(spec, settings, message):
    with pytest.raises(InputError, match=message):
        make_backend(spec, settings)


def test_a_class_is_found_by_module_and_name():
    assert make_backend("upliftrec.backends.als:ALS", {"factors": 3}) == ALS(factors=3)
