"""The columns that a user probably meant to give as --bag or --label."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bagwise.data.strings import is_numeric, is_text
from bagwise.io import labels
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.identifiers import is_whole
from bagwise.preprocessing.parsing.names import words

_BAGS = {"bag", "bagid", "patient", "slide", "molecule", "subject", "case", "id", "image", "wsi"}
_LABELS = {"label", "class", "target", "y", "outcome", "diagnosis", "status", "active", "response"}
_FIRST_ROWS = 1000


def likely_bags(table: Table, names: list[str], label: str | None) -> list[str]:
    """Return the columns whose values repeat as bag ids do, the likeliest first.

    The signs are a name such as `patient`, rows that come in runs, and above all a label that
    stays the same wherever the value does: rows of one bag in training and test would give it away.
    """
    classes = labels.coded(table.columns[label])[0] if label else None
    scores = {}
    for name, codes in _coded(table, names):
        filled = codes >= 0
        rows, count = int(filled.sum()), int(codes.max()) + 1
        if count < 2 or rows - count < max(1, 0.1 * rows) or 2 * rows < len(codes):
            continue
        named = bool(_BAGS & set(words(name)[-1:] + words(name)[:1]))
        runs = count >= 5 and np.count_nonzero(np.diff(codes[filled])) + 1 == count
        fixes_label = classes is not None and _fixes_label(codes, classes)
        if score := 2 * named + runs + 2 * fixes_label:
            scores[name] = (score, count)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def likely_labels(table: Table, names: list[str], owners: np.ndarray) -> tuple[str, ...]:
    """Return the columns named like a label, or that have a few values and one for each bag."""
    named = [name for name in names if _LABELS & set(words(name))]
    counts, bags = {}, owners.max() + 1
    for name, codes in _coded(table, names):
        per_bag = np.full(bags, -1)
        np.maximum.at(per_bag, owners, codes)
        if 1 <= codes.max() < max(2, bags // 2) and (codes == per_bag[owners])[codes >= 0].all():
            counts[name] = codes.max()
    ranked = sorted({*named, *counts}, key=lambda n: (n not in named, counts.get(n, np.inf), n))
    return tuple(ranked[:5])


def _coded(table: Table, names: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Code the columns of text or whole numbers; in a wide table, only those near its edges."""
    for at, name in enumerate(names):
        column = table.columns[name]
        edge = min(at, len(names) - at) < 50 or _BAGS & set(words(name))
        if is_text(column):
            yield name, labels.coded(column)[0]
        elif edge and is_numeric(column) and is_whole(np.asarray(column[:_FIRST_ROWS])):
            yield name, pd.factorize(np.asarray(column))[0]


def _fixes_label(codes: np.ndarray, classes: np.ndarray) -> bool:
    """Return whether rows that share a value share a label, far beyond chance."""
    known = (codes >= 0) & (classes >= 0)
    codes, classes = codes[known], classes[known]
    count = len(np.unique(codes))
    if count <= len(np.unique(classes)) and 2 * count < len(codes) and count < 10:
        return False  # a copy of the label, which is reported beside the score
    one = np.zeros(codes.max(initial=0) + 1, dtype=classes.dtype)
    one[codes] = classes
    agree = ~np.isin(codes, codes[one[codes] != classes])
    chance = ((np.bincount(classes) / max(len(classes), 1)) ** 2).sum()
    return bool(len(codes) and agree.mean() >= 0.9 and chance ** (len(codes) - count) < 0.05)
