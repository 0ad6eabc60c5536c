"""A factorisation machine, whose fields each belong to the user or to the item."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from upliftrec.backends.factors import Factors
from upliftrec.backends.protocol import Training
from upliftrec.backends.trained.models.model import Model, array
from upliftrec.backends.trained.pairs import Clicks, batch_size
from upliftrec.backends.trained.plain import FM
from upliftrec.core.arrays import Floats
from upliftrec.core.ragged import Ragged

Field = tuple[Ragged, Floats]
"""Each row's feature codes, and the value that all of a row's features take."""


class Side(nn.Module):
    """The features of all users, or of all items. Ids come first, and the rest are padded."""

    def __init__(self, model: Model, n_rows: int, fields: list[Field], dimensions: int) -> None:
        super().__init__()
        codes, values = [np.arange(n_rows)[:, None]], [np.ones((n_rows, 1))]
        n_features = n_rows
        for features, value in fields:
            filled = np.arange(features.lengths.max(initial=0)) < features.lengths[:, None]
            codes.append(np.zeros(filled.shape, np.int64))
            codes[-1][filled] = n_features + features.values
            values.append(filled * value[:, None])
            n_features += int(features.values.max(initial=-1)) + 1
        self.codes = model.tensor(np.hstack(codes))
        self.values = model.tensor(np.hstack(values).astype(np.float32))
        self.vector = model.normal(n_features, dimensions, 0.01)
        self.bias = model.parameter(np.zeros(n_features))

    def forward(self, rows: Tensor | None = None) -> list[Tensor]:
        """For each row: Σxv, the interaction of its features among themselves, and Σwx."""
        if rows is not None and len(rows) > len(self.codes):
            return [part.index_select(0, rows) for part in self()]
        codes = self.codes if rows is None else self.codes.index_select(0, rows)
        values = self.values if rows is None else self.values.index_select(0, rows)
        linear = (self.bias.take(codes) * values).sum(1)
        vectors = self.vector.index_select(0, codes.view(-1))
        if codes.shape[1] == 1:
            return [vectors, vectors.new_zeros(len(codes), 1), linear]
        vectors = vectors.view(*codes.shape, -1) * values[..., None]
        total = vectors.sum(1)
        return [total, (total * total - (vectors * vectors).sum(1)) / 2, linear]


class FMModel(Model):
    def __init__(self, settings: FM, data: Training) -> None:
        super().__init__(settings, data)
        self.settings, self.clicks = settings, Clicks(data.log, self.rng)
        n_users, n_items = data.log.n_users, data.log.n_items
        user_fields: list[Field] = []
        item_fields: list[Field] = []
        if settings.categories and data.catalog.categorised:
            categories = data.catalog.categories.per_item()
            item_fields.append((categories, np.round(1 / categories.lengths, 2)))
        if settings.features:
            item_fields.append((data.catalog.features, np.ones(n_items)))
            if data.user_features is not None:
                user_fields.append((data.user_features, np.ones(n_users)))
        self.user = Side(self, n_users, user_fields, settings.dimensions)
        self.item = Side(self, n_items, item_fields, settings.dimensions)
        self.offset = self.parameter(np.zeros(1))
        self.norm = nn.BatchNorm1d(settings.dimensions, device=self.device)

    def learned(self) -> list[dict[str, object]]:
        vectors = [self.user.vector, self.item.vector]
        rest = [self.user.bias, self.item.bias, self.offset, *self.norm.parameters()]
        return [{"params": vectors, "weight_decay": self.settings.regularization}, {"params": rest}]

    def logits(self, users: Tensor, items: Tensor) -> Tensor:
        user, user_own, user_linear = self.user(users)
        item, item_own, item_linear = self.item(items)
        interaction = torch.addcmul(user_own + item_own, user, item)
        if self.settings.batch_norm:
            interaction = self.norm(interaction)
        keep = 1 - self.settings.dropout if self.training else 1
        if keep < 1:
            kept = self.rng.random(interaction.shape, np.float32) < keep
            interaction = interaction * self.tensor(kept.astype(np.float32))
        return self.offset + user_linear + item_linear + interaction.sum(1) / keep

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
        scale, offset = self.offset.new_ones(dimensions), self.offset + 0
        if self.settings.batch_norm:
            assert norm.running_var is not None and norm.running_mean is not None
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            offset += (norm.bias - scale * norm.running_mean).sum()
        user, user_own, user_linear = self.user()
        item, item_own, item_linear = self.item()
        user_bias = (offset + user_linear + (user_own * scale).sum(1))[:, None]
        item_bias = (item_linear + (item_own * scale).sum(1))[:, None]
        # The ids' own vectors lead, as the embeddings, and later columns correct their product.
        user_id, item_id = self.user.vector[: len(user)], self.item.vector[: len(item)]
        left = [user_id, user_id, user_bias, torch.ones_like(user_bias)]
        right = [item_id, scale * item - item_id, torch.ones_like(item_bias), item_bias]
        if self.user.codes.shape[1] > 1:
            left.append(user - user_id)
            right.append(scale * item)
        return Factors(array(torch.cat(left, 1)), array(torch.cat(right, 1)), True, dimensions)
