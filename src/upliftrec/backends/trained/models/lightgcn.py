"""LightGCN (He et al., 2020)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, softplus

from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.models.inner import inner
from upliftrec.backends.trained.models.model import Model, array, penalty
from upliftrec.backends.trained.pairs import Clicks, batch_size
from upliftrec.backends.trained.settings import LightGCNSettings
from upliftrec.data.ragged import Ragged
from upliftrec.data.training import Training


class LightGCNModel(Model):
    """The graph's nodes are the users, then the items."""

    def __init__(self, settings: LightGCNSettings, data: Training) -> None:
        super().__init__(settings, data)
        self.settings, self.clicks = settings, Clicks(data.log, self.rng)
        self.n_users, n_nodes = data.log.n_users, data.log.n_users + data.log.n_items
        self.nodes = self.normal(n_nodes, settings.dimensions, 0.1)
        users, items = self.clicks.distinct.rows, self.clicks.distinct.values + self.n_users
        graph = Ragged.from_pairs(np.r_[users, items], np.r_[items, users], n_nodes)
        weights = (graph.lengths[graph.rows] * graph.lengths[graph.values]) ** -0.5
        self.neighbors = self.tensor(graph.values.astype(np.int64))
        self.starts = self.tensor(graph.indptr[:-1])
        self.weights = self.tensor(weights.astype(np.float32))

    def smooth(self, vectors: Tensor) -> Tensor:
        """The mean of E, ÂE, Â²E and so on."""
        total = vectors = vectors.detach().contiguous()
        for _ in range(self.settings.layers):
            vectors = embedding_bag(
                self.neighbors, vectors, self.starts, mode="sum", per_sample_weights=self.weights
            )
            total = total + vectors
        return total / (self.settings.layers + 1)

    def loss(self, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        final = _Symmetric.apply(self.nodes, self.smooth)
        items = torch.cat([positives, negatives]) + self.n_users
        positive, negative = inner(final, final, users.repeat(2), items).chunk(2)
        loss = softplus(negative - positive).mean()
        if weight := self.settings.regularization / len(users):
            loss = loss + weight * penalty(self.nodes, torch.cat([users, items]))
        return loss

    def losses(self) -> Iterator[Tensor]:
        clicks = self.clicks
        users = self.rng.choice(clicks.active, len(clicks))
        triples = users, clicks.positives(users), clicks.negatives(users, 1).ravel()
        # Every step smooths the whole graph, so few large steps are far cheaper than many small.
        for batch in self.batches(triples, batch_size(self.settings.batch_size, len(users), 8)):
            yield self.loss(*batch)

    def factors(self) -> Factors:
        final = array(self.smooth(self.nodes))
        return Factors(final[: self.n_users], final[self.n_users :], logistic=True)


class _Symmetric(torch.autograd.Function):
    """A symmetric linear map, which is its own derivative."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.function = function
        return function(vectors)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, None]:
        return ctx.function(slopes), None
