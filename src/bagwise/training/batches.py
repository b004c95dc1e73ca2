"""Cutting each step's batch from the bags, with array operations alone."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from bagwise.data.bags import Bags
from bagwise.data.nodes import Node, Numbers, offsets_of
from bagwise.data.source import BagSource
from bagwise.nn.augment import thinned
from bagwise.nn.encoder import Rows, tensor_of
from bagwise.nn.network import Batch, Network
from bagwise.nn.segments import Segments
from bagwise.training.inputs import Inputs
from bagwise.training.instance_selection import Selector
from bagwise.training.job import Fold
from bagwise.training.sampler import draws

#: Random numbers start afresh every so many steps, so training can resume at any such step.
STRETCH = 20

_SURVEY_BAGS, _SURVEY_ROWS = 1024, 2**16


class Batches:
    """The batches of one pass.

    `membership`, [folds, bags], covers every fold that draws together; `places` says which of
    them train in this pass. A fold's batches and dropout masks are thus the same in any pass.
    """

    def __init__(
        self,
        bags: BagSource,
        folds: Sequence[Fold],
        membership: np.ndarray,
        places: Sequence[int],
        inputs: Inputs,
        seed: int,
    ) -> None:
        self._membership, self._inputs, self._seed = membership, inputs, seed
        self._recipe, self._design = folds[0].recipe, folds[0].design
        self._places = np.repeat(places, self._design.members)
        self._fold_of = np.arange(len(folds)).repeat(self._design.members)
        self._sizes = bags.sizes
        self._any_empty = not self._sizes.all()
        self._prepared = isinstance(bags, Bags)
        self._bags = inputs.prepare(bags) if isinstance(bags, Bags) else bags
        weights = np.zeros((len(folds), self._design.members, len(bags)), np.float32)
        self._targets = np.zeros((len(folds), len(bags), folds[0].targets.shape[1]), np.float32)
        for at, fold in enumerate(folds):
            weights[at][:, fold.train], self._targets[at, fold.train] = fold.weights, fold.targets
        self._weights = weights.reshape(inputs.members, -1)
        cap = self._recipe.max_instances
        self.selector = None
        if cap is not None and self._sizes.max() > cap:
            visits = self._recipe.steps * self._recipe.batch_size / membership.sum(axis=1).min()
            self.selector = Selector(self._bags, inputs, cap, self._design.hidden[0], visits)
        # CUDA graphs and oneDNN both prepare their work once for each shape.
        self.padded = inputs.scaler is not None and (
            inputs.device.type == "cuda" or inputs.dtype == torch.bfloat16
        )
        rows = self._sizes.mean() * self._recipe.batch_size
        self.small = self.selector is None and rows * len(folds) * bags.width < 2**19
        self.dropout = self._recipe.dropout

    def sample(self) -> Node:
        """An instance, in the shape that the network gets."""
        first = np.array([self._sizes.argmax()])
        return self._ready(self._bags.subsets(first, [np.arange(1)])).root.child

    def steps(self, network: Network, start: int) -> Iterator[Batch]:
        order = draws(self._membership, self._recipe.batch_size, self._seed)
        for step, (index, drawn) in enumerate(islice(order, start, self._recipe.steps), start):
            if step % STRETCH == 0:
                rng = np.random.default_rng([self._seed, step])
            if self.selector is None:
                bags, rows, shares = self._bags.take(index).load(), None, None
            else:
                bags, rows, shares = self.selector.choose(network, index, rng)
            yield self._batch(self._ready(bags), rows, shares, index, drawn, (network, rng))

    def survey(self, step: int) -> Batch:
        """Many training bags, or a sample of the rows of each, without dropout."""
        rng = np.random.default_rng([self._seed, step, 1])
        index = rng.permutation(len(self._sizes))[:_SURVEY_BAGS]
        bags = self._bags.take(index)
        if self.selector is not None:
            bags = bags.sample(_SURVEY_ROWS // len(index), rng)
        return self._batch(self._ready(bags.load()), None, None, index, self._membership[:, index])

    def _ready(self, bags: Bags) -> Bags:
        return bags if self._prepared else self._inputs.prepare(bags)

    def _batch(
        self,
        bags: Bags,
        rows: tuple[np.ndarray, np.ndarray] | None,
        shares: np.ndarray | None,
        index: np.ndarray,
        drawn: np.ndarray,
        random: tuple[Network, np.random.Generator] | None = None,
    ) -> Batch:
        """`rows` is each fold's choice among the rows of `bags`, and the sizes that this gives."""
        inputs, device = self._inputs, self._inputs.device
        chosen, sizes = rows or (None, bags.sizes)
        weights = self._weights[:, index] * drawn[self._places]
        count = total = int(sizes.sum())
        if self.padded or not count:
            # The spare rows form a bag that no member owns.
            total, spare = _rounded_up(max(count, 1)), 4 - len(index) % 4
            sizes = _extended(sizes, spare)
            sizes[-1] = total - count
            weights, index = _extended(weights, spare), _extended(index, spare)
            shares = None if shares is None else _extended(shares, total - count)
        node = bags.root.child if count else self.sample()
        if chosen is not None or total > count:
            chosen = _extended(np.arange(count)[None] if chosen is None else chosen, total - count)
        views = [node]
        masks: tuple[Tensor, ...] = ()
        chance: tuple[Tensor, ...] = ()
        if random is not None:
            network, rng = random
            masks = self._masks(total, rng) if self.dropout else ()
            chance = tuple(tensor_of(array, device) for array in network.chance(sizes, rng))
            if network.thinning:
                blank = 0.0 if inputs.scaler is None else np.nan  # either way, the mean
                views = [thinned(node, network.thinning, rng, blank) for _ in range(2)]
        x, *view = (self._rows(node, chosen) for node in views)
        own = (weights > 0).astype(np.float32)
        spread = None if shares is None else tensor_of(shares[self._fold_of, :, None], device)
        return Batch(
            x,
            Segments.of(sizes, inputs.members, device, shares=spread, mark_empty=self._any_empty),
            masks,
            tensor_of(own, device),
            tensor_of(weights / np.maximum(own.sum(axis=1, keepdims=True), 1), device),
            tensor_of(self._targets[:, index][self._fold_of], device),
            chance,
            *view,
        )

    def _rows(self, node: Node, chosen: np.ndarray | None) -> Rows:
        if chosen is None:
            return self._inputs.rows(node)
        if self._inputs.scaler is not None and isinstance(node, Numbers):
            return self._inputs.scored(node.values[chosen])
        return self._inputs.rows(node.take(chosen[0]))

    def _masks(self, rows: int, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """One random byte a unit, which is several times quicker than PyTorch's dropout."""
        members, widths = self._design.members, self._design.hidden
        ends = offsets_of(widths) * members * rows
        noise = rng.bit_generator.random_raw(-(-ends[-1] // 8)).view(np.uint8)[: ends[-1]]
        dropped = min(255, round(256 * self.dropout))
        kept = torch.from_numpy((noise >= dropped).view(np.uint8)).to(self._inputs.device)
        masks = kept.to(self._inputs.dtype).mul_(256 / (256 - dropped))
        return tuple(
            masks[ends[at] : ends[at + 1]].view(members, rows, width)
            for at, width in enumerate(widths)
        )


def _rounded_up(count: int) -> int:
    """To one of eight sizes between each two powers of two, and a multiple of 8."""
    unit = max(8, 1 << max(0, count.bit_length() - 4))
    return -(-count // unit) * unit


def _extended(array: np.ndarray, extra: int) -> np.ndarray:
    return np.concatenate([array, np.zeros((*array.shape[:-1], extra), array.dtype)], axis=-1)
