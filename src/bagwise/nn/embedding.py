"""The network that embeds a bag, φ(B) = f_B(pool(f_I(x))), under each of its objectives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from bagwise.data.kmeans import kmeans, spectral_clusters
from bagwise.data.nodes import Node
from bagwise.data.segments import group_means
from bagwise.nn import metric_losses as losses
from bagwise.nn.augment import halves
from bagwise.nn.encoder import mirror
from bagwise.nn.layers import Linear, Perceptron, Stack
from bagwise.nn.network import Batch, Network
from bagwise.nn.pooling import POOLINGS, side_by_side
from bagwise.nn.segments import Segments
from bagwise.saved import saved

CPC_FORMS = ("bounded", "printed", "random-bags")

_MOST_FOUND_CENTRES = 8
_MOST_SPECTRAL_POINTS = 256


@saved("EmbeddingDesign")
@dataclass(frozen=True)
class EmbeddingDesign:
    loss: str
    members: int
    hidden: tuple[int, ...]
    pooling: str
    #: The widths of f_B. Its last layer is linear, unless `rectified`.
    bag_hidden: tuple[int, ...]
    rectified: bool
    #: Whether the embedding is the pooled layer itself, f_B then serving the loss alone.
    pooled: bool
    classes: int
    #: Whether any bags train through CPC: all of them, or those that have no label.
    contrastive: bool
    cpc_form: str
    temperature: float
    negatives: int
    thinning: float
    c: float
    neighbours: int | None
    #: For each class; `None` to find them by spectral clustering.
    centres: int | None
    margin: float
    refresh: int

    def build(self, sample: Node, stack: Stack, encoder: nn.Module | None = None) -> Network:
        return _OBJECTIVES[self.loss](self, sample, stack)


class Embedding(Network):
    """Trains by CPC. A subclass adds `supervised` for the bags that have a label.

    A batch's targets are class codes, [members, bags, 1], with −1 for no label.
    """

    def __init__(self, design: EmbeddingDesign, sample: Node, stack: Stack) -> None:
        super().__init__()
        self.design = design
        self.thinning = design.thinning if design.contrastive else 0.0
        self.encoder = Perceptron(stack, mirror(sample, stack, design.hidden[0]), design.hidden)
        self.pools = nn.ModuleList(p(stack, design.hidden[-1]) for p in POOLINGS[design.pooling])
        widths = [design.hidden[-1] * len(self.pools), *design.bag_hidden]
        self.head = nn.ModuleList(Linear(stack, widths[at], w) for at, w in enumerate(widths[1:]))

    def outputs(self, pooled: Sequence[Tensor]) -> Tensor:
        return side_by_side(pooled).float() if self.design.pooled else self._head(pooled)

    def chance(self, sizes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        if not self.design.contrastive:
            return ()
        return halves(sizes, rng)[..., None], rng.permutation(sizes.sum())

    def loss(self, batch: Batch) -> Tensor:
        classes = batch.targets[..., 0].long()
        instances = self.encoder(batch.rows, batch.masks)
        terms = []
        if self.design.classes:
            embeddings = self._embed(instances, batch.segments)
            terms.append(self.supervised(embeddings, classes, batch.weights * (classes >= 0)))
        if self.design.contrastive:
            terms.append(self._contrast(instances, batch, batch.weights * (classes < 0)))
        return sum(terms[1:], terms[0])

    def supervised(self, embeddings: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
        raise NotImplementedError

    def _head(self, pooled: Sequence[Tensor]) -> Tensor:
        x = side_by_side(pooled).float()
        for layer in self.head:
            x = layer(x)
            if self.design.rectified or layer is not self.head[-1]:
                x = x.relu_()
        return x

    def _embed(self, instances: Tensor, segments: Segments, part: Tensor | None = None) -> Tensor:
        """`part` marks the rows to pool. Zeroing the rest hides them from a maximum after ReLU."""
        if part is not None:
            instances = instances * part.to(instances.dtype)
            shares = part if segments.shares is None else part * segments.shares
            segments = replace(segments, shares=shares.expand(len(instances), -1, -1))
        return self._head([p.values for p in self.summarise(self.pool_inputs(instances), segments)])

    def _contrast(self, instances: Tensor, batch: Batch, weights: Tensor) -> Tensor:
        design, segments = self.design, batch.segments
        sides, shuffle = batch.chance
        others = instances if batch.view is None else self.encoder(batch.view, batch.masks)
        first, second = (
            self._embed(x, segments, s) for x, s in zip((instances, others), sides, strict=True)
        )
        # Without thinning, the halves of a lone instance are equal, and say nothing.
        weights = weights * (segments.sizes[:, 0] >= (2 if batch.view is None else 1))
        if design.cpc_form == "bounded":
            return losses.bounded_cpc(first, second, weights, design.temperature)
        count = weights.shape[1]
        if design.cpc_form == "printed":
            apart = ~torch.eye(count, dtype=torch.bool, device=weights.device)
            return losses.printed_cpc(
                first, second, second, weights, apart & (weights > 0)[:, None]
            )
        # Dealing the batch's instances out afresh gives bags drawn from the pool of them all.
        dealt = segments.spread(batch.own[..., None])[:, shuffle]
        pool = replace(segments, shares=None)
        negatives = self._embed(instances[:, shuffle], pool, dealt)
        filled = pool.sum(dealt)[..., 0] > 0
        allowed = filled & (filled.cumsum(dim=1) <= design.negatives)
        return losses.printed_cpc(first, second, negatives, weights, allowed[:, None])


class Triplet(Embedding):
    def supervised(self, embeddings: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
        return losses.triplet(embeddings, classes, weights, self.design.c, self.design.neighbours)


class Classification(Embedding):
    def __init__(self, design: EmbeddingDesign, sample: Node, stack: Stack) -> None:
        super().__init__(design, sample, stack)
        self.classifier = Linear(stack, design.bag_hidden[-1], design.classes)

    def supervised(self, embeddings: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
        logs = self.classifier(embeddings).log_softmax(dim=-1)
        errors = -logs.gather(2, classes.clamp(min=0)[..., None])[..., 0]
        return (errors * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1e-8)


class Magnet(Embedding):
    centres: Tensor  # [members, classes * centres, width]
    centre_classes: Tensor

    def __init__(self, design: EmbeddingDesign, sample: Node, stack: Stack) -> None:
        super().__init__(design, sample, stack)
        shape = stack.members, design.classes * (design.centres or _MOST_FOUND_CENTRES)
        self.register_buffer("centres", torch.zeros(*shape, design.bag_hidden[-1]))
        self.register_buffer("centre_classes", torch.full(shape, -1))

    def supervised(self, embeddings: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
        centres = self.centres, self.centre_classes
        return losses.magnet(embeddings, classes, weights, *centres, self.design.margin)

    @torch.no_grad()
    def refresh(self, step: int, survey: Callable[[], Batch]) -> None:
        if step % self.design.refresh:
            return
        batch = survey()
        embeddings = self._embed(self.encoder(batch.rows), batch.segments).cpu().numpy()
        classes = batch.targets[..., 0].masked_fill(batch.own == 0, -1).long().cpu().numpy()
        centres = np.zeros(self.centres.shape, np.float32)
        owners = np.full(self.centre_classes.shape, -1)
        for member, (points, codes) in enumerate(zip(embeddings, classes, strict=True)):
            rng, at = np.random.default_rng([step, member % self.design.members]), 0
            for code in np.unique(codes[codes >= 0]):
                found = self._centres_of(points[codes == code], rng)
                centres[member, at : at + len(found)], owners[member, at : at + len(found)] = (
                    found,
                    code,
                )
                at += len(found)
        self.centres.copy_(torch.from_numpy(centres))
        self.centre_classes.copy_(torch.from_numpy(owners))

    def _centres_of(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.design.centres is not None:
            return kmeans(points, self.design.centres, rng, rounds=3)
        points = points[:_MOST_SPECTRAL_POINTS]
        return group_means(spectral_clusters(points, None, _MOST_FOUND_CENTRES, rng), points)


_OBJECTIVES: dict[str, type[Embedding]] = {
    "cpc": Embedding,
    "triplet": Triplet,
    "magnet": Magnet,
    "classification": Classification,
}
