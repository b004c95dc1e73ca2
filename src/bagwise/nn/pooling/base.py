"""What a pooling must do: reduce whole bags, and merge the pieces of a large one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from bagwise.nn.layers import Ensemble
from bagwise.nn.segments import Segments


class Pooled(NamedTuple):
    values: Tensor  # [members, bags, width]
    #: [members, bags, 1]: the log of the rows' total weight, where that is not their number.
    log_mass: Tensor | None = None


class Pool(nn.Module):
    """A subclass gives `reduce`, and `merge` unless its pieces combine as a weighted mean."""

    def __init__(self, ensemble: Ensemble, width: int, empty: float = 0.0) -> None:
        super().__init__()
        self.empty = ensemble.vector(width, empty)

    def forward(self, x: Tensor, segments: Segments) -> Pooled:
        """Reduce each bag. An empty one pools to a learned vector."""
        values, log_mass = self.reduce(x, segments)
        if segments.empty is not None:
            values = values + (segments.empty * self.empty).to(values.dtype)
        return Pooled(values, log_mass)

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        """Pool [members, rows, width], counting `segments.row_weights`. An empty bag gives 0."""
        raise NotImplementedError

    def merge(self, values: Tensor, log_shares: Tensor) -> Tensor:
        """Combine pieces of one bag, [members, pieces, width], given their shares of its mass."""
        return (values * log_shares.exp()).sum(dim=1, keepdim=True)

    def accumulate(self, total: Pooled | None, piece: Pooled, segments: Segments) -> Pooled:
        """Add a piece of one bag, pooled over `segments`, to the running total, in float32."""
        counted = segments.sizes.log().expand(len(piece.values), -1, -1)
        values, mass = piece.values.float(), counted if piece.log_mass is None else piece.log_mass
        if total is None or total.log_mass is None:
            return Pooled(values, mass)
        values, mass = torch.cat([total.values, values], 1), torch.cat([total.log_mass, mass], 1)
        return Pooled(self.merge(values, mass.log_softmax(1)), mass.logsumexp(1, True))

    def salience(self, x: Tensor) -> Tensor | None:
        """Return [members, rows, channels] that peak at the rows which decide the pooled value."""
        return x
