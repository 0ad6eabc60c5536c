"""AutoDebias: learn how to weight and impute the log, so that a step helps on random data."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from upliftrec.backends.trained.models.blockwise import Block, BlockwiseModel
from upliftrec.backends.trained.models.inner import gathered_inner
from upliftrec.backends.trained.models.model import Model, with_biases
from upliftrec.backends.trained.pairs import observed_pairs
from upliftrec.backends.trained.settings import AutoDebiasSettings
from upliftrec.data.training import Training

UNOBSERVED = 1
"""The code of y = 0. A label y has code y + 1."""


class Weights(nn.Module):
    """exp((a_user + a_item + a_kind) / 5), which is a product of three factors."""

    def __init__(self, model: Model, n_users: int, n_items: int, n_kinds: int) -> None:
        super().__init__()
        self.user = model.parameter(model.rng.normal(0, (2 / n_users) ** 0.5, n_users))
        self.item = model.parameter(model.rng.normal(0, (2 / n_items) ** 0.5, n_items))
        self.kind = model.parameter(np.zeros(n_kinds))

    def forward(self, block: Block) -> tuple[Tensor, Tensor, Tensor]:
        """The factors of the block's users, of its items, and of each kind of pair."""
        user, item = self.user.index_select(0, block.users), self.item.index_select(0, block.items)
        return (user / 5).exp(), (item / 5).exp(), (self.kind / 5).exp()


class Meta(nn.Module):
    """The meta-parameters φ."""

    def __init__(self, model: Model, n_users: int, n_items: int) -> None:
        super().__init__()
        self.observed = Weights(model, n_users, n_items, 3)
        self.imputed = Weights(model, n_users, n_items, 2)
        self.label = model.parameter(np.zeros(3))

    def on_pairs(self, block: Block) -> tuple[Tensor, Tensor, Tensor]:
        """w¹, w² and m for the block's observed pairs."""
        codes = block.labels.int() + 1
        user, item, kind = self.observed(block)
        first = _product(user, item, block) * kind.index_select(0, codes)
        user, item, kind = self.imputed(block)
        second = _product(user, item, block) * kind[1]
        return first, second, self.label.tanh().index_select(0, codes)

    def elsewhere(self, block: Block) -> tuple[Tensor, Tensor, Tensor]:
        """For unobserved pairs: the user's and the item's factors of w², and m."""
        user, item, kind = self.imputed(block)
        return user * kind[0], item, self.label[UNOBSERVED].tanh()


class AutoDebiasModel(BlockwiseModel):
    settings: AutoDebiasSettings

    def __init__(self, settings: AutoDebiasSettings, data: Training) -> None:
        pairs = observed_pairs(data.log)
        if settings.clicks_only:
            pairs = pairs.take(np.flatnonzero(pairs.label))
        super().__init__(settings, data, pairs)
        assert data.random_log is not None
        users, items, labels = observed_pairs(data.random_log)
        self.random = self.tensor(users), self.tensor(items), self.tensor(2 * labels - 1)
        self.meta = meta = Meta(self, data.log.n_users, data.log.n_items)
        meta.observed.kind.requires_grad_(not settings.clicks_only)
        groups = [
            (meta.observed.parameters(), settings.observed_rate, settings.observed_decay),
            (meta.imputed.parameters(), settings.imputed_rate, settings.imputed_decay),
            ([meta.label], settings.label_rate, settings.label_decay),
        ]
        self.meta_optimizer = torch.optim.Adam(
            [{"params": group, "lr": rate, "weight_decay": decay} for group, rate, decay in groups],
            fused=True,
        )
        self.epoch = 0

    def losses(self) -> Iterator[Tensor]:
        self.epoch += 1
        moving = [x for x in self.meta.parameters() if x.requires_grad]
        if self.epoch <= self.settings.warmup_epochs:
            moving = [self.meta.label]
        for block in self.blocks():
            self.meta_optimizer.zero_grad()
            self.lookahead_loss(self.loss(block)).backward(inputs=moving)
            self.meta_optimizer.step()
            with torch.no_grad():
                frozen = self.meta.on_pairs(block), self.meta.elsewhere(block)
            yield self.weighted_loss(block, *frozen)

    def loss(self, block: Block) -> Tensor:
        return self.weighted_loss(block, self.meta.on_pairs(block), self.meta.elsewhere(block))

    def weighted_loss(
        self, block: Block, on_pairs: tuple[Tensor, ...], elsewhere: tuple[Tensor, ...]
    ) -> Tensor:
        (first, second, imputed), (by_user, by_item, default) = on_pairs, elsewhere
        user, item = self.sides(block)
        predicted = gathered_inner(user, item, block.rows, block.columns)
        # Were no pair observed, w² would factorise and m be constant. Two small Gram matrices
        # then give the sum over all pairs, and only the observed ones need correcting.
        shifted = torch.cat([user[:, :-2], user[:, -2:-1] - default, user[:, -1:]], 1)
        everywhere = ((shifted.T * by_user) @ shifted * ((item.T * by_item) @ item)).sum()
        counted = _product(by_user, by_item, block) @ (predicted - default).square()
        imputation = everywhere - counted + second @ (predicted - imputed).square()
        loss = first @ (predicted - block.labels).square() + self.penalty(user, item)
        return loss + self.settings.imputation_weight * imputation

    def lookahead_loss(self, loss: Tensor) -> Tensor:
        """The error on the random impressions after a trial step down `loss`."""
        to_user, to_item = torch.autograd.grad(loss, [self.user, self.item], create_graph=True)
        step = self.settings.lookahead
        user, item = with_biases(self.user - step * to_user, self.item - step * to_item)
        users, items, labels = self.random
        return (gathered_inner(user, item, users, items) - labels).square().sum()


def _product(by_user: Tensor, by_item: Tensor, block: Block) -> Tensor:
    return by_user.index_select(0, block.rows) * by_item.index_select(0, block.columns)
