"""A factorisation machine, whose features each belong to the user or to the item."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, embedding_bag

from upliftrec._native.arrays import Floats, Ints
from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.models.model import Model, array
from upliftrec.backends.trained.pairs import Clicks, batch_size
from upliftrec.backends.trained.settings import FMSettings
from upliftrec.data.ragged import Ragged
from upliftrec.data.training import Training


class Ids(nn.Module):
    """A vector v and a weight w for each user, or for each item."""

    def __init__(self, model: Model, count: int, dimensions: int) -> None:
        super().__init__()
        self.vector = model.normal(count, dimensions, 0.01)
        self.weight = model.parameter(np.zeros(count))

    def forward(self, rows: Tensor) -> list[Tensor]:
        """Σxv, Σ(xv)² and Σwx over each row's features."""
        vectors = self.vector.index_select(0, rows)
        return [vectors, vectors * vectors, self.weight.index_select(0, rows)]


class Features(Ids):
    """The same for features. Row r has those of set `set_of[r]`, each with that set's value."""

    def __init__(
        self, model: Model, sets: Ragged, set_of: Ints, values: Floats, dimensions: int
    ) -> None:
        super().__init__(model, int(sets.values.max()) + 1, dimensions)
        self.codes = model.tensor(sets.values.astype(np.int64))
        self.starts, self.set_of = model.tensor(sets.indptr[:-1]), model.tensor(set_of)
        self.values = model.tensor(values.astype(np.float32)[:, None])

    def forward(self, rows: Tensor) -> list[Tensor]:
        table = torch.cat([self.vector, self.vector * self.vector, self.weight[:, None]], 1)
        sums = embedding_bag(self.codes, table, self.starts, mode="sum") * self.values
        total, squares, linear = sums.split(self.vector.shape[1], 1)
        sets = self.set_of.index_select(0, rows)
        return [x.index_select(0, sets) for x in (total, squares * self.values, linear[:, 0])]


class FMModel(Model):
    def __init__(self, settings: FMSettings, data: Training) -> None:
        super().__init__(settings, data)
        self.settings, self.clicks = settings, Clicks(data.log, self.rng)
        size, categories = settings.dimensions, data.catalog.categories
        self.user_ids = Ids(self, data.log.n_users, size)
        self.item_ids = Ids(self, data.log.n_items, size)
        self.user, self.item = [self.user_ids], [self.item_ids]
        if settings.categories and data.catalog.categorised:
            values = np.round(1 / categories.sets.lengths, 2)
            self.item.append(Features(self, categories.sets, categories.set_of, values, size))
        for side, rows in (self.user, data.user_features), (self.item, data.catalog.features):
            if settings.features and rows is not None and len(rows.values):
                side.append(Features(self, rows, np.arange(len(rows)), np.ones(len(rows)), size))
        self.features = nn.ModuleList(self.user[1:] + self.item[1:])
        self.offset = self.parameter(np.zeros(1))
        self.norm = nn.BatchNorm1d(size, device=self.device)

    def learned(self) -> list[dict[str, object]]:
        fields = self.user + self.item
        decay = self.settings.regularization
        return [
            {"params": [field.vector for field in fields], "weight_decay": decay},
            {"params": [self.offset, *self.norm.parameters(), *(x.weight for x in fields)]},
        ]

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        parts = [field(users) for field in self.user] + [field(items) for field in self.item]
        _, interaction, linear = _combine(parts)
        if self.settings.batch_norm:
            interaction = self.norm(interaction)
        keep = 1 - self.settings.dropout if self.training else 1
        if keep < 1:
            noise = torch.rand(interaction.shape, generator=self.noise, device=self.device)
            interaction = interaction * noise.lt_(keep)
        return self.offset + linear + interaction.sum(1) / keep

    def losses(self) -> Iterator[Tensor]:
        clicks = self.clicks
        pairs = clicks.with_negatives(clicks.user, clicks.item, self.settings.negatives)
        total = len(pairs.user)
        size = min(batch_size(self.settings.batch_size, total), total)
        batches = self.batches(pairs.take(self.rng.permutation(total)), size)
        for users, items, labels in islice(batches, total // size):
            logits = self.logits(users, items)
            yield binary_cross_entropy_with_logits(logits, labels, reduction="sum")

    @torch.no_grad()
    def factors(self) -> Factors:
        # With its running statistics, batch normalisation only scales and shifts each dimension.
        norm, dimensions = self.norm, self.settings.dimensions
        scale, offset = self.offset.new_ones(dimensions), self.offset.clone()
        if self.settings.batch_norm:
            assert norm.running_var is not None and norm.running_mean is not None
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            offset += (norm.bias - scale * norm.running_mean).sum()
        user, user_bias = self._whole_side(self.user, scale)
        item, item_bias = self._whole_side(self.item, scale)
        # The ids' own vectors lead, as the embeddings, and later columns correct their product.
        user_id, item_id = self.user_ids.vector, self.item_ids.vector
        left = [user_id, user_id, user_bias + offset, torch.ones_like(user_bias)]
        right = [item_id, scale * item - item_id, torch.ones_like(item_bias), item_bias]
        if len(self.user) > 1:
            left.append(user - user_id)
            right.append(scale * item)
        return Factors(array(torch.cat(left, 1)), array(torch.cat(right, 1)), True, dimensions)

    def _whole_side(self, fields: list[Ids], scale: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's Σxv, and the part of the logit that the other side does not touch."""
        rows = torch.arange(len(fields[0].vector), device=self.device)
        total, interaction, linear = _combine([field(rows) for field in fields])
        return total, (linear + interaction @ scale)[:, None]


def _combine(parts: list[list[Tensor]]) -> tuple[Tensor, Tensor, Tensor]:
    """Σxv, the interaction h and Σwx, over several fields."""
    total, squares, linear = (sum(rest, first) for first, *rest in zip(*parts, strict=True))
    return total, (total * total - squares) / 2, linear
