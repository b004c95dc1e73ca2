"""A trained network as plain arrays, which becomes a module when it is first used."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bagwise.data.bags import Bags
from bagwise.data.source import BagSource, Chunk, gathered
from bagwise.errors import InputError
from bagwise.nn.layers import Stack
from bagwise.nn.network import Design, Network
from bagwise.nn.rie import RIE
from bagwise.preprocessing.schema import Schema
from bagwise.saved import saved
from bagwise.training import devices
from bagwise.training.inputs import Inputs, has_own_scores
from bagwise.training.job import State
from bagwise.training.predict import bag_outputs, chunk_rows, instance_outputs, prepared_chunks


@saved("FittedNetwork")
@dataclass(eq=False)
class FittedNetwork:
    schema: Schema
    design: Design
    state: State

    def __post_init__(self) -> None:
        self._ready: dict[tuple[str, str], tuple[Network, Inputs]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ready": {}}

    def bag_outputs(
        self, bags: BagSource, combine: Callable[[Tensor], Tensor], *setting: Any
    ) -> np.ndarray:
        """`combine` turns [members, bags, outputs] into [bags, ...]. `_start` takes `setting`."""
        with devices.explaining_memory():
            return gathered(bag_outputs(*self._start(bags, *setting), combine), len(bags))

    def instance_scores(self, bags: BagSource, *setting: Any) -> np.ndarray:
        with devices.explaining_memory():
            network, inputs, chunks = self._start(bags, *setting)
            assert isinstance(network, RIE)
            scores = instance_outputs(network.instance_scores, inputs, chunks)
            return gathered(scores, bags.sizes.sum())

    def _start(
        self, bags: BagSource, device: str, precision: str, encoder: nn.Module | None = None
    ) -> tuple[Network, Inputs, Iterator[Chunk]]:
        network, inputs = self._ready.get((device, precision), (None, None))
        if inputs is None:
            place = devices.device_named(device)
            regular = has_own_scores(self.schema) and encoder is None
            dtype = devices.dtype_for(precision if regular else "float32", place, training=False)
            inputs = Inputs([self.schema], self.design.members, place, dtype)
        chunks = prepared_chunks(bags, inputs, chunk_rows(inputs, self.design.hidden[0]))
        if network is None:
            first = next(chunks)
            chunks = chain([first], chunks)
            network = self._module(first.bags, encoder).to(inputs.device)
            self._ready[device, precision] = network, inputs
        return network, inputs, chunks

    def _module(self, sample: Bags, encoder: nn.Module | None) -> Network:
        network = self.design.build(sample.root.child, Stack(1, self.design.members), encoder)
        try:
            network.load_state_dict({name: torch.tensor(a) for name, a in self.state.items()})
        except RuntimeError as error:
            cause = "the encoder is not the one it was trained with" if encoder else "it is damaged"
            raise InputError(f"The model's weights do not fit: {cause}. {error}") from error
        return network.eval()
