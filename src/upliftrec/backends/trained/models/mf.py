"""Logistic matrix factorisation."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from upliftrec._native.threads import spans
from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.models.inner import inner
from upliftrec.backends.trained.models.model import Model, array, penalty
from upliftrec.backends.trained.pairs import Clicks, batch_size
from upliftrec.backends.trained.settings import MFSettings
from upliftrec.data.training import Training


class MFModel(Model):
    def __init__(self, settings: MFSettings, data: Training) -> None:
        super().__init__(settings, data)
        self.settings, self.clicks = settings, Clicks(data.log, self.rng)
        self.user = self.normal(data.log.n_users, settings.dimensions, 0.01)
        self.item = self.normal(data.log.n_items, settings.dimensions, 0.01)

    def losses(self) -> Iterator[Tensor]:
        size = self.settings.block_users
        return self._by_blocks(size) if size else self._by_pairs()

    def loss(self, user: Tensor, rows: Tensor, items: Tensor, labels: Tensor) -> Tensor:
        loss = binary_cross_entropy_with_logits(inner(user, self.item, rows, items), labels)
        if weight := self.settings.regularization / len(labels):
            loss = loss + weight * (penalty(user, rows) + penalty(self.item, items))
        return loss

    def factors(self) -> Factors:
        return Factors(array(self.user), array(self.item), logistic=True)

    def _by_pairs(self) -> Iterator[Tensor]:
        clicks = self.clicks
        pairs = clicks.with_negatives(clicks.user, clicks.item, self.settings.negatives)
        pairs = pairs.take(self.rng.permutation(len(pairs.user)))
        for batch in self.batches(pairs, batch_size(self.settings.batch_size, len(pairs.user))):
            yield self.loss(self.user, *batch)

    def _by_blocks(self, size: int) -> Iterator[Tensor]:
        """A block's pairs fill much of its users x items, so one matrix product scores them all."""
        order = self.rng.permutation(self.clicks.active)
        for span in spans(len(order), size):
            users = order[span]
            clicks = self.clicks.rows.take(users)
            count = self.settings.negatives
            _, items, labels = self.clicks.with_negatives(users[clicks.rows], clicks.values, count)
            rows = np.repeat(clicks.rows, count + 1)
            block = self.user.index_select(0, self.tensor(users))
            yield self.loss(block, *map(self.tensor, (rows, items, labels)))
