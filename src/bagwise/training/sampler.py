"""Which bags each step draws. This depends on the splits alone, never on values or labels."""

from collections.abc import Iterator, Sequence

import numpy as np

_LEAST_OVERLAP = 0.6  # of a fold's bags among those of all folds that draw together


def group_overlapping(trains: Sequence[np.ndarray], count: int) -> list[list[int]]:
    """Group the folds that share most of their bags, out of `count` bags in all."""
    groups: list[list[int]] = []
    unions: list[np.ndarray] = []
    for fold, train in enumerate(trains):
        own = np.zeros(count, dtype=bool)
        own[train] = True
        for group, union in zip(groups, unions, strict=True):
            smallest = min(len(trains[other]) for other in (*group, fold))
            if smallest >= _LEAST_OVERLAP * np.count_nonzero(union | own):
                group.append(fold)
                union |= own
                break
        else:
            groups.append([fold])
            unions.append(own)
    return groups


def sample_batches(
    membership: np.ndarray, batch_size: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield for each step the bags drawn, and a mask of those in each fold's batch.

    `membership` is [folds, bags]. Bags come from one shuffled epoch after another until every fold
    has `batch_size` of its own.
    """
    rng = np.random.default_rng(seed)
    pool = np.flatnonzero(membership.any(axis=0))
    queue, window = pool[:0], 2 * batch_size + 8
    while True:
        own = membership[:, queue[:window]]
        counts = own.cumsum(axis=1)
        length = int((counts < batch_size).sum(axis=1).max()) + 1
        if length <= own.shape[1]:
            yield queue[:length], (own & (counts <= batch_size))[:, :length]
            queue = queue[length:]
        elif len(queue) > window:
            window *= 2
        else:
            queue = np.concatenate([queue, rng.permutation(pool)])
