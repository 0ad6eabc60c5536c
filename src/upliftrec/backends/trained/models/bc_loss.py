"""BC Loss: a contrastive loss whose angular margin is wide where popularity explains little."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from upliftrec._native.threads import spans
from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.models.inner import gathered_inner, inner
from upliftrec.backends.trained.models.loop import make_optimizer, run_epoch
from upliftrec.backends.trained.models.model import Model, array, penalty
from upliftrec.backends.trained.pairs import Clicks, batch_size
from upliftrec.backends.trained.settings import BCLossSettings
from upliftrec.data.training import Training
from upliftrec.progress import track


def contrast(user: Tensor, item: Tensor, users: Tensor, items: Tensor) -> Tensor:
    """The cosine of each user with each item in their row of `items`."""
    rows = users[:, None].expand(items.shape).reshape(-1)
    return inner(normalize(user), normalize(item), rows, items.view(-1)).view(items.shape)


def info_nce(cosines: Tensor, temperature: float, margin: Tensor | None = None) -> Tensor:
    """The mean loss of picking column 0, once its angle is widened by `margin`."""
    if margin is not None:
        angle = cosines[:, 0].clamp(-1 + 1e-7, 1 - 1e-7).acos()
        cosines = torch.cat([(angle + margin).cos()[:, None], cosines[:, 1:]], 1)
    return -(cosines / temperature).log_softmax(1)[:, 0].mean()


class BCLossModel(Model):
    def __init__(self, settings: BCLossSettings, data: Training) -> None:
        super().__init__(settings, data)
        self.settings, self.clicks = settings, Clicks(data.log, self.rng)
        self.user = self.normal(data.log.n_users, settings.dimensions)
        self.item = self.normal(data.log.n_items, settings.dimensions)
        clicked = self.clicks.distinct
        self.user_degree, self.user_popularity = self._by_degree(clicked.lengths)
        item_degrees = np.bincount(clicked.values, minlength=data.log.n_items)
        self.item_degree, self.item_popularity = self._by_degree(item_degrees)
        optimizer = make_optimizer(settings, [self.user_popularity, self.item_popularity])
        epochs = settings.popularity_epochs
        for _ in track(range(epochs), "Learning popularity", epochs):
            run_epoch(self._popularity_losses(), optimizer)

    def learned(self) -> list[Tensor]:
        return [self.user, self.item]

    @torch.no_grad()
    def margin(self, users: Tensor, items: Tensor) -> Tensor:
        degrees = self.user_degree[users], self.item_degree[items]
        return 1 - gathered_inner(self.user_popularity, self.item_popularity, *degrees).sigmoid()

    def losses(self) -> Iterator[Tensor]:
        settings = self.settings
        for users, items in self._draws():
            cosines = contrast(self.user, self.item, users, items)
            loss = info_nce(cosines, settings.temperature, self.margin(users, items[:, 0]))
            lengths = penalty(self.user, users) + penalty(self.item, items.view(-1))
            weight = settings.regularization / len(users)
            yield (1 - settings.popularity_weight) * loss + weight * lengths

    def factors(self) -> Factors:
        return Factors(array(self.user), array(self.item))

    def _by_degree(self, degrees: np.ndarray) -> tuple[Tensor, torch.nn.Parameter]:
        """A code for each row's degree, and a vector for each code."""
        distinct, codes = np.unique(degrees, return_inverse=True)
        vectors = self.normal(len(distinct), self.settings.dimensions)
        return self.tensor(codes.astype(np.int32)), vectors

    def _popularity_losses(self) -> Iterator[Tensor]:
        for users, items in self._draws():
            item_degrees = self.item_degree.index_select(0, items.view(-1)).view(items.shape)
            cosines = contrast(
                self.user_popularity, self.item_popularity, self.user_degree[users], item_degrees
            )
            loss = info_nce(cosines, self.settings.popularity_temperature)
            yield self.settings.popularity_weight * loss

    def _draws(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Batches of users, each with a row that holds a click and then its negatives."""
        clicks = self.clicks
        order = self.rng.permutation(np.resize(self.rng.permutation(clicks.active), len(clicks)))
        for span in spans(len(order), batch_size(self.settings.batch_size, len(order))):
            users = order[span]
            negatives = clicks.negatives(users, self.settings.negatives)
            items = np.column_stack([clicks.positives(users), negatives])
            yield self.tensor(users), self.tensor(items)
