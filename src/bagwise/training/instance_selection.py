"""Choosing the rows of a large bag that a step takes gradients through.

The network scores every instance, without gradients. A step then uses the rows that decide the
bag's output, so a rare instance is never sampled away, and a random sample to stand for the rest.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from math import ceil

import numpy as np
import torch
from torch import Tensor

from bagwise.data.bags import Bags
from bagwise.data.nodes import Node, offsets_of
from bagwise.data.source import BagSource
from bagwise.nn.network import Network
from bagwise.training.inputs import Inputs
from bagwise.training.predict import chunk_rows
from bagwise.training.prefetch import ahead

_SCANS = 4  # of each bag, evenly spread over training


class Selector:
    """Each fold chooses for itself. Bags in memory must have been through `inputs.prepare`."""

    def __init__(
        self, bags: BagSource, inputs: Inputs, budget: int, hidden: int, visits: float
    ) -> None:
        """`visits` is about how often training draws each bag."""
        self._rescan = max(2, ceil(visits / _SCANS))
        self._bags, self._inputs, self._budget = bags, inputs, budget
        self._sizes = bags.sizes
        self._chunk_rows = chunk_rows(inputs, hidden)
        self._visits = np.zeros(len(bags), np.int64)
        #: For each large bag, the rows found at its last scan: [folds, peaks].
        self._peaks: dict[int, np.ndarray] = {}

    def state(self) -> dict[str, np.ndarray]:
        return {"visits": self._visits} | {str(bag): rows for bag, rows in self._peaks.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._visits = state.pop("visits")
        self._peaks = {int(bag): rows for bag, rows in state.items()}

    def choose(
        self, network: Network, index: np.ndarray, rng: np.random.Generator
    ) -> tuple[Bags, tuple[np.ndarray, np.ndarray], np.ndarray]:
        """Read the rows that any fold wants of the bags at `index`.

        Returns those bags, cut down; each fold's rows among them, [folds, rows], with the size
        that this gives each bag; and the number of instances that each such row stands for.
        """
        large = np.unique(index[self._sizes[index] > self._budget])
        self._scan(network, large[self._visits[large] % self._rescan == 0])
        self._visits[large] += 1
        rows, shares = zip(*(self._rows(bag, rng) for bag in index), strict=True)
        wanted = [np.unique(chosen) for chosen in rows]
        starts = offsets_of([len(union) for union in wanted])
        places = [starts[at] + wanted[at].searchsorted(chosen) for at, chosen in enumerate(rows)]
        sizes = np.array([chosen.shape[1] for chosen in rows])
        return self._bags.subsets(index, wanted), (np.hstack(places), sizes), np.hstack(shares)

    def _rows(self, bag: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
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
        if not len(index):
            return
        pieces = self._pieces(index)
        network.eval()
        for bag, run in groupby(
            pieces if isinstance(self._bags, Bags) else ahead(pieces), key=lambda piece: piece[0]
        ):
            self._peaks[bag] = self._highest(network, (node for _, node in run))
        network.train()

    def _pieces(self, index: np.ndarray) -> Iterator[tuple[int, Node]]:
        for bag in index.tolist():
            size = int(self._sizes[bag])
            for start in range(0, size, self._chunk_rows):
                piece = self._bags.piece(bag, start, min(start + self._chunk_rows, size))
                if not isinstance(self._bags, Bags):
                    piece = self._inputs.prepare(piece)
                yield bag, piece.root.child

    def _highest(self, network: Network, pieces: Iterable[Node]) -> np.ndarray:
        """The rows where each channel of each of the network's saliences peaks: [folds, peaks]."""
        folds, per_fold = self._inputs.folds, self._inputs.members // self._inputs.folds
        best: dict[int, tuple[Tensor, Tensor]] = {}
        seen = 0
        for piece in pieces:
            saliences = network.saliences(self._inputs.rows(piece))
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
