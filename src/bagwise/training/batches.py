"""Cutting each step's batch from the bags, with array operations alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise

import numpy as np
import torch
from torch import Tensor

from bagwise.data.bags import Bags
from bagwise.data.nodes import Node, Numbers
from bagwise.data.source import BagSource
from bagwise.nn.augment import drop_features
from bagwise.nn.encoder import TensorTree, to_tensor
from bagwise.nn.network import Batch, Network
from bagwise.nn.segments import Segments
from bagwise.training.inputs import InputPipeline
from bagwise.training.instance_selection import InstanceSelector, Selection
from bagwise.training.job import FoldSpec
from bagwise.training.sampler import sample_batches

#: Every so many steps the loss is logged and random numbers start afresh, so a run can resume.
LOG_INTERVAL = 20

_LARGE_BATCH_BAGS, _LARGE_BATCH_ROWS = 1024, 2**16


class Batches:
    """Makes the batches for one stack of folds.

    `membership`, [folds, bags], covers every fold that shares a sampler; `places` says which of
    them are in this stack. A fold's batches and dropout masks are thus the same in any stack.
    """

    def __init__(
        self,
        bags: BagSource,
        folds: Sequence[FoldSpec],
        membership: np.ndarray,
        places: Sequence[int],
        inputs: InputPipeline,
        seed: int,
    ) -> None:
        self._membership, self._seed = membership, seed
        #: The first fold, whose settings all share.
        self.spec, self.inputs = folds[0], inputs
        config, members = self.spec.train_config, self.spec.config.members
        self._places = np.repeat(places, members)
        self._fold_of = np.arange(len(folds)).repeat(members)
        self._sizes = bags.sizes
        self._any_empty = not self._sizes.all()
        self._bags = inputs.prepare(bags.load()) if bags.in_memory else bags
        weights = np.zeros((len(folds), members, len(bags)), np.float32)
        self._targets = np.zeros((len(folds), len(bags), self.spec.targets.shape[1]), np.float32)
        for at, fold in enumerate(folds):
            weights[at][:, fold.train], self._targets[at, fold.train] = fold.weights, fold.targets
        self._weights = weights.reshape(inputs.members, -1)
        self.selector = None
        if config.max_instances is not None and self._sizes.max() > config.max_instances:
            visits = config.steps * config.batch_size / membership.sum(axis=1).min()
            self.selector = InstanceSelector(self._bags, inputs, config.max_instances, visits)
        # CUDA graphs and oneDNN both prepare their work once for each shape.
        compiled = inputs.on_gpu or inputs.dtype == torch.bfloat16
        self.padded = compiled and inputs.scaler is not None
        rows = self._sizes.mean() * config.batch_size
        self.small = self.selector is None and rows * len(folds) * bags.width < 2**19
        self.dropout = config.dropout

    def example(self) -> Node:
        """Return one instance, in the shape that the network gets."""
        first = np.array([self._sizes.argmax()])
        return self._prepare(self._bags.subsets(first, [np.arange(1)]))

    def steps(self, network: Network, start: int) -> Iterator[Batch]:
        config = self.spec.train_config
        order = sample_batches(self._membership, config.batch_size, self._seed)
        for step, (index, drawn) in enumerate(islice(order, start, config.steps), start):
            if step % LOG_INTERVAL == 0:
                rng = np.random.default_rng([self._seed, step])
            if self.selector is None:
                selection = Selection(self._bags.take(index).load())
            else:
                selection = self.selector.choose(network, index, rng)
            yield self._batch(selection, index, drawn, (network, rng))

    def large_batch(self, step: int) -> Batch:
        """Return a batch of many training bags, or a sample of their rows, without dropout."""
        rng = np.random.default_rng([self._seed, step, 1])
        index = rng.permutation(len(self._sizes))[:_LARGE_BATCH_BAGS]
        bags = self._bags.take(index)
        if self.selector is not None:
            bags = bags.sample(_LARGE_BATCH_ROWS // len(index), rng)
        return self._batch(Selection(bags.load()), index, self._membership[:, index])

    def _prepare(self, bags: Bags) -> Node:
        return (bags if self._bags.in_memory else self.inputs.prepare(bags)).root.child

    def _batch(
        self,
        selection: Selection,
        index: np.ndarray,
        drawn: np.ndarray,
        random: tuple[Network, np.random.Generator] | None = None,
    ) -> Batch:
        inputs, device = self.inputs, self.inputs.device
        bags, chosen, sizes, row_weights = selection
        sizes = bags.sizes if sizes is None else sizes
        weights = self._weights[:, index] * drawn[self._places]
        count = total = int(sizes.sum())
        if self.padded or not count:
            # The spare rows form a bag that no member owns.
            total, spare = _round_up(max(count, 1)), 4 - len(index) % 4
            sizes = _pad(sizes, spare)
            sizes[-1] = total - count
            weights, index = _pad(weights, spare), _pad(index, spare)
            row_weights = None if row_weights is None else _pad(row_weights, total - count)
        node = self._prepare(bags) if count else self.example()
        if chosen is not None or total > count:
            chosen = _pad(np.arange(count)[None] if chosen is None else chosen, total - count)
        views = [node]
        masks: tuple[Tensor, ...] = ()
        noise: tuple[Tensor, ...] = ()
        if random is not None:
            network, rng = random
            masks = self._dropout_masks(total, rng) if self.dropout else ()
            noise = tuple(to_tensor(array, device) for array in network.draw_noise(sizes, rng))
            if network.feature_dropout:
                blank = 0.0 if inputs.scaler is None else np.nan  # either way, the mean
                views = [drop_features(node, network.feature_dropout, rng, blank) for _ in range(2)]
        x, *view = (self._tensors(node, chosen) for node in views)
        own = (weights > 0).astype(np.float32)
        segments = Segments.of(sizes, inputs.members, device, self._any_empty)
        if row_weights is not None:
            by_member = to_tensor(row_weights[self._fold_of, :, None], device)
            segments = replace(segments, row_weights=by_member)
        return Batch(
            x,
            segments,
            masks,
            to_tensor(own, device),
            to_tensor(weights / np.maximum(own.sum(axis=1, keepdims=True), 1), device),
            to_tensor(self._targets[:, index][self._fold_of], device),
            noise,
            *view,
        )

    def _tensors(self, node: Node, chosen: np.ndarray | None) -> TensorTree:
        if chosen is None:
            return self.inputs.tensors(node)
        if self.inputs.scaler is not None and isinstance(node, Numbers):
            return self.inputs.z_scores(node.values[chosen])
        return self.inputs.tensors(node.take(chosen[0]))

    def _dropout_masks(self, rows: int, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """Draw a byte for each unit, which is several times quicker than PyTorch's dropout."""
        members, widths = self.spec.config.members, self.spec.config.hidden
        ends = [members * rows * end for end in accumulate(widths, initial=0)]
        noise = rng.bit_generator.random_raw(-(-ends[-1] // 8)).view(np.uint8)[: ends[-1]]
        dropped = min(255, round(256 * self.dropout))
        kept = torch.from_numpy((noise >= dropped).view(np.uint8)).to(self.inputs.device)
        masks = kept.to(self.inputs.dtype).mul_(256 / (256 - dropped))
        return tuple(masks[start:end].view(members, rows, -1) for start, end in pairwise(ends))


def _round_up(count: int) -> int:
    """Round up to one of eight sizes between each two powers of two, and a multiple of 8."""
    unit = max(8, 1 << max(0, count.bit_length() - 4))
    return -(-count // unit) * unit


def _pad(array: np.ndarray, extra: int) -> np.ndarray:
    return np.concatenate([array, np.zeros((*array.shape[:-1], extra), array.dtype)], axis=-1)
