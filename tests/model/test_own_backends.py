import numpy as np
import polars as pl
import pytest

import upliftrec as ur

RNG = np.random.default_rng(0)
USER, ITEM = RNG.normal(size=(30, 3)), RNG.normal(size=(50, 3))
# Neither set of ids starts at 0, so a row that was mistaken for a code would show.
LOG = pl.DataFrame(
    {
        "user_id": RNG.integers(10, 30, 900),
        "item_id": RNG.integers(20, 50, 900),
        "click": RNG.integers(0, 2, 900),
    }
)
PAIRS = [
    {"user_id": u, "item_id": i, "score": USER[u] @ ITEM[i]} for u in range(30) for i in range(50)
]


def wide(noun, matrix, order):
    return pl.DataFrame({f"{noun}_id": range(len(matrix))} | {f"d{k}": matrix[:, k] for k in order})


@pytest.mark.parametrize("method", ["dose", "mtef"])
@pytest.mark.parametrize(
    "backend",
    [
        ur.Embeddings(USER, ITEM),
        ur.Embeddings((range(29, -1, -1), USER[::-1]), (list(map(str, range(50))), ITEM)),
        ur.Embeddings(wide("user", USER, [0, 1, 2]), wide("item", ITEM, [2, 0, 1]).reverse()),
        ur.Embeddings(USER, {"item_id": range(50), "vector": ITEM.tolist()}),
        ur.Scores(PAIRS),
    ],
)
def test_own_vectors_and_scores_are_matched_by_id(method, backend, tmp_path):
    ur.UpliftRec(method, backend).fit(LOG).save(tmp_path / "model")
    served = ur.load(tmp_path / "model").recommend([17], 5, exclude="none", strength=0)
    assert served["item_id"].to_list() == (20 + np.argsort(-ITEM[20:] @ USER[17])[:5]).tolist()


def test_a_fitted_implicit_model_is_indexed_by_id():
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        als = AlternatingLeastSquares(3)
    als.user_factors, als.item_factors = USER.astype("f"), ITEM.astype("f")
    served = ur.UpliftRec("mtef", als).fit(LOG).recommend([17], 1, exclude="none", strength=0)
    assert served["item_id"][0] == 20 + np.argmax(ITEM[20:] @ USER[17])
    with pytest.raises(ur.InputError, match="user ids are text"):
        ur.UpliftRec("mtef", als).fit(LOG.with_columns(pl.format("u{}", "user_id")))


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (([20, 21], [[1, 2, 3], [1, np.nan, 3]]), "NaN.*row 2"),
        (([20, 20], ITEM[:2]), "repeated id.*row 2"),
        ({"item_id": [20, 21], "vector": [[1, 2, 3], [1]]}, "another length.*row 2"),
        ((["sku"], ITEM[:1]), "no item id matches"),
    ],
)
def test_bad_vectors(items, message):
    with pytest.raises(ur.InputError, match=message):
        ur.UpliftRec("mtef", ur.Embeddings(USER, items)).fit(LOG)
