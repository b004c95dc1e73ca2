"""From bags as read to a network's input, for all the folds of a stack."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bagwise.data.bags import Bags
from bagwise.data.nodes import Node, Numbers
from bagwise.data.source import BagSource, Chunk, chunk_rows
from bagwise.nn.encoder import TensorTree, to_tensor, to_tensors
from bagwise.nn.network import NetworkConfig
from bagwise.preprocessing.schema import Schema
from bagwise.training.prefetch import ahead

_LEAST_ROWS, _MOST_ROWS = 1024, 2**16  # of a chunk, on any device


def is_z_scored(schema: Schema) -> bool:
    """Return whether the schema ends in z-scores, which each fold of a stack applies itself."""
    return schema.scaler is not None and not schema.scaler.is_sparse


class InputPipeline:
    """Turns bags into tensors, for folds whose schemas agree on everything but their z-scores.

    Every value is clipped on its way in. So the rows that a fold holds out, however large, give
    finite activations, and a weight of zero removes them from the loss and its gradient exactly.
    """

    def __init__(
        self, schemas: list[Schema], config: NetworkConfig, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.schema, self.device, self.on_gpu = schemas[0], device, device.type == "cuda"
        self.folds, self.members = len(schemas), len(schemas) * config.members
        self.scaler = self.schema.scaler if is_z_scored(self.schema) else None
        self._hidden = config.hidden[0]
        # Other inputs change shape at every step, and bfloat16 pays only when shapes recur.
        self.dtype = torch.float32 if self.scaler is None else dtype
        if self.scaler is not None:
            scalers = [schema.scaler for schema in schemas if schema.scaler is not None]
            self._centre = to_tensor(np.stack([s.centre for s in scalers])[:, None], device)
            self._factor = to_tensor(np.stack([s.factor for s in scalers])[:, None], device)

    @property
    def rows_per_chunk(self) -> int:
        """As many rows as keep a layer's input and output in cache; on a GPU, 32 times more."""
        columns = self.scaler.width * self.folds if self.scaler else 0
        widest = max(columns, self._hidden * self.members)
        rows = chunk_rows(2 * widest // (32 if self.on_gpu else 1))
        return min(max(2 ** (rows.bit_length() - 1), _LEAST_ROWS), _MOST_ROWS)

    def chunks(self, bags: BagSource) -> Iterator[Chunk]:
        """Yield chunks that have been through `prepare`. Bags on disk are read ahead."""
        most_rows = self.rows_per_chunk
        at_once = most_rows if self.scaler else _MOST_ROWS  # each field of a tree has a fixed cost
        chunks = (replace(part, bags=self.prepare(part.bags)) for part in bags.chunks(at_once))
        for outer in chunks if bags.in_memory else ahead(chunks):
            if at_once == most_rows:
                yield outer
                continue
            rows_left = len(outer.bags.root.child)
            for inner in outer.bags.chunks(most_rows):
                rows_left -= len(inner.bags.root.child)
                last = inner.last if outer.whole else outer.last and not rows_left
                whole = outer.whole and inner.whole
                yield Chunk(inner.bags, outer.start + inner.start, whole, last)

    def prepare(self, bags: Bags) -> Bags:
        """Do the preprocessing that all folds share."""
        if self.scaler is None:
            return self.schema.transform(bags)
        return bags.with_instances(Numbers(self.scaler.select(self.schema.numbers(bags))))

    def tensors(self, prepared: Node) -> TensorTree:
        if self.scaler is None:
            return to_tensors(prepared, self.members, self.device)
        assert isinstance(prepared, Numbers)
        return self.z_scores(prepared.values[None])

    def z_scores(self, values: np.ndarray) -> Tensor:
        """Turn [1 or folds, rows, columns] into each fold's z-scores, as its `Scaler` would."""
        assert self.scaler is not None
        scores = (to_tensor(values, self.device) - self._centre).mul_(self._factor)
        return scores.clamp_(-self.scaler.limit, self.scaler.limit).nan_to_num_().to(self.dtype)
