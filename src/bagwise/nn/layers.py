"""Layers whose weights have a member axis, so that many networks run as one.

Activations are [members, rows, width]. Members are ordered fold by fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
import torch
from torch import Tensor, nn

from bagwise.nn.fast_ops import SparseProduct, SparseRows, dense_product


@dataclass(frozen=True)
class Ensemble:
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

    def init_weight(self, inputs: int, outputs: int, active: int | None = None) -> Tensor:
        """Return [members, inputs, outputs]. About `active` of the inputs are of unit size."""
        weight = torch.zeros(self.per_fold, inputs, outputs)
        if self.generator is not None and self.init == "glorot":
            bound = sqrt(6 / (inputs + outputs))
            weight.uniform_(-bound, bound, generator=self.generator)
        elif self.generator is not None and weight.numel():
            std = (active or inputs) ** -0.5 if isinstance(self.init, str) else self.init
            nn.init.trunc_normal_(weight, 0, std, -2 * std, 2 * std, generator=self.generator)
        return weight.repeat(self.folds, 1, 1)

    def vector(self, width: int, value: float = 0.0) -> nn.Parameter:
        """Return a parameter of [members, 1, width]."""
        return nn.Parameter(torch.full((self.members, 1, width), value))


def fold_state(state: dict[str, Tensor], fold: int, folds: int) -> dict[str, np.ndarray]:
    """Copy out one fold's part of a stacked network's state."""
    if folds > 1:
        state = {k: v.chunk(folds, dim=int(k.endswith("table")))[fold] for k, v in state.items()}
    return {name: value.cpu().numpy().copy() for name, value in state.items()}


def concat(parts: Sequence[Tensor]) -> Tensor:
    """Join tensors along their last axis, without copying a single one."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=-1)


class Dense(nn.Module):
    """A dense layer, from [members or folds, rows, inputs] to [members, rows, outputs]."""

    def __init__(self, ensemble: Ensemble, inputs: int, outputs: int, bias: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(ensemble.init_weight(inputs, outputs))
        self.bias = ensemble.vector(outputs, bias)

    def forward(self, x: Tensor) -> Tensor:
        return dense_product(x, self.weight, self.bias)


class SparseDense(nn.Module):
    """A layer from sparse rows to [members, rows, outputs], at a cost linear in the non-zeros."""

    def __init__(self, ensemble: Ensemble, inputs: int, outputs: int) -> None:
        super().__init__()
        # Rows have about unit length. Small weights keep rare columns from adding noise.
        drawn = ensemble.init_weight(inputs, outputs, active=100)
        self.table = nn.Parameter(drawn.transpose(0, 1).contiguous())
        self.bias = ensemble.vector(outputs)

    def forward(self, x: SparseRows) -> Tensor:
        product = SparseProduct.apply(x, self.table.flatten(1))
        return product.unflatten(1, self.table.shape[1:]).transpose(0, 1).contiguous() + self.bias
