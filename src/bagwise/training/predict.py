"""Running a network over every instance of some bags, in chunks of bounded size."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bagwise.data.bags import Bags
from bagwise.data.source import BagSource, Chunk
from bagwise.nn.encoder import Rows
from bagwise.nn.network import Network
from bagwise.nn.pooling import Pool, Pooled
from bagwise.training.inputs import Inputs
from bagwise.training.prefetch import ahead

_CHUNK_VALUES = {"cpu": 2**21, "cuda": 2**26}
_LEAST_ROWS = 1024
_TREE_ROWS = 2**16  # transformed at once, since a schema has a fixed cost for each field


def chunk_rows(inputs: Inputs, hidden: int) -> int:
    """As many rows as keep a layer's input and output within the processor's cache."""
    columns = inputs.scaler.width * inputs.folds if inputs.scaler else 0
    rows = _CHUNK_VALUES[inputs.device.type] // max(columns, hidden * inputs.members)
    return max(_LEAST_ROWS, 2 ** (rows.bit_length() - 1) if rows else 0)


def prepared_chunks(bags: BagSource, inputs: Inputs, most_rows: int) -> Iterator[Chunk]:
    """Chunks that have been through `inputs.prepare`. Bags on disk are read ahead."""
    at_once = most_rows if inputs.scaler else max(most_rows, _TREE_ROWS)
    chunks = (replace(part, bags=inputs.prepare(part.bags)) for part in bags.chunks(at_once))
    for outer in chunks if isinstance(bags, Bags) else ahead(chunks):
        if at_once == most_rows:
            yield outer
            continue
        rows_left = len(outer.bags.root.child)
        for inner in outer.bags.chunks(most_rows):
            rows_left -= len(inner.bags.root.child)
            last = inner.last if outer.whole else outer.last and not rows_left
            yield Chunk(inner.bags, outer.start + inner.start, outer.whole and inner.whole, last)


@torch.inference_mode()
def bag_outputs(
    network: Network, inputs: Inputs, chunks: Iterator[Chunk], combine: Callable[[Tensor], Tensor]
) -> Iterator[np.ndarray]:
    """The bags' outputs, after `combine` has turned [members, bags, outputs] into [bags, ...]."""
    so_far: list[Pooled] = []
    for chunk in chunks:
        segments = inputs.segments(chunk.bags.sizes)
        embeddings = network.encoder(inputs.rows(chunk.bags.root.child))
        summary = network.summarise(network.pool_inputs(embeddings), segments)
        dtypes = [values.dtype for values, _ in summary]
        if not chunk.whole:
            summary = [piece.weighed(segments) for piece in summary]
            if so_far:
                summary = list(map(Pool.merged, network.each_pool, so_far, summary))
            so_far = [] if chunk.last else summary
        if chunk.last:
            pooled = [part.values.to(dtype) for part, dtype in zip(summary, dtypes, strict=True)]
            yield combine(network.outputs(pooled)).cpu().numpy()


@torch.inference_mode()
def instance_outputs(
    score: Callable[[Rows], Tensor], inputs: Inputs, chunks: Iterator[Chunk]
) -> Iterator[np.ndarray]:
    """The members' mean score for each instance: [instances, outputs]."""
    for chunk in chunks:
        yield score(inputs.rows(chunk.bags.root.child)).mean(dim=0).cpu().numpy()
