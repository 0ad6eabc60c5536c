"""MF, FM and LightGCN compute what their papers say."""

# ruff: noqa: E402

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from small_logs import membership, ragged, tribes

torch = pytest.importorskip("torch")

from upliftrec.backends.factors import click_matrix
from upliftrec.backends.trained.models.fm import FMModel
from upliftrec.backends.trained.models.inner import gathered_inner, inner
from upliftrec.backends.trained.models.lightgcn import LightGCNModel
from upliftrec.backends.trained.models.loop import fit
from upliftrec.backends.trained.models.mf import MFModel
from upliftrec.backends.trained.pairs import Clicks
from upliftrec.backends.trained.plain import FM, MF, LightGCN
from upliftrec.data.catalog import Catalog
from upliftrec.data.impressions import Impressions

DATA = tribes()
CLICKS = click_matrix(DATA.log.clicked(), 40).toarray()
CATEGORIES = [[0, 1, 2] if item % 3 == 0 else [item % 4] for item in range(40)]
FEATURES = [[0, 2] if item % 2 else [] for item in range(40)]
RICH = replace(
    DATA, catalog=Catalog(membership(CATEGORIES, 4), ragged(FEATURES), 3, np.ones(40, bool))
)


@pytest.mark.parametrize("n_pairs", [0, 20, 3000], ids=["none", "lone pairs", "matrix product"])
def test_every_route_to_inner_products_gives_the_same_values_and_gradients(n_pairs):
    generator = torch.Generator().manual_seed(0)
    tables = [torch.randn(rows, 5, generator=generator, requires_grad=True) for rows in (30, 40)]
    pairs = [torch.randint(rows, (n_pairs,), generator=generator).int() for rows in (30, 40)]
    ours, plain = (route(*tables, *pairs) for route in (inner, gathered_inner))
    torch.testing.assert_close(ours, plain)
    slopes = (torch.autograd.grad(x.sin().sum(), tables) for x in (ours, plain))
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("clicked", [[], [0], [8], [0, 1, 2], [1, 4, 5, 8], list(range(1, 9))])
def test_negatives_are_uniform_over_the_items_that_a_user_never_clicked(clicked):
    rows = ragged([[3], [*clicked, *clicked, 0]])
    outcome = np.r_[np.ones(len(rows.values) - 1), 0].astype(np.float32)
    clicks = Clicks(Impressions(rows.indptr, rows.values, outcome, 9), np.random.default_rng(0))
    shares = np.bincount(clicks.negatives(np.ones(1000, np.int32), 24).ravel(), minlength=9) / 24000
    assert not shares[clicked].any()
    np.testing.assert_allclose(np.delete(shares, clicked), 1 / (9 - len(clicked)), atol=0.01)


@pytest.mark.parametrize("block_users", [None, 16])
def test_mf_with_zero_vectors_has_loss_ln_2(block_users):
    model = MFModel(MF(block_users=block_users), DATA)
    model.user.data.zero_(), model.item.data.zero_()
    losses = [loss.item() for loss in model.losses()]
    assert len(losses) > 1 and losses == pytest.approx([np.log(2)] * len(losses))


@pytest.mark.parametrize("block_users", [None, 16])
def test_an_mf_epoch_holds_every_click_once_and_no_click_as_a_negative(block_users):
    class Counting(MFModel):
        def loss(self, user, rows, items, labels):
            return torch.stack([user[rows, 0], items, labels])

    model = Counting(MF(negatives=24, block_users=block_users), DATA)
    model.user.data[:, 0] = torch.arange(60)
    users, items, labels = torch.cat(list(model.losses()), 1).int().numpy()
    clicks = DATA.log.filter(DATA.log.outcome > 0)
    assert sorted((users * 40 + items)[labels == 1]) == sorted(clicks.user * 40 + clicks.item)
    assert not CLICKS[users, items][labels == 0].any()
    assert (np.bincount(users[labels == 0]) == 24 * np.diff(clicks.indptr)).all()


def test_fm_sums_the_products_of_all_pairs_of_features():
    model = FMModel(FM(dimensions=4, batch_norm=False, dropout=0), RICH)
    for field in model.user + model.item:
        field.vector.data *= 100
    (user, user_feature), (item, category, feature) = (
        [field.vector for field in side] for side in (model.user, model.item)
    )
    for u, i in (0, 0), (1, 3), (6, 5), (7, 2):
        value = {1: 1, 3: 0.33}[len(CATEGORIES[i])]
        terms = [user[u], user_feature[u % 4], item[i], *feature[FEATURES[i]]]
        terms += list(value * category[CATEGORIES[i]])
        expected = sum(a @ b for a, b in combinations(terms, 2))
        logit = model.logits(torch.tensor([u]), torch.tensor([i]))
        assert logit.item() == pytest.approx(expected.item(), abs=1e-4)


@pytest.mark.parametrize("settings", [{}, {"features": False}, {"batch_norm": False}])
def test_fms_factors_score_as_the_network_does_and_embed_by_id(settings):
    model = fit(FMModel, FM(dimensions=6, epochs=8, holdout=0, batch_size=200, **settings), RICH)
    factors = model.factors()
    logits = model.logits(torch.arange(60).repeat_interleave(40), torch.arange(40).repeat(60))
    scores = factors.score(np.arange(60)).ravel()
    np.testing.assert_allclose(scores, logits.sigmoid().detach(), atol=1e-5)
    np.testing.assert_array_equal(factors.user_vectors(), model.user_ids.vector.detach())
    np.testing.assert_array_equal(factors.item_vectors(), model.item_ids.vector.detach())


def test_fm_discards_an_incomplete_last_batch():
    pairs = 2 * int(DATA.log.outcome.sum())
    assert pairs % 100 and len(list(FMModel(FM(batch_size=100), DATA).losses())) == pairs // 100


@pytest.mark.parametrize("layers", [0, 3], ids=["BPR", "three layers"])
def test_lightgcn_matches_dense_matrix_powers(layers):
    data = replace(DATA, log=DATA.log.filter((DATA.log.user != 5) & (DATA.log.item != 9)))
    clicks = click_matrix(data.log.clicked(), 40).toarray()
    graph = np.block([[np.zeros((60, 60)), clicks], [clicks.T, np.zeros((40, 40))]])
    scale = np.maximum(graph.sum(1), 1) ** -0.5
    powers = [np.linalg.matrix_power(scale[:, None] * graph * scale, k) for k in range(layers + 1)]
    model = LightGCNModel(LightGCN(dimensions=5, layers=layers, regularization=0.3), data)
    final = torch.tensor(np.mean(powers, 0)).float() @ model.nodes
    factors = model.factors()
    np.testing.assert_allclose(np.r_[factors.user, factors.item], final.detach(), atol=1e-6)

    u, i, j = torch.tensor([[0, 1, 1], [4, 1, 5], [3, 9, 3]]).int()
    lengths = model.nodes[torch.cat([u, 60 + i, 60 + j])].square().sum()
    gap = (final[u] * (final[60 + j] - final[60 + i])).sum(1)
    losses = model.loss(u, i, j), gap.exp().log1p().mean() + 0.3 / 2 * lengths / 3
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(x, model.nodes) for x in losses))
