"""Gated attention pooling."""

from torch import Tensor

from bagwise.nn.layers import Dense, Ensemble
from bagwise.nn.pooling.base import Pool, Pooled
from bagwise.nn.segments import TINY, Segments


class GatedAttention(Pool):
    """Σ softmax(a) x, where a = w · (tanh(V x) ⊙ sigmoid(U x)) and V has half of x's width."""

    def __init__(self, ensemble: Ensemble, width: int) -> None:
        super().__init__(ensemble, width)
        inner = max(1, width // 2)
        self.value = Dense(ensemble, width, inner)
        self.gate = Dense(ensemble, width, inner)
        self.score = Dense(ensemble, inner, 1)

    def salience(self, x: Tensor) -> Tensor:
        return self.score(self.value(x).tanh_() * self.gate(x).sigmoid_())

    def reduce(self, x: Tensor, segments: Segments) -> Pooled:
        scores = self.salience(x).float()
        if segments.row_weights is not None:
            scores = scores + segments.row_weights.clamp(min=TINY).log()
        peak = segments.max(scores.detach())
        weights = (scores - segments.spread(peak)).exp()
        mass = segments.sum(weights).clamp(min=1)  # the peak's own weight, unless the bag is empty
        values = segments.sum(x * weights.to(x.dtype)) / mass.to(x.dtype)
        return Pooled(values, peak + mass.detach().log())
