"""One of three or more classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy.special import log_expit, log_softmax, softmax

from bagwise.saved import saved
from bagwise.tasks.binary import FLOOR, LogisticLoss
from bagwise.tasks.classification import SingleLabel
from bagwise.tasks.loss import Loss
from bagwise.tasks.metrics import CLASS_METRICS, multiclass_metrics

if TYPE_CHECKING:
    from torch import Tensor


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


@saved("Multiclass")
class Multiclass(SingleLabel):
    """The scores are the probabilities of the classes."""

    name = "multiclass"
    loss = SoftmaxLoss()
    metrics: ClassVar = {name: each for name, each in CLASS_METRICS.items() if name != "precision"}
    headline = ("accuracy", "balanced_accuracy", "roc_auc", "f1")

    @property
    def neutral_score(self) -> float:
        return 1 / self.outputs

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Encode one-hot. A class not seen in training is all zeros."""
        return (self.codes(y)[:, None] == np.arange(self.outputs)).astype(np.float32)

    def decode(self, scores: np.ndarray) -> np.ndarray:
        # An instance may show no class at all. Sharing out what is left over keeps its scores
        # low, where rescaling them would make one of them large.
        scores = scores.astype(np.float64)
        total = scores.sum(axis=1, keepdims=True)
        return scores / np.maximum(total, 1) + np.maximum(1 - total, 0) / self.outputs

    def evaluate(
        self, truth: np.ndarray, answers: np.ndarray, outputs: np.ndarray
    ) -> dict[str, float]:
        return multiclass_metrics(truth, answers, outputs)

    def calibration_events(
        self, truth: np.ndarray, answers: np.ndarray, outputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return truth == answers, outputs[np.arange(len(truth)), answers]
