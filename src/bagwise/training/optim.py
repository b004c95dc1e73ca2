"""How a network is trained, and the optimiser that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, pi

import torch
from torch import Tensor

from bagwise.saved import saved

OPTIMIZERS = ("adamw", "adam")
SCHEDULES = ("cosine", "paper", "constant")


@saved("Recipe")
@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    learning_rate: float
    schedule: str
    #: "adam" adds the weight decay to the gradient; "adamw" shrinks the weights directly.
    optimizer: str
    weight_decay: float
    dropout: float
    #: See `Stack.init`.
    init: str | float
    #: The most rows of a bag that a step takes gradients through.
    max_instances: int | None
    precision: str

    def rate(self, step: int) -> float:
        """The paper's schedule doubles at 40 % of the steps and drops tenfold at 70 %."""
        if self.schedule == "cosine":
            warmth = min(1, (step + 1) / max(1, self.steps // 20))
            return self.learning_rate * warmth * (1 + cos(pi * step / self.steps)) / 2
        if self.schedule == "constant" or 10 * step < 4 * self.steps:
            return self.learning_rate
        return self.learning_rate * (2 if 10 * step < 7 * self.steps else 0.2)


class Adam:
    """PyTorch's fused Adam kernel, called directly.

    `torch.optim` imports the compiler, which takes longer than fitting a small model. The rate and
    the step count are tensors, so that an update can be replayed in a CUDA graph.
    """

    def __init__(self, parameters: Sequence[Tensor], recipe: Recipe) -> None:
        self.parameters = list(parameters)
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.count, self.rate = torch.zeros(2, device=parameters[0].device).unbind()
        self._kernel = torch._fused_adamw_ if recipe.optimizer == "adamw" else torch._fused_adam_
        self._weight_decay = float(recipe.weight_decay)

    @property
    def state(self) -> list[Tensor]:
        return [self.count, *self.means, *self.squares]

    @torch.no_grad()
    def update(self, gradients: Sequence[Tensor | None]) -> None:
        # The kernel reads memory in order, so a gradient must be laid out as its parameter is.
        used = [at for at, gradient in enumerate(gradients) if gradient is not None]
        self._kernel(
            [self.parameters[at] for at in used],
            [gradient.contiguous() for gradient in gradients if gradient is not None],
            [self.means[at] for at in used],
            [self.squares[at] for at in used],
            [],
            [self.count.add_(1)] * len(used),
            lr=self.rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
