"""What the training loop asks of a model, and the parts that models share."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from upliftrec._native.arrays import Array
from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.settings import TrainingSettings
from upliftrec.data.training import Training


class Model(nn.Module):
    """Parameters, and a loss for each step of an epoch.

    All randomness comes from the model's own generators, so fits may share a process.
    """

    def __init__(self, settings: TrainingSettings, data: Training) -> None:
        super().__init__()
        self.device = torch.device(settings.device)
        self.rng = np.random.default_rng(data.seed)
        self.noise = torch.Generator(self.device).manual_seed(int(self.rng.integers(2**62)))

    def losses(self) -> Iterator[Tensor]:
        """One epoch. The loop steps on each loss before it asks for the next."""
        raise NotImplementedError

    def factors(self) -> Factors:
        """A copy of the model as it stands, which needs no PyTorch."""
        raise NotImplementedError

    def learned(self) -> Iterable[Any]:
        """The parameters, or groups of them, that the loop's optimiser moves."""
        return self.parameters(recurse=False)

    def tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device)

    def parameter(self, values: Array) -> nn.Parameter:
        return nn.Parameter(self.tensor(values.astype(np.float32)))

    def normal(self, rows: int, columns: int, deviation: float | None = None) -> nn.Parameter:
        """A table of normal draws, at Xavier's deviation unless given one."""
        deviation = deviation or (2 / (rows + columns)) ** 0.5
        return self.parameter(deviation * self.rng.standard_normal((rows, columns), np.float32))

    def batches(self, columns: Iterable[Array], size: int) -> Iterator[tuple[Tensor, ...]]:
        """Equally long arrays, moved to the device and cut into batches."""
        return zip(*(self.tensor(column).split(size) for column in columns), strict=True)


def array(values: Tensor) -> Array:
    """A NumPy copy, which later steps cannot change."""
    return values.detach().to("cpu", copy=True).numpy()


def weight_decay(chosen: float | None, scale: float, user: Tensor, item: Tensor) -> float:
    """The chosen decay, or one that shrinks as a row's part in a mean loss does."""
    return scale / (len(user) * len(item)) ** 0.5 if chosen is None else chosen


def penalty(table: Tensor, rows: Tensor) -> Tensor:
    """Half the squared lengths of these rows, summed with their repeats."""
    counts = torch.bincount(rows, minlength=len(table))
    return (table * table).sum(1) @ counts.to(table.dtype) / 2


def with_biases(user: Tensor, item: Tensor) -> tuple[Tensor, Tensor]:
    """Turn rows [p, b] and [q, c] into rows whose inner product is p·q + b + c."""
    return (
        nn.functional.pad(user, (0, 1), value=1.0),
        torch.cat([item[:, :-1], item.new_ones(len(item), 1), item[:, -1:]], 1),
    )
