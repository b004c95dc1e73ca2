"""Which task a column of labels poses, where no estimator says so."""

import numpy as np

from bagwise.errors import InputError, did_you_mean
from bagwise.tasks.registry import TASKS
from bagwise.tasks.regression import Regression


def infer_task(
    y: np.ndarray, name: str = "auto", *, aggregated: bool = False
) -> tuple[np.ndarray, tuple[str, ...], str]:
    """Return the labels as the task needs them, any new names for them, and its estimator type.

    `name` is a task's, or "classification", or "auto" for the first that finds the labels likely.
    Labels that are `aggregated` over a bag's rows are amounts.

    >>> infer_task(np.array(["cat; dog", "dog", "cat"], dtype=object))[1:]
    (('cat', 'dog'), 'classifier')
    """
    tasks = {task.name: task for task in TASKS}
    if name not in (choices := ["auto", "classification", *tasks]):
        raise InputError(f"There is no task {name!r}. {did_you_mean(name, choices)}")
    task = tasks.get(name)
    if name == "auto":
        task = Regression if aggregated else next((t for t in TASKS if t.is_likely(y)), None)
    return (y, (), "classifier") if task is None else (*task.parse_labels(y), task.estimator_type)


def are_classes(y: np.ndarray) -> bool:
    """Return whether labels look like one class for each bag."""
    y, _, estimator_type = infer_task(y)
    return y.ndim == 1 and estimator_type == "classifier"
