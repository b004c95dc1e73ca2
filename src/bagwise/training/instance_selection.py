"""Choosing the rows of a large bag that a step takes gradients through.

The network scores every instance, without gradients. A step then uses the rows that decide the
bag's output, so a rare instance is never sampled away, and a random sample to stand for the rest.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bagwise.data.bags import Bags
from bagwise.data.nodes import Node, offsets_of
from bagwise.data.source import BagSource
from bagwise.nn.network import Network
from bagwise.training.inputs import InputPipeline
from bagwise.training.prefetch import ahead

_SCANS = 4  # of each bag, evenly spread over training


class Selection(NamedTuple):
    """The rows that a step uses. Without `rows`, every fold uses all of `bags`."""

    bags: Bags
    rows: np.ndarray | None = None  # [folds, rows], among those of `bags`
    sizes: np.ndarray | None = None  # how many of `rows` each bag has
    row_weights: np.ndarray | None = None  # how many instances each of `rows` stands for


class InstanceSelector:
    """Chooses `budget` rows of each large bag, for each fold by itself.

    Training draws a bag about `visits` times. Bags in memory must already be prepared by `inputs`.
    """

    def __init__(self, bags: BagSource, inputs: InputPipeline, budget: int, visits: float) -> None:
        self._rescan = max(2, ceil(visits / _SCANS))
        self._bags, self._inputs, self._budget = bags, inputs, budget
        self._sizes = bags.sizes
        self._visits = np.zeros(len(bags), np.int64)
        #: For each large bag, the rows found at its last scan: [folds, peaks].
        self._peaks: dict[int, np.ndarray] = {}

    def state(self) -> dict[str, np.ndarray]:
        return {"visits": self._visits} | {str(bag): rows for bag, rows in self._peaks.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._visits = state.pop("visits")
        self._peaks = {int(bag): rows for bag, rows in state.items()}

    def choose(self, network: Network, index: np.ndarray, rng: np.random.Generator) -> Selection:
        """Read the rows that any fold wants of the bags at `index`."""
        large = np.unique(index[self._sizes[index] > self._budget])
        if len(due := large[self._visits[large] % self._rescan == 0]):
            self._scan(network, due)
        self._visits[large] += 1
        rows, row_weights = zip(*(self._choose_rows(bag, rng) for bag in index), strict=True)
        wanted = [np.unique(chosen) for chosen in rows]
        starts = offsets_of([len(union) for union in wanted])
        places = [starts[at] + wanted[at].searchsorted(chosen) for at, chosen in enumerate(rows)]
        sizes = np.array([chosen.shape[1] for chosen in rows])
        bags = self._bags.subsets(index, wanted)
        return Selection(bags, np.hstack(places), sizes, np.hstack(row_weights))

    def _choose_rows(self, bag: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        size, folds = self._sizes[bag], self._inputs.folds
        if size <= self._budget:
            return np.tile(np.arange(size), (folds, 1)), np.ones((folds, size), np.float32)
        peaks = self._peaks[bag]
        count = max(self._budget - peaks.shape[1], (self._budget + 1) // 2)
        rows = np.hstack([peaks, np.tile(rng.choice(size, count, replace=False), (folds, 1))])
        order = rows.argsort(axis=1, kind="stable")
        rows = np.take_along_axis(rows, order, axis=1)
        fresh = np.diff(rows, axis=1, prepend=-1) > 0  # a repeat stands for nothing
        is_peak = fresh & (order < peaks.shape[1])
        sampled = fresh & ~is_peak
        rest = (size - is_peak.sum(axis=1)) / np.maximum(sampled.sum(axis=1), 1)
        return rows, (is_peak + sampled * rest[:, None]).astype(np.float32)

    @torch.no_grad()
    def _scan(self, network: Network, index: np.ndarray) -> None:
        pieces = self._pieces(index) if self._bags.in_memory else ahead(self._pieces(index))
        network.eval()
        for bag, run in groupby(pieces, key=lambda piece: piece[0]):
            self._peaks[bag] = self._find_peaks(network, (node for _, node in run))
        network.train()

    def _pieces(self, index: np.ndarray) -> Iterator[tuple[int, Node]]:
        for bag in index.tolist():
            size, step = int(self._sizes[bag]), self._inputs.rows_per_chunk
            for start in range(0, size, step):
                piece = self._bags.piece(bag, start, min(start + step, size))
                piece = piece if self._bags.in_memory else self._inputs.prepare(piece)
                yield bag, piece.root.child

    def _find_peaks(self, network: Network, pieces: Iterable[Node]) -> np.ndarray:
        """Find the rows where each channel of the network's saliences peaks: [folds, peaks]."""
        folds, per_fold = self._inputs.folds, self._inputs.members // self._inputs.folds
        best: dict[int, tuple[Tensor, Tensor]] = {}
        seen = 0
        for piece in pieces:
            saliences = network.saliences(self._inputs.tensors(piece))
            for at, values in enumerate(saliences):
                keep = max(1, self._budget // (2 * len(saliences) * per_fold * values.shape[2]))
                values, rows = _top(values, keep)
                rows = rows + seen
                if at in best:
                    values, kept = _top(torch.cat([best[at][0], values], dim=1), keep)
                    rows = torch.cat([best[at][1], rows], dim=1).gather(1, kept)
                best[at] = values, rows
            seen += len(piece)
        parts = [rows.reshape(folds, -1).cpu().numpy() for _, rows in best.values()]
        return np.hstack([np.empty((folds, 0), np.int64), *parts])


def _top(values: Tensor, keep: int) -> tuple[Tensor, Tensor]:
    if keep == 1:
        return values.max(dim=1, keepdim=True)
    return values.topk(min(keep, values.shape[1]), dim=1)
