"""The tasks' losses, each with its link, its value and its gradient."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from bagwise.saved import saved

if TYPE_CHECKING:
    from torch import Tensor

#: Added to a probability under a logarithm, so that a model that is sure and wrong rules no blend.
FLOOR = 1e-4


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


@saved("LogisticLoss")
class LogisticLoss(Loss):
    """Log loss on the log odds of each output."""

    has_classes = True
    margin = 3.0

    def __call__(self, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        return (np.logaddexp(0, logits) - targets * logits).sum(axis=1) @ weights

    def of_tensors(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        errors = binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return (errors * weights[..., None]).sum(dim=(-2, -1))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        scores = scores.astype(np.float64)
        return np.log(scores + FLOOR) - np.log(1 - scores + FLOOR)

    def scores(self, logits: np.ndarray, *, one_vs_rest: bool = False) -> np.ndarray:
        return expit(logits)

    def tensor_scores(self, logits: Tensor, *, one_vs_rest: bool = False) -> Tensor:
        return logits.sigmoid()


@saved("SoftmaxLoss")
class SoftmaxLoss(Loss):
    """Cross-entropy on log probabilities."""

    has_classes = True
    margin = LogisticLoss.margin

    def __call__(self, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        return -(targets * log_softmax(logits, axis=1)).sum(axis=1) @ weights

    def of_tensors(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        return -(targets * logits.log_softmax(dim=-1) * weights[..., None]).sum(dim=(-2, -1))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return np.log(scores.astype(np.float64) + FLOOR)

    def scores(self, logits: np.ndarray, *, one_vs_rest: bool = False) -> np.ndarray:
        return softmax(log_expit(logits) if one_vs_rest else logits, axis=-1)

    def tensor_scores(self, logits: Tensor, *, one_vs_rest: bool = False) -> Tensor:
        from torch.nn.functional import logsigmoid

        return (logsigmoid(logits) if one_vs_rest else logits).softmax(dim=-1)

    @property
    def one_vs_rest(self) -> Loss:
        return LogisticLoss()


@saved("SquaredLoss")
class SquaredLoss(Loss):
    """Half the squared error. A network trains on Huber's loss, which bounds its gradients."""

    def __call__(self, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        return ((logits - targets) ** 2).sum(axis=1) @ weights / 2

    def of_tensors(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        from torch.nn.functional import huber_loss

        errors = huber_loss(logits, targets, reduction="none")
        return (errors * weights[..., None]).sum(dim=(-2, -1))

    def dispersion(self, mean_loss: float) -> float:
        """Return the variance of the noise."""
        return 2 * mean_loss + 1e-6
