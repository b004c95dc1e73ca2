"""Which task a column of labels poses."""

import numpy as np
import pandas as pd

from bagwise.errors import InputError, did_you_mean

TASKS = ("auto", "classification", "binary", "multiclass", "multilabel", "regression")

_FEW_VALUES, _SOME_VALUES, _BAGS_A_CLASS = 5, 20, 4
_MOST_LABELS = 1000


def infer_task(y: np.ndarray, task: str = "auto") -> tuple[np.ndarray, tuple[str, ...], bool]:
    """The labels as `task` needs them, any new names for them, and whether it is regression.

    >>> infer_task(np.array(["cat; dog", "dog", "cat"], dtype=object))[:2]
    (array([[1., 1.],
           [0., 1.],
           [1., 0.]]), ('cat', 'dog'))
    """
    if task not in TASKS:
        raise InputError(f"There is no task {task!r}. {did_you_mean(task, TASKS)}")
    if y.ndim == 2:
        if task not in ("auto", "classification", "multilabel"):
            raise InputError(f"The task {task} needs one label a bag, but there are {y.shape[1]}.")
        return y, (), False
    counts = pd.Series(y).dropna().infer_objects().value_counts()
    if task == "binary" and len(counts) != 2:
        raise InputError(f"The task binary needs two classes, but there are {len(counts):,}.")
    if task == "multilabel" or (task == "auto" and _are_lists(counts.index)):
        return *_as_matrix(y), False
    return y, (), task == "regression" or (task == "auto" and _are_amounts(counts))


def _are_amounts(counts: pd.Series) -> bool:
    """Fractions are amounts. So are whole numbers, unless they repeat as codes of classes do."""
    if counts.index.dtype.kind not in "iuf" or len(counts) <= 2:
        return False
    values = counts.index.to_numpy(np.float64)
    if (values != values.round()).any():
        return True
    numbered = values.min() in (0, 1) and np.ptp(values) == len(values) - 1 and counts.min() > 1
    repeated = counts.mean() >= _BAGS_A_CLASS and (numbered or len(values) <= _SOME_VALUES)
    return not repeated and len(values) > _FEW_VALUES


def _parts(labels: pd.Index) -> list[list[str]]:
    """Each label cut at the first of ; | and , that any of them holds."""
    texts = [str(label) for label in labels]
    mark = next((mark for mark in ";|" if any(mark in text for text in texts)), ",")
    return [[part.strip(" []'\"") for part in text.split(mark)] for text in texts]


def _are_lists(labels: pd.Index) -> bool:
    """Whether labels combine shared parts. "Paris, France" and "Rome, Italy" do not."""
    parts = [[part.casefold() for part in label] for label in _parts(labels)]
    alone = {label[0] for label in parts if len(label) == 1}
    return any(len(alone & set(label)) > 1 for label in parts) or (
        len(parts) > len({part for label in parts for part in label})
        and len({len(label) for label in parts}) > 1
    )


def _as_matrix(y: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    codes, labels = pd.factorize(y)
    parts = _parts(pd.Index(labels))
    names = {part.casefold(): part for label in reversed(parts) for part in label if part}
    if not 2 <= len(names) <= _MOST_LABELS:
        raise InputError(
            f"Several labels a bag need from 2 to {_MOST_LABELS:,} names, separated by ; or | or a "
            f"comma, or a --label for each 0/1 column; found {len(names):,}."
        )
    columns = {key: at for at, key in enumerate(sorted(names))}
    matrix = np.zeros((len(labels) + 1, len(names)))
    matrix[-1] = np.nan  # for the code -1: no label
    for row, label in zip(matrix, parts, strict=False):
        row[[columns[part.casefold()] for part in label if part]] = 1
    return matrix[codes], tuple(names[key] for key in columns)
