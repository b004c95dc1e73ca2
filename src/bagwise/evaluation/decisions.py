"""The positive class and the threshold that a saved model's predictions are reported with."""

from typing import Any

from bagwise.tasks.base import Task


def restore_choices(
    model: Any, positive: Any = None, threshold: float | None = None
) -> tuple[Task, float | None]:
    """Return the task and the threshold. Choices not given are those that `bagwise fit` saved."""
    saved = getattr(model, "reporting_", {})
    positive = saved.get("positive") if positive is None else positive
    threshold = saved.get("threshold") if threshold is None else threshold
    return model.task_.with_choices(model.task_.classes, positive, threshold), threshold
