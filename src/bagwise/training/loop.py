"""The one training loop."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from bagwise import progress
from bagwise.errors import InputError
from bagwise.nn.network import Batch, Network
from bagwise.training.batches import STRETCH, Batches
from bagwise.training.checkpoints import Checkpoint
from bagwise.training.cuda_graphs import Replayed, Step
from bagwise.training.devices import seeded
from bagwise.training.optim import Adam, Recipe

_VANISHING = 1e-12


@dataclass
class Run:
    """A stack of networks on its way through a recipe."""

    network: Network
    batches: Batches
    recipe: Recipe
    #: For a network that draws from PyTorch's global generators, as a user's encoder may.
    seed: int | None
    #: The numbers of steps after which `kept` gains a copy of the network's state.
    snapshots: Sequence[int] = ()
    kept: list[dict[str, Tensor]] = field(default_factory=list)
    #: Each member's mean loss over each stretch of steps.
    losses: list[np.ndarray] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._adam = Adam([p for p in self.network.parameters() if p.requires_grad], self.recipe)
        self._device = self._adam.rate.device

    def finish(self, checkpoint: Checkpoint, *, replay: bool) -> None:
        """Take the steps that `checkpoint` has not. `replay` asks for CUDA graphs."""
        self._restore(checkpoint.read())
        start = min(len(self.losses) * STRETCH, self.recipe.steps)
        take_step: Step = Replayed(self._step, self._device) if replay else self._step
        batches = self.batches.steps(self.network, start)
        with progress.task("Training", self.recipe.steps - start) as advance:
            for first in range(start, self.recipe.steps, STRETCH):
                steps = range(first, min(first + STRETCH, self.recipe.steps))
                with seeded(self._device, None if self.seed is None else self.seed + first):
                    self._stretch(steps, islice(batches, len(steps)), take_step)
                if checkpoint.due(finished=steps.stop == self.recipe.steps):
                    checkpoint.write(self._state())
                advance(len(steps))
        self._snapshot(self.recipe.steps)
        self.network.eval()

    def _stretch(self, steps: range, batches: Iterable[Batch], take_step: Step) -> None:
        losses = []
        # Cutting small batches one after another keeps that code in the processor's cache.
        for step, batch in zip(
            steps, list(batches) if self.batches.small else batches, strict=True
        ):
            self._snapshot(step)
            self.network.refresh(step, partial(self.batches.survey, step))
            self._adam.rate.fill_(self.recipe.rate(step))
            losses.append(take_step(batch))
        self._close_stretch(torch.stack(losses).mean(dim=0).cpu().numpy())

    def _step(self, batch: Batch) -> Tensor:
        loss = self.network.loss(batch)
        self._adam.update(torch.autograd.grad(loss.sum(), self._adam.parameters, allow_unused=True))
        return loss.detach()

    def _snapshot(self, step: int) -> None:
        if step in self.snapshots:
            self.kept.append({name: t.clone() for name, t in self.network.state_dict().items()})

    @torch.no_grad()
    def _close_stretch(self, loss: np.ndarray) -> None:
        if not np.isfinite(loss).all():
            raise InputError(
                "Training diverged: the loss is no longer a number. Lower learning_rate, or leave "
                "scale at 'auto'."
            )
        self.losses.append(loss)
        # Decay takes unused weights and their moments down to denormal numbers, on which a
        # processor is many times slower.
        if len(self.losses) % 5 == 0:
            for tensor in (*self._adam.parameters, *self._adam.means):
                torch.hardshrink(tensor, _VANISHING, out=tensor)

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {f"network/{name}": t for name, t in self.network.state_dict().items()}
        return tensors | {f"adam/{at}": t for at, t in enumerate(self._adam.state)}

    def _state(self) -> dict[str, np.ndarray]:
        tensors = self._tensors()
        for at, snapshot in enumerate(self.kept):
            tensors |= {f"kept/{at}/{name}": t for name, t in snapshot.items()}
        state = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        if selector := self.batches.selector:
            state |= {f"selector/{name}": array for name, array in selector.state().items()}
        return state | {"losses": np.stack(self.losses)}

    def _restore(self, state: dict[str, np.ndarray]) -> None:
        def under(prefix: str) -> dict[str, np.ndarray]:
            return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}

        if not state:
            return
        self.losses = list(state["losses"])
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))
        while snapshot := under(f"kept/{len(self.kept)}/"):
            self.kept.append({name: torch.from_numpy(array) for name, array in snapshot.items()})
        if selector := self.batches.selector:
            selector.restore(under("selector/"))
