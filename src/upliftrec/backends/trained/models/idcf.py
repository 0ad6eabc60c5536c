"""iDCF: infer each user's confounder from what they were shown, then control for it."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, leaky_relu, linear, mse_loss

from upliftrec._native.arrays import Ints
from upliftrec._native.threads import spans
from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.models.inner import inner
from upliftrec.backends.trained.models.loop import keep_best, run_epoch
from upliftrec.backends.trained.models.model import Model, array, weight_decay, with_biases
from upliftrec.backends.trained.pairs import Clicks, Pairs, batch_size, observed_pairs
from upliftrec.backends.trained.settings import IDCFSettings
from upliftrec.data.ragged import Ragged
from upliftrec.data.training import Training

_HIDDEN = 64
_DRAWS = 10


class Network(nn.Module):
    """One hidden layer, initialised as PyTorch's own are but from the model's generator."""

    def __init__(self, model: Model, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            model.parameter(model.rng.uniform(-1, 1, shape) / fan_in**0.5)
            for fan_in, fan_out in ((inputs, _HIDDEN), (_HIDDEN, outputs))
            for shape in ((fan_out, fan_in), fan_out)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        first, first_bias, second, second_bias = self.weights
        return linear(leaky_relu(linear(inputs, first, first_bias), 0.2), second, second_bias)


class Confounder(Model):
    """A variational autoencoder of exposure, whose prior depends on the user's features."""

    def __init__(self, settings: IDCFSettings, data: Training, shown: Ragged) -> None:
        super().__init__(settings, data)
        assert data.user_features is not None
        self.settings, self.features = settings, data.user_features
        self.n_features = int(self.features.values.max()) + 1
        counts = np.bincount(shown.values, minlength=data.log.n_items)
        rank = np.argsort(np.argsort(-counts, kind="stable"))[shown.values]
        self.n_items = min(settings.vae_items, len(counts))
        kept = rank < self.n_items
        self.shown = Ragged.from_pairs(shown.rows[kept], rank[kept], len(shown))
        self.prior = Network(self, self.n_features, settings.latent)
        self.mean = Network(self, self.n_items + self.n_features, settings.latent)
        self.log_variance = Network(self, self.n_items + self.n_features, settings.latent)
        self.decoder = Network(self, settings.latent, self.n_items)
        order = self.rng.permutation(len(shown))
        self.held, self.users = order[: len(order) // 5], order[len(order) // 5 :]
        self.steps = 0

    def learn(self) -> None:
        settings = self.settings
        optimizer = torch.optim.Adam(
            self.parameters(), settings.vae_learning_rate, weight_decay=1e-6, fused=True
        )

        def advance(epoch: int) -> float:
            run_epoch(self.losses(), optimizer)
            with torch.no_grad():
                batches = self._split(self.held if len(self.held) else self.users)
                return -sum(float(self.loss(users, 1.0)) * len(users) for users in batches)

        stage = "Inferring confounders"
        keep_best(self, advance, settings.vae_epochs, settings.vae_patience, stage)

    def losses(self) -> Iterator[Tensor]:
        batches = self._split(self.rng.permutation(self.users))
        for users in batches:
            beta = min(1.0, self.steps / (0.2 * self.settings.vae_epochs * len(batches)))
            self.steps += 1
            norms = torch.stack([torch.linalg.vector_norm(x) for x in self.parameters()])
            yield self.loss(users, beta) + 0.01 * norms.sum()

    def loss(self, users: Ints, beta: float) -> Tensor:
        shown, features, mean, log_variance = self._encode(users)
        noise = torch.randn(mean.shape, generator=self.noise, device=self.device)
        logits = self.decoder(mean + noise * (log_variance / 2).exp())
        error = binary_cross_entropy_with_logits(logits, shown, reduction="sum")
        prior = self.prior(features)
        divergence = prior - log_variance + (log_variance.exp() + mean * mean) / prior.exp() - 1
        return (error + beta * divergence.sum() / 2) / len(users)

    @torch.no_grad()
    def posterior(self) -> tuple[Tensor, Tensor]:
        """Every user's mean and standard deviation."""
        parts = [self._encode(users)[2:] for users in self._split(np.arange(len(self.shown)))]
        mean, log_variance = map(torch.cat, zip(*parts, strict=True))
        return mean, (log_variance / 2).exp()

    def _split(self, users: Ints) -> list[Ints]:
        return [users[span] for span in spans(len(users), self.settings.vae_batch_size)]

    def _encode(self, users: Ints) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        inputs = torch.zeros(len(users), self.n_items + self.n_features, device=self.device)
        for table, start in (self.shown, 0), (self.features, self.n_items):
            rows = table.take(users)
            inputs[self.tensor(rows.rows), self.tensor(start + rows.values)] = 1
        shown, features = inputs.split([self.n_items, self.n_features], 1)
        return shown, features, self.mean(inputs), self.log_variance(inputs)


class IDCFModel(Model):
    def __init__(self, settings: IDCFSettings, data: Training) -> None:
        super().__init__(settings, data)
        self.settings, self.clicks = settings, Clicks(data.log, self.rng)
        self.pairs = observed_pairs(data.log)
        n_users, n_items = data.log.n_users, data.log.n_items
        shown = Ragged.from_pairs(self.pairs.user, self.pairs.item, n_users)
        confounder = Confounder(settings, data, shown)
        confounder.learn()
        self.mean, self.deviation = confounder.posterior()
        if settings.rescale:
            length = (self.mean.square() + self.deviation.square()).sum(1).mean().sqrt()
            self.mean, self.deviation = self.mean / length, self.deviation / length
        # The last column of the first two tables is the bias.
        self.user = self._uniform(n_users, settings.dimensions + 1)
        self.item = self._uniform(n_items, settings.dimensions + 1)
        self.effect = self._uniform(n_items, settings.latent)

    def learned(self) -> list[dict[str, object]]:
        decay = weight_decay(self.settings.regularization, 0.1, self.user, self.item)
        return [{"params": list(self.parameters()), "weight_decay": decay}]

    def losses(self) -> Iterator[Tensor]:
        pairs, clicks = self.pairs, self.clicks
        if count := self.settings.negatives:
            items = clicks.negatives(clicks.user, count).ravel()
            labels = np.zeros(len(items), np.float32)
            pairs = pairs.join(Pairs(clicks.user.repeat(count), items, labels))
        pairs = pairs.take(self.rng.permutation(len(pairs.user)))
        size = batch_size(self.settings.batch_size, len(pairs.user))
        for users, columns, targets in self.batches(pairs, size):
            # The mean of several normal draws is one draw with a smaller deviation.
            noise = torch.randn(self.mean.shape, generator=self.noise, device=self.device)
            sides = self._sides(self.mean + noise * self.deviation / _DRAWS**0.5)
            yield mse_loss(inner(*sides, users, columns), targets)

    def factors(self) -> Factors:
        user, item = self._sides(self.mean)
        return Factors(array(user), array(item), dimensions=self.settings.dimensions)

    def _sides(self, confounders: Tensor) -> tuple[Tensor, Tensor]:
        user, item = with_biases(self.user, self.item)
        return torch.cat([user, confounders], 1), torch.cat([item, self.effect], 1)

    def _uniform(self, rows: int, columns: int) -> nn.Parameter:
        return self.parameter(self.rng.uniform(-0.01, 0.01, (rows, columns)))
