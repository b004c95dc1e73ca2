"""What the training loop needs of a network, and what it gives one at each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor, nn

from bagwise.data.nodes import Node
from bagwise.nn.encoder import Rows
from bagwise.nn.layers import Stack
from bagwise.nn.pooling import Pool, Pooled
from bagwise.nn.segments import Segments


@dataclass(frozen=True)
class Batch:
    """The bags of one step. A member learns nothing from a bag that is not its own."""

    rows: Rows
    segments: Segments
    #: A dropout mask for each layer; none without dropout.
    masks: tuple[Tensor, ...]
    #: [members, bags]: 1 for the member's own bags, else 0.
    own: Tensor
    #: [members, bags]: each bag's class and sample weight, over the member's count of own bags.
    weights: Tensor
    #: [members, bags, outputs]
    targets: Tensor
    #: What `Network.chance` drew for this step.
    chance: tuple[Tensor, ...] = ()
    #: For a network that asks for thinning: the same rows, thinned in another way.
    view: Rows | None = None


class Network(nn.Module):
    """Encodes instances, pools them, and maps what is pooled to an output for each bag."""

    encoder: nn.Module
    pools: nn.ModuleList
    #: The share of values that each of two views of a batch leaves out; 0 for no views.
    thinning = 0.0

    def pool_inputs(self, embeddings: Tensor) -> list[Tensor]:
        """What each of `pools` reduces."""
        return [embeddings] * len(self.pools)

    def outputs(self, pooled: Sequence[Tensor]) -> Tensor:
        """[members, bags, outputs], in float32."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        """[members]"""
        raise NotImplementedError

    def chance(self, sizes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Whatever is random in the loss, for bags of these sizes. The loss draws nothing."""
        return ()

    def refresh(self, step: int, survey: Callable[[], Batch]) -> None:
        """Called before each step. `survey` gives a large batch to stand for the training set."""

    def summarise(self, inputs: Sequence[Tensor], segments: Segments) -> list[Pooled]:
        return [pool(x, segments) for pool, x in zip(self.pools, inputs, strict=True)]

    def saliences(self, rows: Rows) -> list[Tensor]:
        """[members, rows, channels] each: the rows where these peak decide a bag's output."""
        inputs = self.pool_inputs(self.encoder(rows))
        found = [pool.salience(x) for pool, x in zip(self.each_pool, inputs, strict=True)]
        return [salience for salience in found if salience is not None]

    @property
    def each_pool(self) -> list[Pool]:
        return [pool for pool in self.pools if isinstance(pool, Pool)]


class Design(Protocol):
    """A hashable description of a network: folds with equal designs can train together."""

    @property
    def members(self) -> int:
        """The members of one fold."""

    @property
    def hidden(self) -> tuple[int, ...]:
        """The widths of the layers that encode an instance."""

    def build(self, sample: Node, stack: Stack, encoder: nn.Module | None = None) -> Network:
        """The network for instances shaped like `sample`."""
