"""Bags of the handwritten digits that come with scikit-learn."""

import numpy as np
from sklearn.datasets import load_digits

from bagwise.data.bags import Bags
from bagwise.data.dataset import Dataset
from bagwise.data.nodes import offsets_of
from bagwise.errors import InputError

_COPIES_OF_THE_DIGIT = (1, 1, 2, 3)


def digit_bags(
    digit: int = 9, bags: int = 160, sizes: tuple[int, int] = (6, 12), random_state: int = 0
) -> Dataset:
    """Make bags of 8 x 8 images, 64 features each. Half hold `digit`, and have the label 1.

    `instance_labels` marks that digit's images with 1. No image is used twice while unused ones
    remain, which holds for the defaults: a test bag then shares nothing with a training bag.

    Parameters
    ----------
    digit : int, default 9
        The digit that makes a bag positive.
    bags : int, default 160
        The number of bags.
    sizes : (int, int), default (6, 12)
        The least and the most images in a bag.
    random_state : int, default 0
        The seed.

    Examples
    --------
    >>> data = digit_bags(7, bags=10)
    >>> [int(labels.any()) for labels in data.instance_labels] == data.y.tolist()
    True
    """
    if digit not in range(10) or bags < 2 or not 1 <= sizes[0] <= sizes[1]:
        raise InputError(
            "Expected a digit from 0 to 9, at least 2 bags, and the least and most images in a "
            f"bag; got {digit!r}, {bags!r} and {sizes!r}."
        )
    images, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(random_state)
    y = rng.permutation(np.arange(bags) % 2)
    counts = rng.integers(*sizes, size=bags, endpoint=True)
    copies = y * rng.choice(_COPIES_OF_THE_DIGIT, bags)
    marks = [rng.permutation(count) < n for count, n in zip(counts, copies, strict=True)]
    marked = np.concatenate(marks)
    rows = np.empty(len(marked), np.int64)
    for places, pool in ((marked, digits == digit), (~marked, digits != digit)):
        rows[places] = np.resize(rng.permutation(np.flatnonzero(pool)), places.sum())
    return Dataset(
        Bags(
            images[rows].astype(np.float32),
            offsets_of(counts),
            ids=[f"bag {number + 1}" for number in range(bags)],
            columns=[f"pixel_{row}_{column}" for row in range(8) for column in range(8)],
        ),
        y,
        instance_labels=[mark.astype(np.int64) for mark in marks],
        label_names=(f"holds a {digit}",),
        format="scikit-learn's digits",
    )
