"""Training many folds in few passes over the bags."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from bagwise import progress
from bagwise.data.bags import Bags
from bagwise.data.source import BagSource, gathered
from bagwise.nn.layers import Stack, fold_state
from bagwise.training import devices
from bagwise.training.batches import STRETCH, Batches
from bagwise.training.checkpoints import Checkpoint
from bagwise.training.inputs import Inputs, has_own_scores
from bagwise.training.job import Fold, State, Trained
from bagwise.training.loop import Run
from bagwise.training.predict import bag_outputs, chunk_rows, prepared_chunks
from bagwise.training.sampler import overlapping
from bagwise.training.workers import run_all

_MOST_MEMBERS = {"cpu": 20, "cuda": 256}
_CACHED_ACTIVATIONS = 2**19  # of one layer in one step, beyond which a processor waits for memory
_WORTH_BFLOAT16 = 2**13  # values in a batch


def train_folds(
    bags: BagSource,
    folds: Sequence[Fold],
    seed: int,
    device: str,
    encoder: nn.Module | None = None,
) -> list[Trained]:
    """Train every fold. Which share a pass depends on neither free memory nor any workers."""
    passes, places = [], []
    for together in _drawing_together(bags, folds, device, alone=encoder is not None):
        used = (part for at in together for part in (folds[at].train, folds[at].probe))
        pool = np.unique(np.concatenate([part for part in used if part is not None]))
        pooled = bags if len(pool) == len(bags) else bags.take(pool)
        membership = np.zeros((len(together), len(pool)), dtype=bool)
        local = [_within(pool, folds[at]) for at in together]
        for place, fold in enumerate(local):
            membership[place, fold.train] = True
        for stacked in _stackable(pooled, local):
            chosen = [local[place] for place in stacked]
            passes.append(Pass(pooled, chosen, membership, stacked, seed, device, encoder))
            places += [together[place] for place in stacked]
    with progress.task("Passes", len(passes)) as advance:
        results = [trained for result in run_all(passes, advance) for trained in result]
    return [results[at] for at in np.argsort(places)]


def _within(pool: np.ndarray, fold: Fold) -> Fold:
    probe = None if fold.probe is None else pool.searchsorted(fold.probe)
    return replace(fold, train=pool.searchsorted(fold.train), probe=probe)


def _drawing_together(
    bags: BagSource, folds: Sequence[Fold], device: str, *, alone: bool
) -> list[list[int]]:
    """A user's encoder may mix rows, as batch norm does, so it never sees another fold's bags."""
    alike: dict[tuple[int, int], list[int]] = defaultdict(list)
    for at, fold in enumerate(folds):
        room = 1 if alone or fold.schema.scaler is None else _room(bags, fold, device)
        alike[room, fold.recipe.batch_size].append(at)
    return [
        [ats[place] for place in part]
        for (room, _), ats in alike.items()
        for group in overlapping([folds[at].train for at in ats], len(bags))
        for part in np.array_split(group, -(-len(group) // room))
    ]


def _room(bags: BagSource, fold: Fold, device: str) -> int:
    """How many such folds it pays to stack. For bags on disk, each stack is one more reading."""
    on_gpu, members = devices.means_cuda(device), fold.design.members
    if not isinstance(bags, Bags):
        return max(1, _MOST_MEMBERS["cuda"] // members)
    room = _MOST_MEMBERS["cuda" if on_gpu else "cpu"] // members
    rows = (
        np.minimum(bags.sizes, fold.recipe.max_instances or np.inf).mean() * fold.recipe.batch_size
    )
    activations = _CACHED_ACTIVATIONS * (256 if on_gpu else 1)
    return max(1, min(room, int(activations // (rows * members * fold.design.hidden[0]))))


def _stackable(bags: BagSource, folds: Sequence[Fold]) -> list[list[int]]:
    alike: dict[object, list[int]] = defaultdict(list)
    for at, fold in enumerate(folds):
        scaler, cap = fold.schema.scaler, fold.recipe.max_instances
        selects = cap is not None and bags.sizes.max() > cap
        if scaler is None or (selects and not has_own_scores(fold.schema)):
            alike[at].append(at)
        else:
            alike[fold.design, fold.recipe, scaler.layout].append(at)
    return list(alike.values())


@dataclass(frozen=True, eq=False)
class Pass:
    """A job that trains some folds as one stack. See `Batches` for `membership` and `places`."""

    bags: BagSource
    folds: Sequence[Fold]
    membership: np.ndarray
    places: Sequence[int]
    seed: int
    device: str
    encoder: nn.Module | None

    def __call__(self) -> list[Trained]:
        checkpoint = Checkpoint(self)
        devices.keep_heap()
        device = devices.device_named(self.device)  # on a worker, its own
        with devices.explaining_memory(), torch.enable_grad():
            run = self._start(device)
            run.finish(checkpoint, replay=device.type == "cuda" and run.batches.padded)
            probed = self._probe(run, device)
        count, steps = len(self.folds), self.folds[0].recipe.steps
        losses = np.stack(run.losses).reshape(len(run.losses), count, -1).mean(axis=2)
        ends = np.minimum(np.arange(1, len(losses) + 1) * STRETCH, steps)

        def own(state: dict[str, Tensor], at: int) -> State:
            return {k: v.cpu().numpy().copy() for k, v in fold_state(state, at, count).items()}

        return [
            Trained(
                own(run.network.state_dict(), at),
                ends,
                losses[:, at],
                probed[at],
                [own(snapshot, at) for snapshot in run.kept],
            )
            for at in range(count)
        ]

    def _inputs(self, device: torch.device) -> Inputs:
        first = self.folds[0]
        # Other inputs change shape at every step, and bfloat16 pays only when shapes recur.
        regular = has_own_scores(first.schema) and self.encoder is None
        precision = first.recipe.precision if regular else "float32"
        rows = self.bags.sizes.mean() * first.recipe.batch_size
        if precision == "auto" and rows * max(self.bags.width, 32) < _WORTH_BFLOAT16:
            precision = "float32"
        dtype = devices.dtype_for(precision, device, training=True)
        return Inputs([fold.schema for fold in self.folds], first.design.members, device, dtype)

    def _start(self, device: torch.device) -> Run:
        first, inputs = self.folds[0], self._inputs(device)
        batches = Batches(self.bags, self.folds, self.membership, self.places, inputs, self.seed)
        if self.encoder is not None:
            batches.dropout, batches.padded = 0.0, False
        generator = torch.Generator().manual_seed(self.seed)
        stack = Stack(len(self.folds), first.design.members, first.recipe.init, generator)
        network = first.design.build(batches.sample(), stack, self.encoder).to(device)
        seed = None if self.encoder is None else self.seed
        return Run(network, batches, first.recipe, seed, first.snapshots)

    def _probe(self, run: Run, device: torch.device) -> list[np.ndarray | None]:
        """One more reading of the bags serves all folds."""
        if all(fold.probe is None for fold in self.folds):
            return [None] * len(self.folds)
        inputs = self._inputs(device)
        chunks = prepared_chunks(
            self.bags, inputs, chunk_rows(inputs, self.folds[0].design.hidden[0])
        )
        outputs = bag_outputs(run.network, inputs, chunks, lambda x: x.transpose(0, 1))
        by_fold = np.split(gathered(outputs, len(self.bags)).swapaxes(0, 1), len(self.folds))
        return [
            None if fold.probe is None else part[:, fold.probe]
            for fold, part in zip(self.folds, by_fold, strict=True)
        ]
