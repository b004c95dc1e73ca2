"""From bags as read to a network's input, for all the folds of a pass."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from bagwise.data.bags import Bags
from bagwise.data.nodes import Node, Numbers
from bagwise.nn.encoder import Rows, tensor_of, tensors_of
from bagwise.nn.segments import Segments
from bagwise.preprocessing.schema import Schema


def has_own_scores(schema: Schema) -> bool:
    """Whether the schema ends in z-scores, which folds that train together apply apart."""
    return schema.scaler is not None and not schema.scaler.is_sparse


class Inputs:
    """The folds' schemas must agree on everything but their z-scores.

    Every value is clipped on its way in. So the rows that a fold holds out, however large, give
    finite activations, and a weight of zero removes them from the loss and its gradient exactly.
    """

    def __init__(
        self, schemas: Sequence[Schema], per_fold: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.schema, self.device, self.dtype = schemas[0], device, dtype
        self.folds, self.members = len(schemas), len(schemas) * per_fold
        self.scaler = self.schema.scaler if has_own_scores(self.schema) else None
        if self.scaler is not None:
            scalers = [schema.scaler for schema in schemas if schema.scaler is not None]
            self._centre = tensor_of(np.stack([s.centre for s in scalers])[:, None], device)
            self._factor = tensor_of(np.stack([s.factor for s in scalers])[:, None], device)

    def prepare(self, bags: Bags) -> Bags:
        """The work that all folds share."""
        if self.scaler is None:
            return self.schema.transform(bags)
        return bags.with_instances(Numbers(self.scaler.select(self.schema.numbers(bags))))

    def rows(self, prepared: Node) -> Rows:
        if self.scaler is None:
            return tensors_of(prepared, self.members, self.device)
        assert isinstance(prepared, Numbers)
        return self.scored(prepared.values[None])

    def scored(self, values: np.ndarray) -> Tensor:
        """[1 or folds, rows, columns] to each fold's z-scores, as `Scaler.transform` gives them."""
        assert self.scaler is not None
        scores = (tensor_of(values, self.device) - self._centre).mul_(self._factor)
        return scores.clamp_(-self.scaler.limit, self.scaler.limit).nan_to_num_().to(self.dtype)

    def segments(self, sizes: np.ndarray) -> Segments:
        return Segments.of(sizes, self.members, self.device, mark_empty=not sizes.all())
