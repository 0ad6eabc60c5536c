"""Factors and biases fitted to labels of ±1, one block of users x items at a time."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from torch import Tensor

from upliftrec._native.threads import spans
from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.models.inner import inner
from upliftrec.backends.trained.models.model import Model, array, with_biases
from upliftrec.backends.trained.pairs import Pairs, observed_pairs
from upliftrec.backends.trained.settings import BlockwiseSettings
from upliftrec.data.ragged import offsets
from upliftrec.data.training import Training

_PAIRS_PER_BLOCK = 16_384
_MAX_BLOCKS = 16


class Block(NamedTuple):
    """Some users, some items, and the observed pairs among them."""

    users: Tensor
    items: Tensor
    pairs: Tensor
    """Positions in the model's pairs."""
    rows: Tensor
    """Each pair's position in `users`."""
    columns: Tensor
    """Each pair's position in `items`."""
    labels: Tensor
    """+1 for a click, else -1."""


class BlockwiseModel(Model):
    """Minimises Σ weight·(f - y)² + λR. The last column of each table is the bias."""

    def __init__(
        self, settings: BlockwiseSettings, data: Training, pairs: Pairs | None = None
    ) -> None:
        super().__init__(settings, data)
        self.settings = settings
        self.pairs = observed_pairs(data.log) if pairs is None else pairs
        self.weights = self.tensor(np.ones_like(self.pairs.label))
        n_users, n_items = data.log.n_users, data.log.n_items
        self.user = self.normal(n_users, settings.dimensions + 1, (2 / n_users) ** 0.5)
        self.item = self.normal(n_items, settings.dimensions + 1, (2 / n_items) ** 0.5)

    def losses(self) -> Iterator[Tensor]:
        return map(self.loss, self.blocks())

    def loss(self, block: Block) -> Tensor:
        user, item = self.sides(block)
        errors = inner(user, item, block.rows, block.columns) - block.labels
        return self.weights[block.pairs] @ (errors * errors) + self.penalty(user, item)

    def sides(self, block: Block) -> tuple[Tensor, Tensor]:
        """Rows for the block's users and items, whose inner products are the predictions."""
        user, item = self.user.index_select(0, block.users), self.item.index_select(0, block.items)
        return with_biases(user, item)

    def penalty(self, user: Tensor, item: Tensor) -> Tensor:
        """λR for a block's sides. Biases go free."""
        squares = user[:, :-2].square().sum() + item[:, :-2].square().sum()
        return self.settings.regularization / 2 * squares

    def factors(self) -> Factors:
        user, item = with_biases(self.user, self.item)
        return Factors(array(user), array(item), dimensions=self.settings.dimensions)

    def blocks(self) -> Iterator[Block]:
        """A fresh random tiling of all users x items."""
        pairs, n_users, n_items = self.pairs, len(self.user), len(self.item)
        n_blocks = min(_MAX_BLOCKS, len(pairs.user) // _PAIRS_PER_BLOCK + 1)
        height = self.settings.block_users or -(-n_users // n_blocks)
        width = self.settings.block_items or n_items
        users, items = self.rng.permutation(n_users), self.rng.permutation(n_items)
        down, rows = np.divmod(np.argsort(users).astype(np.int32)[pairs.user], height)
        across, columns = np.divmod(np.argsort(items).astype(np.int32)[pairs.item], width)
        tiles = list(product(spans(n_users, height), spans(n_items, width)))
        tile = down * -(-n_items // width) + across
        order = np.argsort(tile.astype(np.min_scalar_type(len(tiles))), kind="stable")
        starts = offsets(np.bincount(tile, minlength=len(tiles)))
        observed = order, rows[order], columns[order], 2 * pairs.label[order] - 1
        for k, (some_users, some_items) in enumerate(tiles):
            parts = (column[starts[k] : starts[k + 1]] for column in observed)
            yield Block(*map(self.tensor, (users[some_users], items[some_items], *parts)))
