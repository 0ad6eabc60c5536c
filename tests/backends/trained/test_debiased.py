"""Each debiasing method has the properties that tell it from a look-alike."""

# ruff: noqa: E402

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from small_logs import ragged, tribes

torch = pytest.importorskip("torch")

from upliftrec.backends.trained.debiased import (
    IDCF,
    IPS,
    AutoDebias,
    BCLoss,
    ExplicitIPS,
    InterD,
)
from upliftrec.backends.trained.models.autodebias import AutoDebiasModel
from upliftrec.backends.trained.models.bc_loss import BCLossModel, info_nce
from upliftrec.backends.trained.models.blockwise import BlockwiseModel
from upliftrec.backends.trained.models.idcf import Confounder, IDCFModel
from upliftrec.backends.trained.models.interd import InterDModel, interpolate
from upliftrec.backends.trained.models.ips import ExplicitIPSModel, IPSModel, unbiased_loss
from upliftrec.backends.trained.models.loop import fit
from upliftrec.backends.trained.settings import BlockwiseSettings
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import offsets

DATA = tribes()
BRIEF = {"epochs": 3, "holdout": 0}


def log_of(observed, clicks):
    users, items = np.nonzero(observed)
    outcome = clicks[users, items].astype(np.float32)
    return Impressions(offsets(observed.sum(1)), items.astype(np.int32), outcome, clicks.shape[1])


def labels_of(*logs):
    """Users by items: +1 if ever clicked, -1 if only shown, else 0."""
    labels = torch.zeros(60, 40)
    for log in logs:
        labels[log.user, log.item] = -1
    for log in logs:
        labels[log.user[log.outcome > 0], log.item[log.outcome > 0]] = 1
    return labels


def predictions(user, item):
    return user[:, :-1] @ item[:, :-1].T + user[:, -1:] + item[:, -1]


def dense_meta(meta, labels):
    """w¹, w² and m for every pair, straight from their definitions."""
    first, second = (
        ((part.user[:, None] + part.item + part.kind[kind.long()]) / 5).exp()
        for part, kind in ((meta.observed, labels + 1), (meta.imputed, labels != 0))
    )
    return first, second, meta.label.tanh()[labels.long() + 1]


def test_blocks_tile_the_matrix_and_hold_each_observed_pair_once():
    labels, cells = torch.zeros(60, 40), torch.zeros(60, 40)
    for block in BlockwiseModel(BlockwiseSettings(block_users=25, block_items=16), DATA).blocks():
        cells[block.users[:, None], block.items] += 1
        labels[block.users[block.rows], block.items[block.columns]] += block.labels
    assert (cells == 1).all() and (labels == labels_of(DATA.log)).all()


def test_explicit_ips_has_the_full_matrix_loss_as_its_expectation():
    clicks = np.array([[1, 0, 0], [0, 1, 1]])
    chance = np.array([[0.9, 0.2, 0.5], [0.1, 0.7, 0.4]])
    expectation = 0
    for pattern in product([False, True], repeat=6):
        observed = np.reshape(pattern, (2, 3))
        data = replace(DATA, log=log_of(observed, clicks))
        model = ExplicitIPSModel(ExplicitIPS(regularization=0), data, chance)
        expectation += np.where(observed, chance, 1 - chance).prod() * sum(model.losses()).item()
    errors = model.factors().score(np.arange(2)) - (2 * clicks - 1)
    assert expectation == pytest.approx(np.square(errors).sum(), rel=1e-4)


def test_explicit_ips_estimates_propensities_from_random_impressions():
    clicks = np.arange(20).reshape(4, 5) < 4
    observed = np.isin(np.arange(20), [0, 1, 2, 9, 17]).reshape(4, 5)
    data = replace(DATA, log=log_of(observed, clicks), random_log=log_of(clicks | True, clicks))
    weights = ExplicitIPSModel(ExplicitIPS(), data).weights
    np.testing.assert_allclose(1 / weights, [3 / 4] * 3 + [2 / 16] * 2, rtol=1e-6)


@pytest.mark.parametrize("form", ["squared", "log"])
def test_implicit_ips_has_the_loss_on_relevance_as_its_expectation(form):
    logits, relevance, exposure = torch.tensor([[-2, 0.3, 1], [0.1, 0.5, 0.9], [0.05, 1, 0.4]])
    g = logits.sigmoid()
    hit, miss = ((1 - g) ** 2, g**2) if form == "squared" else (-g.log(), -(1 - g).log())
    clicked, unclicked = (unbiased_loss(logits, y / exposure, form) for y in (1, 0))
    chance = exposure * relevance
    ideal = relevance * hit + (1 - relevance) * miss
    torch.testing.assert_close(chance * clicked + (1 - chance) * unclicked, ideal)
    assert not torch.allclose(chance * hit / exposure + (1 - chance) * miss, ideal, atol=0.01)


