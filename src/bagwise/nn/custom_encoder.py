"""A user's own encoder, in the place of the stacked one."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bagwise.data.nodes import Node, Numbers
from bagwise.errors import InputError
from bagwise.nn.fast_ops import SparseRows


class CustomEncoder(nn.Module):
    """A copy for each member of a module from [rows, features] to [rows, width]."""

    def __init__(self, module: nn.Module, sample: Node, members: int) -> None:
        super().__init__()
        if not isinstance(sample, Numbers):
            raise InputError("Your own encoder needs flat bags of numbers, with no text or lists.")
        self.features = sample.width
        self.copies = nn.ModuleList(copy.deepcopy(module).cpu() for _ in range(members))
        self.width = self._output_width()
        self.train()

    def _output_width(self) -> int:
        try:
            with torch.no_grad():
                shape = tuple(self.copies[0].eval()(torch.zeros(2, self.features)).shape)
        except (RuntimeError, AttributeError, TypeError) as error:
            raise InputError(
                f"The encoder must map a tensor of [instances, {self.features}] to one of "
                f"[instances, width], but it failed: {error}"
            ) from error
        if len(shape) != 2 or shape[0] != 2:
            raise InputError(f"The encoder must give [instances, width]; for 2 it gave {shape}.")
        return shape[1]

    def forward(self, x: Tensor | SparseRows, masks: Sequence[Tensor] = ()) -> Tensor:
        if isinstance(x, SparseRows):
            rows = x.values.new_zeros(len(x.offsets) - 1, self.features)
            rows[torch.repeat_interleave(x.offsets.diff()), x.columns] = x.values
        else:
            rows = x[0]
        if not len(rows):
            return rows.new_zeros(len(self.copies), 0, self.width)
        return torch.stack([module(rows.clone()) for module in self.copies])
