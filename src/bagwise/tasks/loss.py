"""What models need of a task's loss: its link, its value and its gradient."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Loss(ABC):
    """A loss with its link. It has no state, so folds whose labels differ can share a network.

    *Logits* are scores on the scale where models are added up: log odds, log probabilities or
    values. They and the targets are [bags, outputs], and weights are [bags]. A loss sees all the
    bags at once, so it may compare them with each other.
    """

    #: Whether scores are probabilities of classes, which a single instance can give away.
    has_classes: ClassVar[bool] = False
    #: The logit that least squares fits a sure class to. Going beyond it is no error.
    margin: ClassVar[float] = np.inf

    @abstractmethod
    def __call__(self, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        """Return the weighted sum of the loss over bags."""

    @abstractmethod
    def of_tensors(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Return the same for a network, keeping any leading axes."""

    def gradient(self, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the derivative by each logit. This one holds for any canonical link."""
        return (self.scores(logits) - targets) * weights[:, None]

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Apply the link, in float64."""
        return scores.astype(np.float64)

    def scores(self, logits: np.ndarray, *, one_vs_rest: bool = False) -> np.ndarray:
        """Invert the link. With `one_vs_rest`, the logits were fitted under that loss."""
        return logits

    def tensor_scores(self, logits: Tensor, *, one_vs_rest: bool = False) -> Tensor:
        """Return `scores` for a network."""
        return logits

    @property
    def one_vs_rest(self) -> Loss:
        """The loss that fits each output by itself."""
        return self

    def least_squares_targets(self, targets: np.ndarray) -> np.ndarray:
        """Return what a least-squares model should fit, so that its outputs are about logits."""
        targets = targets.astype(np.float64)
        return (2 * targets - 1) * self.margin if self.has_classes else targets

    def dispersion(self, mean_loss: float) -> float:
        """Return what to divide the loss by to make it a negative log likelihood."""
        return 1.0
