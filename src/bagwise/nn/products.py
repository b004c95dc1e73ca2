"""The matrix products behind the layers, each by its fastest route."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_LARGE = 2**24  # multiplications, from which oneDNN repays its start-up


def dense_product(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """x [groups, rows, inputs], weight [members, outputs, inputs], bias [members, 1, outputs].

    The members of a group share its rows, and take one wide product. Computes in `x`'s type.
    """
    if x.dtype != weight.dtype:
        weight, bias = weight.to(x.dtype), bias.to(x.dtype)
    groups, rows, inputs = x.shape
    members, outputs, _ = weight.shape
    if groups == members:
        return _batched(x, weight, bias)
    shared = members // groups * outputs
    wide = _batched(x, weight.view(groups, shared, inputs), bias.view(groups, 1, shared))
    wide = wide.view(groups, rows, members // groups, outputs)
    return wide.transpose(1, 2).contiguous().view(members, rows, outputs)


def _batched(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    groups, rows, inputs = x.shape
    large = rows * inputs * weight.shape[1] >= _LARGE and weight.shape[1] >= 16
    if large and groups == 1 and x.dtype == torch.float32 and x.is_cpu:
        # As a 1 x 1 convolution the product goes to oneDNN, which on AMD processors is twice as
        # fast as MKL. The views are channels-last, so nothing is copied.
        image = x.view(1, rows, 1, inputs).permute(0, 3, 1, 2)
        result = F.conv2d(image, weight[0, :, :, None, None], bias.view(-1))
        return result.permute(0, 2, 3, 1).reshape(1, rows, -1)
    return torch.baddbmm(bias, x, weight.mT)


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
