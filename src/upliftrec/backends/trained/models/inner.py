"""Inner products of chosen pairs of rows, by whichever route is cheapest."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel

# A matrix product scores a cell about this many times as fast as a lone pair can be scored.
_CELLS_PER_PAIR = {"cpu": 6, "cuda": 64}
_MAX_CELLS = 2**26


def inner(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`left[rows[k]] @ right[columns[k]]` for each k. It can be differentiated once."""
    cells = len(left) * len(right)
    if cells <= min(_MAX_CELLS, _CELLS_PER_PAIR.get(left.device.type, 6) * len(rows)):
        return (left @ right.T).view(-1).index_select(0, columns.add(rows, alpha=len(right)))
    if left.is_cpu:
        return _Inner.apply(left.contiguous(), right.contiguous(), rows, columns)
    return gathered_inner(left, right, rows, columns)


def gathered_inner(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The same on any device, with derivatives of any order, at the cost of copying each row."""
    return (left.index_select(0, rows) * right.index_select(0, columns)).sum(1)


class _Inner(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(*inputs)
        return torch.from_numpy(_dots(*(x.detach().numpy() for x in inputs)))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, Tensor, None, None]:
        inputs = (x.detach().numpy() for x in ctx.saved_tensors)
        left, right = _gradients(slopes.contiguous().numpy(), *inputs)
        return torch.from_numpy(left), torch.from_numpy(right), None, None


@kernel
def _dots(left: Floats, right: Floats, rows: Ints, columns: Ints) -> Floats:
    dots = np.empty(len(rows), np.float32)
    for k in range(len(rows)):
        a, b, total = left[rows[k]], right[columns[k]], np.float32(0)
        for d in range(len(a)):
            total += a[d] * b[d]
        dots[k] = total
    return dots


@kernel
def _gradients(
    slopes: Floats, left: Floats, right: Floats, rows: Ints, columns: Ints
) -> tuple[Floats, Floats]:
    to_left, to_right = np.zeros_like(left), np.zeros_like(right)
    for k in range(len(rows)):
        a, b, slope = left[rows[k]], right[columns[k]], slopes[k]
        to_a, to_b = to_left[rows[k]], to_right[columns[k]]
        for d in range(len(a)):
            to_a[d] += slope * b[d]
        for d in range(len(a)):
            to_b[d] += slope * a[d]
    return to_left, to_right
