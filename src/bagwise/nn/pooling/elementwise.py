"""Poolings that reduce each unit by itself, and have no weights."""

from torch import Tensor

from bagwise.nn.pooling.base import Pool, Pooled
from bagwise.nn.segments import TINY, Segments


class Mean(Pool):
    """Σ x / n"""

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        return Pooled(segments.mean(x))

    def salience(self, x: Tensor) -> None:
        return None


class Max(Pool):
    """max x"""

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        return Pooled(segments.max(x))

    def merge(self, values: Tensor, log_shares: Tensor) -> Tensor:
        return values.amax(dim=1, keepdim=True)


class LogSumExp(Pool):
    """log(Σ exp(r x) / n) / r, which lies between the mean and the maximum."""

    r = 4.0

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        peak = segments.max(x.detach())
        mean = segments.mean(((x - segments.spread(peak)) * self.r).exp())
        mean = mean.masked_fill(segments.sizes == 0, 1).clamp(min=TINY)
        return Pooled(peak + mean.log() / self.r)

    def merge(self, values: Tensor, log_shares: Tensor) -> Tensor:
        return (values * self.r + log_shares).logsumexp(dim=1, keepdim=True) / self.r
