"""The settings of training, and its optimiser."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, pi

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
    """PyTorch's fused Adam, through its functional form.

    The class in `torch.optim` imports the compiler, which takes longer than fitting a small model.
    The rate and the step counts are tensors, so that a CUDA graph can replay an update.
    """

    def __init__(self, parameters: Sequence[Tensor], train_config: TrainingConfig) -> None:
        self.parameters, self._train_config = list(parameters), train_config
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.counts = [parameter.new_zeros(()) for parameter in parameters]
        self.rate = parameters[0].new_zeros(())

    @torch.no_grad()
    def update(self, gradients: Sequence[Tensor | None]) -> None:
        used = [at for at, gradient in enumerate(gradients) if gradient is not None]
        adam(
            [self.parameters[at] for at in used],
            # The kernel reads memory in order, so a gradient must be laid out as its parameter is.
            [gradient.contiguous() for gradient in gradients if gradient is not None],
            [self.means[at] for at in used],
            [self.squares[at] for at in used],
            [],
            [self.counts[at] for at in used],
            fused=True,
            decoupled_weight_decay=self._train_config.optimizer == "adamw",
            lr=self.rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._train_config.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
