"""The RIE network: an instance stream and a bag stream over shared instance embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bagwise.data.nodes import Node
from bagwise.data.target import Task
from bagwise.nn.encoder import Rows, mirror
from bagwise.nn.layers import Linear, Perceptron, Stack
from bagwise.nn.network import Batch, Network
from bagwise.nn.own_encoder import OwnEncoder
from bagwise.nn.pooling import POOLINGS, Max, Mean, side_by_side
from bagwise.nn.regulariser import regulariser
from bagwise.saved import saved

LossWeights = tuple[float, float, float]  # instance stream, bag stream, regulariser


@saved("RIEDesign")
@dataclass(frozen=True)
class RIEDesign:
    """Everything that fixes the network, apart from the shape of its input."""

    task: Task
    outputs: int
    hidden: tuple[int, ...]
    pooling: str
    relation: str
    #: One entry for each member of a fold.
    loss_weights: tuple[LossWeights, ...]

    @property
    def members(self) -> int:
        return len(self.loss_weights)

    def build(self, sample: Node, stack: Stack, encoder: nn.Module | None = None) -> "RIE":
        return RIE(self, sample, stack, encoder)


class RIE(Network):
    """L = λ_ins L_ins + λ_bag L_bag + λ_reg R. A stream whose weight is zero takes no part."""

    loss_weights: Tensor

    def __init__(
        self, design: RIEDesign, sample: Node, stack: Stack, encoder: nn.Module | None
    ) -> None:
        super().__init__()
        self.design = design
        weights = torch.tensor(design.loss_weights * stack.folds, dtype=torch.float32).T
        self.register_buffer("loss_weights", weights.contiguous(), persistent=False)
        self.by_instance, self.by_bag, self.regularised = weights.any(dim=1).tolist()
        if encoder is None:
            first = mirror(sample, stack, design.hidden[0])
            self.encoder, width = Perceptron(stack, first, design.hidden), design.hidden[-1]
        else:
            self.encoder = own = OwnEncoder(encoder, sample, stack.members)
            width = own.width
        self.pools = nn.ModuleList()
        if self.by_bag:
            self.pools.extend(pool(stack, width) for pool in POOLINGS[design.pooling])
            self.bag_head = Linear(stack, width * len(self.pools), design.outputs)
        if self.by_instance or self.regularised:
            self.instance_head = Linear(stack, width, design.outputs, bias=-log(design.outputs))
            # Until it learns better, an empty bag shows no class.
            regression = design.task == "regression"
            self.pools.append(Mean(stack, 1) if regression else Max(stack, design.outputs, -2.0))

    def pool_inputs(self, embeddings: Tensor) -> list[Tensor]:
        inputs = super().pool_inputs(embeddings)
        if self.by_instance or self.regularised:
            inputs[-1] = self.instance_head(embeddings).float()
        return inputs

    def instance_scores(self, rows: Rows) -> Tensor:
        """[members, rows, outputs]"""
        scores = self.instance_head(self.encoder(rows)).float()
        return scores if self.design.task == "regression" else scores.sigmoid()

    def outputs(self, pooled: Sequence[Tensor]) -> Tensor:
        """The mean of the streams' scores."""
        used = (self.loss_weights[:2, :, None, None] > 0).float()
        scores = [
            used[stream] * self._scores(logits, stream) for stream, logits in self._streams(pooled)
        ]
        return sum(scores[1:], scores[0]) / used.sum(dim=0)

    def loss(self, batch: Batch) -> Tensor:
        embeddings = self.encoder(batch.rows, batch.masks)
        inputs = self.pool_inputs(embeddings)
        pooled = [values for values, _ in self.summarise(inputs, batch.segments)]
        shares = batch.weights / batch.own.sum(dim=1, keepdim=True).clamp_(min=1)
        terms = [
            self._errors(logits, batch.targets, shares * self.loss_weights[stream, :, None], stream)
            for stream, logits in self._streams(pooled)
        ]
        if self.regularised:
            mask = batch.segments.spread(batch.own[..., None])
            penalty = regulariser(embeddings, inputs[-1], mask, self.design.relation)
            terms.append(self.loss_weights[2] * penalty)
        return sum(terms[1:], terms[0])

    def _streams(self, pooled: Sequence[Tensor]) -> list[tuple[int, Tensor]]:
        """The bag logits of each stream in use: 0 is the instance stream and 1 the bag stream."""
        streams = [(0, pooled[-1])] if self.by_instance else []
        if self.by_bag:
            parts = pooled[: len(POOLINGS[self.design.pooling])]
            streams.append((1, self.bag_head(side_by_side(parts)).float()))
        return streams

    def _scores(self, logits: Tensor, stream: int) -> Tensor:
        if self.design.task == "multiclass":
            return (logits if stream else F.logsigmoid(logits)).softmax(dim=-1)
        return logits if self.design.task == "regression" else logits.sigmoid()

    def _errors(self, logits: Tensor, targets: Tensor, shares: Tensor, stream: int) -> Tensor:
        """The instance stream asks of each class in turn whether any instance shows it."""
        if self.design.task == "regression":
            errors = F.huber_loss(logits, targets, reduction="none")
        elif self.design.task == "multiclass" and stream:
            errors = -targets * logits.log_softmax(dim=-1)
        else:
            errors = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return (errors * shares[..., None]).sum(dim=(1, 2))
