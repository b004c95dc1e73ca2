"""The matrix products behind the layers, each by its fastest route."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_LARGE = 2**24  # multiplications, from which oneDNN repays its start-up


def dense_product(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """x [groups, rows, inputs], weight [members, inputs, outputs], bias [members, 1, outputs].

    The members of a group share its rows. Computes in `x`'s type.
    """
    groups, rows, inputs = x.shape
    members, _, outputs = weight.shape
    if x.dtype != weight.dtype:
        weight, bias = weight.to(x.dtype), bias.to(x.dtype)
    elif rows * inputs * outputs >= _LARGE and outputs >= 16 and x.is_cpu:
        share = members // groups
        parts = [_as_convolution(x[at // share], weight[at], bias[at]) for at in range(members)]
        return torch.stack(parts) if members > 1 else parts[0][None]
    if groups != members:
        x = x[:, None].expand(-1, members // groups, -1, -1).flatten(0, 1)
    return torch.baddbmm(bias, x, weight)


def _as_convolution(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A 1 x 1 convolution goes to oneDNN, which on AMD processors is twice as fast as MKL."""
    image = x[None, :, None].permute(0, 3, 1, 2)  # channels last, so nothing is copied
    return F.conv2d(image, weight.T[:, :, None, None], bias[0]).permute(0, 2, 3, 1)[0, :, 0]


@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix. For gradients, `transposed` holds the same matrix by columns."""

    columns: Tensor
    offsets: Tensor
    values: Tensor
    #: The type in which later layers compute.
    dtype: torch.dtype
    transposed: "SparseRows | None" = None

    def times(self, table: Tensor) -> Tensor:
        return F.embedding_bag(
            self.columns, table, self.offsets[:-1], mode="sum", per_sample_weights=self.values
        )


class _SparseProduct(torch.autograd.Function):
    """The gradient is the same kind of product, which is far quicker than `embedding_bag`'s own."""

    @staticmethod
    def forward(ctx: Any, x: SparseRows, table: Tensor) -> Tensor:
        ctx.transposed = x.transposed
        return x.times(table.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.transposed.times(gradient.contiguous())


def sparse_product(x: SparseRows, table: Tensor) -> Tensor:
    """x [rows, inputs] times table [inputs, outputs]."""
    return _SparseProduct.apply(x, table)
