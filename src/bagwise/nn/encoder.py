"""The encoder that mirrors a tree of data, and that tree as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from bagwise.data.nodes import Bag, Matrix, Node, Numbers, Record
from bagwise.nn.fast_ops import SparseRows
from bagwise.nn.layers import Linear, SparseLinear, Stack
from bagwise.nn.pooling import POOLINGS, side_by_side
from bagwise.nn.segments import Segments


@dataclass(frozen=True)
class Lists:
    items: "Rows"
    segments: Segments


Rows: TypeAlias = Tensor | SparseRows | Lists | tuple["Rows", ...]


def tensors_of(node: Node, members: int, device: torch.device) -> Rows:
    """A tree that a schema has transformed, in the form that `mirror`'s module takes."""
    if isinstance(node, Bag):
        items = tensors_of(node.child, members, device)
        return Lists(items, Segments.of(node.sizes, members, device))
    if isinstance(node, Record):
        return tuple(tensors_of(part, members, device) for part in _parts(node))
    assert isinstance(node, Numbers)
    if not sparse.issparse(node.values):
        return tensor_of(node.values, device)[None]
    transposed = _sparse_rows(node.values.tocsc(), device) if torch.is_grad_enabled() else None
    return _sparse_rows(node.values, device, transposed)


def tensor_of(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)


def mirror(node: Node, stack: Stack, width: int) -> nn.Module:
    """A module from rows shaped like `node` to [members, rows, width], before any activation."""
    if isinstance(node, Bag):
        return _ListEncoder(stack, mirror(node.child, stack, width), width)
    if isinstance(node, Record):
        return _RecordEncoder([mirror(part, stack, width) for part in _parts(node)])
    assert isinstance(node, Numbers)
    return (SparseLinear if sparse.issparse(node.values) else Linear)(stack, node.width, width)


class _RecordEncoder(nn.Module):
    """A linear map of fields side by side is the sum of a linear map of each."""

    def __init__(self, fields: Sequence[nn.Module]) -> None:
        super().__init__()
        self.fields = nn.ModuleList(fields)

    def forward(self, rows: tuple[Rows, ...]) -> Tensor:
        first, *others = (field(part) for field, part in zip(self.fields, rows, strict=True))
        return sum(others, first)


class _ListEncoder(nn.Module):
    def __init__(self, stack: Stack, item: nn.Module, width: int) -> None:
        super().__init__()
        self.item = item
        self.pools = nn.ModuleList(pool(stack, width) for pool in POOLINGS["mean+max"])
        self.out = Linear(stack, 2 * width, width)

    def forward(self, lists: Lists) -> Tensor:
        items = self.item(lists.items).relu_()
        return self.out(side_by_side([pool(items, lists.segments).values for pool in self.pools]))


def _parts(record: Record) -> list[Node]:
    numbers = [record.numbers] if record.numbers.width or not record.fields else []
    return [*numbers, *record.fields.values()]


def _sparse_rows(
    matrix: Matrix, device: torch.device, transposed: SparseRows | None = None
) -> SparseRows:
    columns = tensor_of(matrix.indices, device)
    offsets = tensor_of(matrix.indptr, device).to(columns.dtype)
    return SparseRows(columns, offsets, tensor_of(matrix.data, device), transposed)
