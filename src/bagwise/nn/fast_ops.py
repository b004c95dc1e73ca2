"""The matrix products behind the layers, each by its fastest route."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_LARGE = 2**24  # multiplications, from which oneDNN repays its start-up
_ROWS = 128  # large inputs are padded to a multiple of this
_NARROW = 16  # outputs, below which `_NarrowProduct` is quicker


def dense_product(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return x · weight + bias in `x`'s type. The members of a group share its rows.

    x [groups, rows, inputs]; weight [members, inputs, outputs]; bias [members, 1, outputs].
    """
    groups, rows, inputs = x.shape
    members, _, outputs = weight.shape
    share = members // groups
    large = rows * inputs * outputs >= _LARGE and outputs >= _NARROW
    if (large or x.dtype != torch.float32) and rows % _ROWS and not torch.is_grad_enabled():
        # oneDNN compiles and keeps code for each shape, and every slide has a size of its own.
        padded = F.pad(x, (0, 0, 0, -rows % _ROWS))
        return dense_product(padded, weight, bias)[:, :rows].contiguous()
    if x.dtype != weight.dtype:
        weight, bias = weight.to(x.dtype), bias.to(x.dtype)
    if share > 1 and rows >= 4 * outputs and inputs >= 2 * outputs:
        # With many wide rows, it is cheaper to lay the weights side by side than to copy the rows.
        weight = weight.view(groups, share, inputs, outputs).transpose(1, 2).flatten(2)
        wide = dense_product(x, weight, bias.view(groups, 1, -1))
        return wide.view(groups, rows, share, outputs).transpose(1, 2).contiguous().flatten(0, 1)
    if large and x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        parts = [_by_onednn(x[at // share], weight[at], bias[at]) for at in range(members)]
        return torch.stack(parts) if members > 1 else parts[0][None]
    if share > 1:
        x = x[:, None].expand(-1, share, -1, -1).flatten(0, 1)
    if outputs < _NARROW and rows >= 32 and x.dtype == torch.float32:
        return _NarrowProduct.apply(x, weight) + bias
    return torch.baddbmm(bias, x, weight)


class _NarrowProduct(torch.autograd.Function):
    """A product with few outputs, computed transposed: MKL prefers few rows to few columns."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        across = weight.mT.clone(memory_format=torch.contiguous_format)
        ctx.save_for_backward(x, across)
        return torch.bmm(across, x.mT).mT.contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, across = ctx.saved_tensors
        outer = gradient * across if across.shape[1] == 1 else torch.bmm(gradient, across)
        return outer, transposed_times(gradient, x).mT


def transposed_times(narrow: Tensor, x: Tensor) -> Tensor:
    """Return narrowᵀ x, laid out so that the product counts as one with few rows."""
    return torch.bmm(narrow.mT.clone(memory_format=torch.contiguous_format), x)


def _by_onednn(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Multiply with oneDNN, which on AMD processors is twice as fast as PyTorch's default, MKL."""
    if torch.is_grad_enabled() or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return F.linear(x.to_mkldnn(), weight.T, bias[0]).to_dense()
    # This private call skips the two copies, which take a tenth of the time on wide rows.
    return torch.ops.mkldnn._linear_pointwise(x, weight.T, bias[0], "none", [], "")


@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix. For gradients, `transposed` holds the same matrix by columns."""

    columns: Tensor
    offsets: Tensor
    values: Tensor
    transposed: "SparseRows | None" = None

    def times(self, table: Tensor) -> Tensor:
        return F.embedding_bag(
            self.columns, table, self.offsets[:-1], mode="sum", per_sample_weights=self.values
        )


class SparseProduct(torch.autograd.Function):
    """Sparse rows times a table. The gradient is the same kind of product, by the transpose."""

    @staticmethod
    def forward(ctx: Any, x: SparseRows, table: Tensor) -> Tensor:
        ctx.transposed = x.transposed
        return x.times(table.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.transposed.times(gradient.contiguous())