def test_implicit_propensity_is_the_root_of_relative_popularity_above_a_floor():
    clicks = np.arange(16)[:, None] < np.array([16, 4, 1, 0])
    model = IPSModel(IPS(propensity_floor=0.3), replace(DATA, log=log_of(clicks, clicks)))
    assert model.propensity.tolist() == [1, 0.5, 0.3, 0.3]


def test_bc_loss_is_infonce_without_a_margin_and_harder_with_one():
    cosines = torch.tensor([[0.5, 0.1, -0.3], [-0.2, 0.9, 0.0]])
    plain = torch.nn.functional.cross_entropy(cosines / 0.07, torch.zeros(2).long())
    torch.testing.assert_close(info_nce(cosines, 0.07, torch.zeros(2)), plain)
    assert info_nce(cosines, 0.07, torch.full((2,), 0.3)) > plain


def test_bc_margins_depend_on_degrees_alone_and_fall_as_popularity_explains_more():
    settings = BCLoss(dimensions=8, negatives=4, **BRIEF)
    model, clicked = fit(BCLossModel, settings, DATA), DATA.log.clicked()
    users, items = torch.arange(60).repeat_interleave(40), torch.arange(40).repeat(60)
    margins = model.margin(users, items).numpy()
    degrees = clicked.lengths[users] * 1000 + np.bincount(clicked.values, minlength=40)[items]
    _, first, group = np.unique(degrees, return_index=True, return_inverse=True)
    np.testing.assert_allclose(margins, margins[first][group], atol=1e-6)
    products = model.user_popularity[model.user_degree] @ model.item_popularity[model.item_degree].T
    assert (np.diff(margins[products.ravel().argsort()]) <= 1e-6).all() and np.ptp(margins) > 0.01

    frozen = BCLossModel(settings, DATA).user_popularity
    untrained = BCLossModel(settings.model_copy(update={"popularity_epochs": 0}), DATA)
    assert model.user_popularity.equal(frozen) and not frozen.equal(untrained.user_popularity)


def test_idcfs_prior_varies_with_the_users_features():
    model = Confounder(IDCF(latent=3, vae_epochs=5), DATA, DATA.log.seen())
    model.learn()
    priors = model.prior(torch.eye(4))
    assert (torch.pdist(priors) > 1e-3).all()

    # The loss holds the divergence from each user's own prior.
    users, losses = np.arange(4), []
    for beta in 0, 1:
        model.noise.manual_seed(0)
        losses.append(model.loss(users, beta))
    normal = torch.distributions.Normal
    posterior = normal(*(x[:4] for x in model.posterior()))
    divergence = torch.distributions.kl_divergence(posterior, normal(0, (priors / 2).exp()))
    assert (losses[1] - losses[0]).item() == pytest.approx(divergence.sum(1).mean().item(), 1e-3)


def test_idcf_is_biased_mf_plus_the_effect_of_the_mean_confounder():
    model = fit(IDCFModel, IDCF(vae_epochs=3, vae_items=25, **BRIEF), DATA)
    plain, effect = predictions(model.user, model.item), model.mean @ model.effect.T
    assert effect.abs().max() > 1e-3
    np.testing.assert_allclose(
        model.factors().score(np.arange(60)), (plain + effect).detach(), atol=1e-5
    )
    model.effect.data.zero_()
    np.testing.assert_allclose(model.factors().score(np.arange(60)), plain.detach(), atol=1e-5)


@pytest.mark.parametrize("clicks_only", [False, True])
def test_autodebias_loss_equals_the_sum_over_all_pairs(clicks_only):
    settings = AutoDebias(
        warmup_epochs=0, observed_rate=0.3, imputed_rate=0.3, clicks_only=clicks_only, **BRIEF
    )
    model = fit(AutoDebiasModel, settings, DATA)
    labels = labels_of(DATA.log).clamp_min(0 if clicks_only else -1)
    first, second, imputed = dense_meta(model.meta, labels)
    f = predictions(model.user, model.item)
    expected = (first * (f - labels) ** 2)[labels != 0].sum()
    expected += settings.imputation_weight * (second * (f - imputed) ** 2).sum()
    lengths = model.user[:, :-1].square().sum() + model.item[:, :-1].square().sum()
    (block,) = model.blocks()
    torch.testing.assert_close(model.loss(block), expected + settings.regularization / 2 * lengths)
    assert model.meta.observed.kind.any() != clicks_only


