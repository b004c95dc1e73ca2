"""The settings of training, and its optimiser."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from math import cos, pi
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from bagwise.saved import saved

OPTIMIZERS = ("adamw", "adam")
SCHEDULES = ("cosine", "paper", "constant")


@saved("Recipe")
@dataclass(frozen=True)
class TrainingConfig:
    steps: int
    batch_size: int
    learning_rate: float
    schedule: str
    #: "adam" adds the weight decay to the gradient; "adamw" shrinks the weights directly.
    optimizer: str
    weight_decay: float
    dropout: float
    #: See `Ensemble.init`.
    init_std: str | float
    #: The most rows of a bag that a step takes gradients through.
    max_instances: int | None
    precision: str

    def rate(self, step: int) -> float:
        """Return the learning rate at `step`. "paper" doubles at 40 % and drops tenfold at 70 %."""
        if self.schedule == "cosine":
            warmth = min(1, (step + 1) / max(1, self.steps // 20))
            return self.learning_rate * warmth * (1 + cos(pi * step / self.steps)) / 2
        if self.schedule == "constant" or 10 * step < 4 * self.steps:
            return self.learning_rate
        return self.learning_rate * (2 if 10 * step < 7 * self.steps else 0.2)


class Adam:
    """PyTorch's fused Adam, without the class in `torch.optim`, which imports the compiler.

    The rate and the step counts are tensors, so that a CUDA graph can replay an update.
    """

    def __init__(self, parameters: Sequence[Tensor], config: TrainingConfig) -> None:
        self.parameters, self._decoupled = list(parameters), config.optimizer == "adamw"
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.counts = parameters[0].new_zeros(len(parameters))
        self.rate = parameters[0].new_zeros(())
        self._columns = self.parameters, self.means, self.squares, self.counts.unbind()
        self._options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "lr": self.rate}
        self._options.update(weight_decay=config.weight_decay, amsgrad=False, maximize=False)

    @torch.no_grad()
    def update(self, gradients: Sequence[Tensor | None]) -> None:
        used = [gradient is not None for gradient in gradients]
        weights, means, squares, counts = (list(compress(x, used)) for x in self._columns)
        # The kernel reads memory in order, so a gradient must be laid out as its parameter is.
        laid_out = [gradient.contiguous() for gradient in gradients if gradient is not None]
        tensors: Any = weights, laid_out, means, squares, [], counts
        # The private kernel saves about 5 % of a small network's step over the public call.
        if kernel := getattr(torch, "_fused_adamw_" if self._decoupled else "_fused_adam_", None):
            self.counts.add_(1)
            kernel(*tensors, **self._options)
        else:
            public: Any = partial(adam, fused=True, decoupled_weight_decay=self._decoupled)
            public(*tensors, **self._options)
