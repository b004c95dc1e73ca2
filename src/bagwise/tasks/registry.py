"""The list of tasks."""

import numpy as np

from bagwise.tasks.base import Task
from bagwise.tasks.binary import Binary
from bagwise.tasks.multiclass import Multiclass
from bagwise.tasks.multilabel import Multilabel
from bagwise.tasks.regression import Regression

#: Of those for one type of estimator, the first that accepts the labels is taken. With no
#: estimator, the first that finds them likely is.
TASKS: list[type[Task]] = [
    Multilabel,
    Binary,
    Multiclass,
    Regression,
]


def fit_task(y: np.ndarray, estimator_type: str) -> Task:
    """Return the task that the labels `y` pose to this type of estimator."""
    tasks = (task for task in TASKS if task.estimator_type == estimator_type)
    return next(task for task in tasks if task.accepts(y)).fit(y)