def test_autodebias_meta_gradient_matches_its_formula_and_finite_differences():
    step, model = 0.01, AutoDebiasModel(AutoDebias(lookahead=0.01), DATA).double()
    (block,) = model.blocks()
    first, *rest = (x.detach() for x in model.meta.on_pairs(block))

    def loss(weights):
        return model.weighted_loss(block, (weights, *rest), model.meta.elsewhere(block))

    (slopes,) = torch.autograd.grad(model.lookahead_loss(loss(first.requires_grad_())), first)
    now = [model.user, model.item]
    ahead = [x - step * g for x, g in zip(now, torch.autograd.grad(loss(first), now), strict=True)]
    random = labels_of(DATA.random_log)
    on_random = torch.autograd.grad(
        (predictions(*ahead) - random)[random != 0].square().sum(), ahead
    )
    for k in 0, 17, 500:
        nudge = 1e-5 * (torch.arange(len(first)) == k).double()
        above, below = (model.lookahead_loss(loss(first + x)) for x in (nudge, -nudge))
        f = predictions(*now)[block.users[block.rows[k]], block.items[block.columns[k]]]
        on_pair = torch.autograd.grad((f - block.labels[k]) ** 2, now)
        formula = -step * sum((a * b).sum() for a, b in zip(on_random, on_pair, strict=True))
        assert slopes[k].item() == pytest.approx(formula.item(), rel=1e-6)
        assert slopes[k].item() == pytest.approx((above - below).item() / 2e-5, rel=1e-4)


def test_random_impressions_reach_autodebias_only_through_its_meta_parameters():
    flipped = replace(
        DATA, random_log=replace(DATA.random_log, outcome=1 - DATA.random_log.outcome)
    )

    def scores(data, rate):
        rates = {"observed_rate": rate, "imputed_rate": rate, "label_rate": rate}
        return AutoDebias(warmup_epochs=0, **rates, **BRIEF).fit(data).score(np.arange(60))

    np.testing.assert_array_equal(scores(DATA, 1e-30), scores(flipped, 1e-30))
    assert np.abs(scores(DATA, 0.1) - scores(flipped, 0.1)).max() > 0.01


def test_autodebias_holds_its_weights_during_the_warm_up():
    settings = AutoDebias(warmup_epochs=3, **BRIEF)
    before, after = AutoDebiasModel(settings, DATA).meta, fit(AutoDebiasModel, settings, DATA).meta
    moved = [
        name for name, x in after.state_dict().items() if not x.equal(before.state_dict()[name])
    ]
    assert moved == ["label"]


@pytest.mark.parametrize("gamma", [0.05, 1.25])
def test_interds_target_lies_between_the_teachers_nearer_the_closer_one(gamma):
    generator = torch.Generator().manual_seed(0)
    biased, debiased, to_biased, to_debiased = torch.rand(4, 200, generator=generator).double()
    target = interpolate(biased, debiased, to_biased, to_debiased, gamma)
    assert ((target - biased) * (target - debiased) <= 0).all()
    assert (
        ((target - biased).abs() < (target - debiased).abs()) == (to_biased < to_debiased)
    ).all()
    average, zero = (biased + debiased) / 2, torch.zeros(200).double()
    torch.testing.assert_close(interpolate(biased, debiased, to_biased, to_debiased, 0), average)
    torch.testing.assert_close(interpolate(biased, debiased, zero, zero, gamma), average)


def test_interds_loss_follows_its_definition_and_sampling_estimates_it():
    data = replace(DATA, validation=ragged([[u % 40] for u in range(60)]))
    settings = InterD(unobserved_samples=None, unobserved_weight=9, biased=BRIEF, debiased=BRIEF)
    model = InterDModel(settings, data)
    model.user.data += 0.3
    f, biased, debiased = (
        predictions(x.user, x.item) for x in (model, model.biased, model.debiased)
    )
    y = labels_of(DATA.log, DATA.random_log)
    first, second, imputed = dense_meta(model.debiased.meta, y)
    seen = y != 0
    to_biased = torch.where(seen, biased - y, f - biased) ** 2
    fitted = first * (debiased - y) ** 2 + second * (debiased - imputed) ** 2
    to_debiased = torch.where(seen, fitted, second * (f - imputed) ** 2)
    gamma = torch.where(seen, settings.observed_gamma, settings.unobserved_gamma)
    omega = to_biased**gamma / (to_biased**gamma + to_debiased**gamma)
    errors = (f - omega * debiased - (1 - omega) * biased) ** 2
    expected = (errors[seen].sum() + 9 * errors[~seen].sum()).item()
    assert sum(model.losses()).item() == pytest.approx(expected, rel=1e-4)

    model.settings = settings.model_copy(update={"unobserved_samples": 1})
    draws = [sum(model.losses()).item() for _ in range(50)]
    assert np.ptp(draws) > 0 and np.mean(draws) == pytest.approx(expected, rel=0.03)
