"""Inverse propensity scoring, of clicks alone and of whole impressions."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor
from torch.nn.functional import softplus

from upliftrec._native.arrays import Floats
from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.models.blockwise import BlockwiseModel
from upliftrec.backends.trained.models.inner import inner
from upliftrec.backends.trained.models.model import Model, array, weight_decay
from upliftrec.backends.trained.pairs import Clicks, batch_size, observed_pairs
from upliftrec.backends.trained.settings import ExplicitIPSSettings, IPSSettings
from upliftrec.data.training import Training


def unbiased_loss(logits: Tensor, weighted_clicks: Tensor, form: str) -> Tensor:
    """Each pair's (y/θ)·δ₁ + (1 - y/θ)·δ₀, given y/θ."""
    if form == "log":
        return softplus(logits) - weighted_clicks * logits
    chance = logits.sigmoid()
    return chance * chance + weighted_clicks * (1 - 2 * chance)


class IPSModel(Model):
    def __init__(self, settings: IPSSettings, data: Training) -> None:
        super().__init__(settings, data)
        self.settings, self.clicks = settings, Clicks(data.log, self.rng)
        self.user = self.normal(data.log.n_users, settings.dimensions)
        self.item = self.normal(data.log.n_items, settings.dimensions)
        counts = np.bincount(self.clicks.distinct.values, minlength=data.log.n_items)
        self.propensity = np.maximum(np.sqrt(counts / counts.max()), settings.propensity_floor)
        self.unlabelled = np.cumsum(data.log.n_items - self.clicks.distinct.lengths)

    def learned(self) -> list[dict[str, object]]:
        decay = weight_decay(self.settings.regularization, 0.015, self.user, self.item)
        return [{"params": [self.user, self.item], "weight_decay": decay}]

    def losses(self) -> Iterator[Tensor]:
        clicks, settings = self.clicks, self.settings
        half = batch_size(settings.batch_size, 2 * len(clicks)) // 2
        for _ in range(settings.steps or -(-len(clicks) // half)):
            rows = self.rng.integers(len(clicks), size=half)
            cells = np.sort(self.rng.integers(self.unlabelled[-1], size=half))
            others = np.searchsorted(self.unlabelled, cells, side="right").astype(np.int32)
            users = np.concatenate([clicks.user[rows], others])
            items = np.concatenate([clicks.item[rows], clicks.negatives(others, 1).ravel()])
            weighted = np.zeros(2 * half, np.float32)
            weighted[:half] = 1 / self.propensity[items[:half]]
            logits = inner(self.user, self.item, self.tensor(users), self.tensor(items))
            yield unbiased_loss(logits, self.tensor(weighted), settings.loss).mean()

    def factors(self) -> Factors:
        return Factors(array(self.user), array(self.item), logistic=True)


class ExplicitIPSModel(BlockwiseModel):
    def __init__(
        self, settings: ExplicitIPSSettings, data: Training, propensities: Floats | None = None
    ) -> None:
        super().__init__(settings, data)
        users, items, labels = self.pairs
        if propensities is not None:
            chance = propensities[users, items]
        else:
            # Bayes' rule: Pr(observed | y) = Pr(y, observed) / Pr(y).
            assert data.random_log is not None
            at_random = np.bincount(observed_pairs(data.random_log).label > 0, minlength=2)
            joint = np.bincount(labels > 0, minlength=2) / (data.log.n_users * data.log.n_items)
            chance = (joint * at_random.sum() / np.maximum(at_random, 1))[labels.astype(int)]
        self.weights = self.tensor((1 / chance).astype(np.float32))
