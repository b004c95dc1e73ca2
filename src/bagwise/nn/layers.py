"""Layers whose weights have a member axis, so that many networks run as one.

Activations are [members, rows, width]. Members are ordered fold by fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import torch
from torch import Tensor, nn

from bagwise.nn.fast_ops import SparseRows, dense_product, sparse_product


@dataclass(frozen=True)
class Stack:
    """How many networks a layer holds, and how their weights start.

    Every fold starts from the same weights, so none depends on which others train beside it.
    """

    folds: int
    per_fold: int
    #: "scaled" for a deviation of 1/√inputs, "glorot", or the deviation of a truncated normal.
    init: str | float = "scaled"
    #: `None` leaves weights at zero, for a network that is about to be loaded.
    generator: torch.Generator | None = None

    @property
    def members(self) -> int:
        return self.folds * self.per_fold

    def draw(self, inputs: int, outputs: int, active: int | None = None) -> Tensor:
        """[members, inputs, outputs], for inputs of which about `active` are of unit size."""
        weight = torch.zeros(self.per_fold, inputs, outputs)
        if self.generator is not None and self.init == "glorot":
            bound = sqrt(6 / (inputs + outputs))
            weight.uniform_(-bound, bound, generator=self.generator)
        elif self.generator is not None and weight.numel():
            std = (active or inputs) ** -0.5 if isinstance(self.init, str) else self.init
            nn.init.trunc_normal_(weight, 0, std, -2 * std, 2 * std, generator=self.generator)
        return weight.repeat(self.folds, 1, 1)

    def vector(self, width: int, value: float = 0.0) -> nn.Parameter:
        """[members, 1, width]"""
        return nn.Parameter(torch.full((self.members, 1, width), value))


def fold_state(state: dict[str, Tensor], fold: int, folds: int) -> dict[str, Tensor]:
    """One fold's part of a network's state."""
    if folds == 1:
        return state
    return {
        name: value.chunk(folds, dim=1 if name.endswith("table") else 0)[fold]
        for name, value in state.items()
    }


class Linear(nn.Module):
    """[members or folds, rows, inputs] to [members, rows, outputs]."""

    def __init__(self, stack: Stack, inputs: int, outputs: int, bias: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(stack.draw(inputs, outputs))
        self.bias = stack.vector(outputs, bias)

    def forward(self, x: Tensor) -> Tensor:
        return dense_product(x, self.weight, self.bias)


class SparseLinear(nn.Module):
    """Sparse rows to [members, rows, outputs], at a cost that follows the non-zeros."""

    def __init__(self, stack: Stack, inputs: int, outputs: int) -> None:
        super().__init__()
        # Rows have about unit length. Small weights keep rare columns from adding noise.
        drawn = stack.draw(inputs, outputs, active=100)
        self.table = nn.Parameter(drawn.transpose(0, 1).contiguous())
        self.bias = stack.vector(outputs)

    def forward(self, x: SparseRows) -> Tensor:
        product = sparse_product(x, self.table.flatten(1)).unflatten(1, self.table.shape[1:])
        return product.transpose(0, 1).contiguous() + self.bias


class Perceptron(nn.Module):
    """Layers of the given widths, each followed by ReLU and, in training, dropout."""

    def __init__(self, stack: Stack, first: nn.Module, widths: Sequence[int]) -> None:
        super().__init__()
        later = [Linear(stack, widths[at], width) for at, width in enumerate(widths[1:])]
        self.layers = nn.ModuleList([first, *later])

    def forward(self, x: object, masks: Sequence[Tensor] = ()) -> Tensor:
        """`masks` holds, for each layer, [members of one fold, rows, width] of 0 or 1/(1 − p)."""
        for at, layer in enumerate(self.layers):
            hidden = layer(x)
            x = hidden = (_dropped(hidden, masks[at]) if masks else hidden).relu_()
        return hidden


def _dropped(x: Tensor, mask: Tensor) -> Tensor:
    repeats = x.shape[0] // mask.shape[0]
    return x.mul_(mask if 1 in (repeats, mask.shape[0]) else mask.repeat(repeats, 1, 1))
