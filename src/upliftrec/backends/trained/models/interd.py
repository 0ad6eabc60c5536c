"""InterD: distil a biased and a debiased teacher, trusting each where it is the closer."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from upliftrec.backends.trained.models.autodebias import AutoDebiasModel
from upliftrec.backends.trained.models.blockwise import Block, BlockwiseModel
from upliftrec.backends.trained.models.inner import inner
from upliftrec.backends.trained.models.loop import fit
from upliftrec.backends.trained.models.model import array
from upliftrec.backends.trained.pairs import observed_pairs
from upliftrec.backends.trained.settings import InterDSettings
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import offsets
from upliftrec.data.training import Training


def interpolate(
    biased: Tensor, debiased: Tensor, to_biased: Tensor, to_debiased: Tensor, gamma: float
) -> Tensor:
    """ωf_D + (1 - ω)f_B, where ω = d_B^γ / (d_B^γ + d_D^γ), or ½ if both distances vanish."""
    ratio = to_biased.clamp_min(1e-20).log() - to_debiased.clamp_min(1e-20).log()
    return torch.lerp(biased, debiased, (gamma * ratio).sigmoid())


class InterDModel(BlockwiseModel):
    settings: InterDSettings

    def __init__(self, settings: InterDSettings, data: Training) -> None:
        assert data.random_log is not None
        both = replace(data, log=_joined(data.log, data.random_log))
        super().__init__(settings, both)
        shared = {"dimensions": settings.dimensions, "device": settings.device}
        self.biased = fit(BlockwiseModel, settings.biased.model_copy(update=shared), both)
        self.debiased = fit(AutoDebiasModel, settings.debiased.model_copy(update=shared), data)
        self.biased.requires_grad_(False)
        self.debiased.requires_grad_(False)
        start = self.biased if settings.start == "biased" else self.debiased
        self.user.data, self.item.data = start.user.clone(), start.item.clone()

    def loss(self, block: Block) -> Tensor:
        settings, meta = self.settings, self.debiased.meta
        sides = [model.sides(block) for model in (self, self.biased, self.debiased)]

        student, biased, debiased = (inner(*pair, block.rows, block.columns) for pair in sides)
        first, second, imputed = meta.on_pairs(block)
        to_biased = (biased - block.labels).square()
        to_debiased = first * (debiased - block.labels) ** 2 + second * (debiased - imputed) ** 2
        target = interpolate(biased, debiased, to_biased, to_debiased, settings.observed_gamma)
        loss = (student - target).square().sum() + self.penalty(*sides[0])

        rows, columns, scale = self.unobserved(block)
        student, biased, debiased = (inner(*pair, rows, columns) for pair in sides)
        by_user, by_item, imputed = meta.elsewhere(block)
        weight = by_user.index_select(0, rows) * by_item.index_select(0, columns)
        to_biased, to_debiased = (student - biased).square(), weight * (student - imputed).square()
        target = interpolate(biased, debiased, to_biased, to_debiased, settings.unobserved_gamma)
        return loss + settings.unobserved_weight * scale * (student - target).square().sum()

    def unobserved(self, block: Block) -> tuple[Tensor, Tensor, float]:
        """The block's unobserved pairs, or a sample of them, and how many each one stands for."""
        width, samples = len(block.items), self.settings.unobserved_samples
        n_cells = len(block.users) * width
        count = n_cells if samples is None else min(n_cells, samples * max(len(block.rows), 256))
        drawn = np.arange(n_cells) if count == n_cells else self.rng.integers(n_cells, size=count)
        free = drawn[~np.isin(drawn, array(block.rows.long() * width + block.columns))]
        rows, columns = (self.tensor(x.astype(np.int32)) for x in np.divmod(free, width))
        return rows, columns, n_cells / count


def _joined(log: Impressions, other: Impressions) -> Impressions:
    """The observed pairs of two logs, as one log."""
    pairs = observed_pairs(log).join(observed_pairs(other))
    users, items, labels = pairs.take(np.argsort(pairs.user, kind="stable"))
    indptr = offsets(np.bincount(users, minlength=log.n_users))
    return Impressions(indptr, items, labels, log.n_items)
