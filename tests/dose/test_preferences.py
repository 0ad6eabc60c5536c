from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import multivariate_normal
from small_logs import membership

import upliftrec as ur
from upliftrec.data.catalog import Catalog
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged
from upliftrec.dose.preferences.interest import NO_BAND, Prior
from upliftrec.dose.preferences.model import Response
from upliftrec.dose.preferences.scoring import predict
from upliftrec.dose.preferences.shortlist import index_items, shortlist
from upliftrec.dose.preferences.users import (
    EVIDENCE,
    LEVEL,
    PRECISION,
    TASTE,
    VARIANCE,
    Rows,
    Users,
)


def random_model(rng, n, items, rank):
    root = rng.normal(0, 0.15, (n, n))
    blank = Prior.around(np.zeros(n))
    prior = replace(
        blank,
        weights=np.array([0.3, 0.7]),
        means=rng.normal(-1, 0.2, (2, n)),
        covariance=root @ root.T + 0.05 * np.eye(n),
        band_chances=blank.band_chances.repeat(2, 0),
    )
    vectors = np.zeros((items + 1, 2, 16), np.float32)
    vectors[:-1, 0, : rank + 1] = rng.normal(0, 0.4, (items, rank + 1))
    return Response(prior, vectors, rank, np.zeros((0, 16), np.float32), bounded=True)


def rows_of(item, clicks):
    ones = np.ones(len(item), np.float32)
    item, clicks = item.astype(np.int32), clicks.astype(np.float32)
    return Rows(np.array([0, len(item)]), item, clicks, ones, ones, ones < 0)


@pytest.mark.parametrize("n", [3, 20])
def test_levels_equal_the_mixture_posterior_even_for_a_category_never_shown(n):
    rng = np.random.default_rng(n)
    model = random_model(rng, n, n, rank=0)
    prior, groups = model.prior, membership([[c] for c in range(n)], n)
    rows = rows_of(rng.integers(n - 1, size=8 * n), rng.random(8 * n) < 0.3)
    model.fold_in(rows, groups, model.vectors, user := Users.unseen(prior, 1))
    assert (user.band == NO_BAND).all()

    state = user.interest[0].astype(float)
    seen = state[PRECISION] > 0
    assert not seen[-1]
    value = state[EVIDENCE, seen] / state[PRECISION, seen]
    total = prior.covariance[seen][:, seen] + np.diag(1 / state[PRECISION, seen])
    gain = np.linalg.solve(total, prior.covariance[seen]).T
    means = np.array([mean + gain @ (value - mean[seen]) for mean in prior.means])
    chance = prior.weights * [multivariate_normal(m[seen], total).pdf(value) for m in prior.means]
    chance /= chance.sum()
    within = np.diag(prior.covariance - gain @ prior.covariance[seen])
    assert state[LEVEL] == pytest.approx(chance @ means, abs=2e-3)
    assert state[VARIANCE] == pytest.approx(
        within + chance @ (means - chance @ means) ** 2, abs=2e-3
    )


def test_many_rows_recover_a_users_taste():
    rng = np.random.default_rng(0)
    model, taste = random_model(rng, 1, 300, rank=3), np.array([1, 1.5, -1, 0.5])
    item = rng.integers(300, size=20_000)
    chance = 1 / (1 + np.exp(1 - model.vectors[item, 0, :4] @ taste))
    rows = rows_of(item, rng.random(len(item)) < chance)
    user = Users.unseen(model.prior, 1)
    model.fold_in(rows, membership([[0]] * 300, 1), model.vectors, user)
    assert user.taste[0, TASTE, :4] == pytest.approx(taste, abs=0.15)
    assert user.interest[0, LEVEL, 0] == pytest.approx(-1, abs=0.08)


@pytest.mark.parametrize("rank", [0, 5])
@pytest.mark.parametrize("best", [7, 70, 300])
def test_the_shortlist_equals_scoring_every_item(rank, best):
    rng = np.random.default_rng(rank)
    items, n = 1000, 4
    model = random_model(rng, n, items, rank)
    sets = [sorted(rng.choice(n, rng.integers(1, 3), replace=False)) for _ in range(items)]
    catalog = replace(Catalog.plain(membership(sets, n)), available=rng.random(items) < 0.9)
    people = Users.unseen(model.prior, 3)
    people.interest[:, LEVEL] += rng.normal(0, 1, (3, n))
    people.taste[:, TASTE, 1 : rank + 1] = rng.normal(0, 1, (3, rank))
    barred = Ragged.from_pairs(rng.integers(3, size=200), rng.integers(items, size=200), 3)
    item_index = index_items(model, catalog, catalog.categories.merged())
    found = shortlist(model, people, np.arange(3), item_index, barred, catalog, best)
    overall = shortlist(model, people, np.arange(3), item_index.as_one(), barred, catalog, best)

    first, group = np.array([own[0] for own in sets]), np.arange(n, dtype=np.int32)
    every = np.arange(items, dtype=np.int32)
    every = Candidates(np.array([0, items]), every, np.zeros(items), catalog.categories)
    for user in range(3):
        rate = predict(model, people, np.array([user]), every, group)
        assert predict(model, people, np.array([user]), every, group, borrow=0.0) == pytest.approx(
            np.sort(rate)[::-1]
        )
        order = [i for i in np.argsort(-rate) if catalog.available[i] and i not in barred[user]]
        inventory = first[order]
        wanted = [i for k, i in enumerate(order) if (inventory[:k] == inventory[k]).sum() < best]
        for lists, expected in ((found, wanted), (overall, order[:best])):
            mine = lists.item[lists.indptr[user] : lists.indptr[user + 1]]
            assert sorted(mine) == sorted(expected)
            assert rate[mine].tolist() == rate[expected].tolist()  # Ties may come either way.


def test_taste_does_not_collapse_where_clicks_are_less_noisy_than_the_link_implies(data):
    """Tastes are standard normal, so their variance says how much was learned of them."""
    log = pl.read_parquet(data / "ranklens/log.parquet").sort("timestamp", "slate_id")
    turn = pl.col("slate_id").rle_id().over("user_id")
    earlier = log.filter(turn < turn.max().over("user_id"))
    features = "director,release_date,vote_avg,vote_cnt,popularity,tags"
    train = ur.Log(earlier, data / "ranklens/items.parquet", features=features)
    people = ur.UpliftRec().fit(train).state.method.people
    assert people.response.taste[:, 0, 1:].var(0).sum() > 1.4  # Collapsed, it is 1.
