"""Pooling a bag's rows into one vector, whole or a piece at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bagwise.nn.layers import Linear, Stack
from bagwise.nn.segments import Segments

_TINY = 1e-30


class Pooled(NamedTuple):
    values: Tensor  # [members, bags, width]
    #: [members, bags, 1]: the log of the weight of the rows, where that is not their number.
    log_mass: Tensor | None = None

    def weighed(self, segments: Segments) -> "Pooled":
        """Ready to be merged: in float32, and with its mass."""
        counted = segments.sizes.log().expand(len(self.values), -1, -1)
        return Pooled(self.values.float(), counted if self.log_mass is None else self.log_mass)


class Pool(nn.Module):
    """A subclass gives `reduce`, and `merge` unless its pieces combine as a weighted mean."""

    def __init__(self, stack: Stack, width: int, empty: float = 0.0) -> None:
        super().__init__()
        self.empty = stack.vector(width, empty)

    def forward(self, x: Tensor, segments: Segments) -> Pooled:
        """An empty bag pools to a learned vector."""
        values, log_mass = self.reduce(x, segments)
        if segments.empty is not None:
            values = values + (segments.empty * self.empty).to(values.dtype)
        return Pooled(values, log_mass)

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        raise NotImplementedError

    def merge(self, values: Tensor, log_shares: Tensor) -> Tensor:
        """Combine pieces of one bag, [members, pieces, width], given their shares of its mass."""
        return (values * log_shares.exp()).sum(dim=1, keepdim=True)

    def merged(self, first: Pooled, second: Pooled) -> Pooled:
        """What pooling two weighed pieces of one bag together would give."""
        assert first.log_mass is not None and second.log_mass is not None
        log_mass = torch.cat([first.log_mass, second.log_mass], dim=1)
        values = torch.cat([first.values, second.values], dim=1)
        return Pooled(self.merge(values, log_mass.log_softmax(1)), log_mass.logsumexp(1, True))

    def salience(self, x: Tensor) -> Tensor | None:
        """[members, rows, channels]: the rows where these peak decide the pooled value."""
        return x


class Mean(Pool):
    """Σ x / n"""

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        return Pooled(_mean(x, segments))

    def salience(self, x: Tensor) -> None:
        return None


class Max(Pool):
    """max x, elementwise"""

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        return Pooled(segments.max(x))

    def merge(self, values: Tensor, log_shares: Tensor) -> Tensor:
        return values.amax(dim=1, keepdim=True)


class LogSumExp(Pool):
    """log(Σ exp(r x) / n) / r, elementwise: between the mean and the maximum."""

    sharpness = 4.0

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        peak = segments.max(x.detach())
        mean = _mean(((x - segments.spread(peak)) * self.sharpness).exp(), segments)
        mean = mean.masked_fill(segments.sizes == 0, 1).clamp(min=_TINY)
        return Pooled(peak + mean.log() / self.sharpness)

    def merge(self, values: Tensor, log_shares: Tensor) -> Tensor:
        total = (values * self.sharpness + log_shares).logsumexp(dim=1, keepdim=True)
        return total / self.sharpness


class GatedAttention(Pool):
    """Σ softmax(a) x, where a = w · (tanh(V x) ⊙ sigmoid(U x)) and V has half of x's width."""

    def __init__(self, stack: Stack, width: int) -> None:
        super().__init__(stack, width)
        inner = max(1, width // 2)
        self.value = Linear(stack, width, inner)
        self.gate = Linear(stack, width, inner)
        self.score = Linear(stack, inner, 1)

    def salience(self, x: Tensor) -> Tensor:
        return self.score(self.value(x).tanh_() * self.gate(x).sigmoid_())

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        scores = self.salience(x).float()
        if segments.shares is not None:
            scores = scores + segments.shares.clamp(min=_TINY).log()
        peak = segments.max(scores.detach())
        weights = (scores - segments.spread(peak)).exp()
        mass = segments.sum(weights).clamp(min=1)  # the peak's own weight, unless the bag is empty
        values = segments.sum(x * weights.to(x.dtype)) / mass.to(x.dtype)
        return Pooled(values, peak + mass.detach().log())


def _mean(x: Tensor, segments: Segments) -> Tensor:
    if segments.shares is None:
        return segments.sum(x) / segments.sizes.clamp(min=1).to(x.dtype)
    total = segments.sum(segments.shares).clamp(min=_TINY)
    return segments.sum(x * segments.shares.to(x.dtype)) / total.to(x.dtype)


#: Each pooling is one or more reductions, whose results stand side by side.
POOLINGS: dict[str, tuple[type[Pool], ...]] = {
    "max": (Max,),
    "mean": (Mean,),
    "mean+max": (Mean, Max),
    "logsumexp": (LogSumExp,),
    "attention": (GatedAttention,),
}


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=-1)
