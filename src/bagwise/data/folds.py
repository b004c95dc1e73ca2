"""Dealing bags into folds."""

import numpy as np
import pandas as pd


def assign_folds(
    count: int,
    folds: int,
    rng: np.random.Generator,
    strata: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """A fold number for each of `count` bags: groups stay whole, and strata are spread evenly.

    With fewer groups than folds, some folds are empty.
    """
    codes = np.zeros(count, np.int64) if strata is None else pd.factorize(strata)[0]
    fold = np.empty(count, np.int64)
    if groups is None:
        shuffled = rng.permutation(count)
        fold[shuffled[np.argsort(codes[shuffled], kind="stable")]] = np.arange(count) % folds
        return fold
    members = pd.factorize(groups)[0]
    held = np.zeros((members.max() + 1, codes.max() + 1))
    np.add.at(held, (members, codes), 1)
    sizes = held.sum(axis=1)
    shares = held / held.sum(axis=0)
    loads, totals = np.zeros((folds, held.shape[1])), np.zeros(folds)
    home = np.empty(len(held), np.int64)
    shuffled = rng.permutation(len(held))
    # Groups that weigh most in a stratum go first, each to the fold that has least of its strata.
    # Weights are rounded so that groups of similar size keep their random order.
    weight = np.floor(np.log2(shares.max(axis=1)) / 2)
    for group in shuffled[np.argsort(-weight[shuffled], kind="stable")]:
        home[group] = best = np.lexsort((totals, loads @ shares[group]))[0]
        loads[best] += shares[group]
        totals[best] += sizes[group]
    return home[members]


def strata_of(y: np.ndarray, *, regression: bool = False) -> np.ndarray:
    """What folds should balance: the class, a bag's rarest label, or its value's quintile."""
    if regression:
        return np.argsort(np.argsort(y.astype(np.float64), kind="stable")) * 5 // len(y)
    if y.ndim == 1:
        return pd.factorize(y)[0]
    present = y.astype(bool)
    rarest = np.where(present, present.sum(axis=0), len(y) + 1).argmin(axis=1)
    return np.where(present.any(axis=1), rarest, -1)
