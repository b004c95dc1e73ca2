"""The critical-difference diagram (Demšar 2006)."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bagwise.report.style import COOL, FAINT, INK, MUTED, literal, prepare_axes


def critical_difference(ranks: pd.Series, difference: float, ax: Axes | None = None) -> Axes:
    """Plot methods by mean rank, best first, with a bar joining those that do not differ.

    `ranks` is a Series of each method's mean rank, and the float `difference` is Nemenyi's critical
    difference. It draws on the Axes `ax`; by default, on a new pyplot figure.
    """
    ranks = ranks.sort_values(kind="stable")
    values, count = ranks.to_numpy(float), len(ranks)
    ax = prepare_axes(ax, f"Mean rank (critical difference {difference:.2f})")
    groups = _inseparable(values, difference)
    top = -0.5 - 0.4 * len(groups)
    ax.hlines(range(count), 1, values, FAINT, "dotted", linewidth=0.8)
    ax.vlines(values, top, range(count), FAINT, linewidth=0.8, alpha=0.6)
    ax.scatter(values, range(count), 36, COOL, zorder=3, clip_on=False)
    for row, value in enumerate(values):
        beside = {"xytext": (6, 0), "textcoords": "offset points", "annotation_clip": False}
        ax.annotate(f"{value:.2f}", (value, row), va="center", color=MUTED, size="small", **beside)  # type: ignore[arg-type]
    for level, (first, last) in enumerate(groups):
        ends, height = values[[first, last]], top + 0.4 * (level + 1)
        ax.plot(ends, [height] * 2, color=INK, linewidth=3, solid_capstyle="round", clip_on=False)
    ax.set_yticks(range(count), [literal(name) for name in ranks.index])
    ax.set(xlim=(1, max(count, 2)), ylim=(count - 0.5, top), xticks=np.arange(1, count + 1))
    ax.xaxis.set_ticks_position("top")
    ax.xaxis.set_label_position("top")
    ax.tick_params(axis="y", length=0, pad=8)
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set_visible(True)
    return ax


def _inseparable(ranks: np.ndarray, difference: float) -> list[tuple[int, int]]:
    """Find the first and last of each longest run of sorted ranks within `difference`.

    >>> _inseparable(np.array([1.0, 1.5, 2.2, 4.0]), 0.8)
    [(0, 1), (1, 2)]
    """
    lasts = np.searchsorted(ranks, ranks + difference).clip(1) - 1
    new = (np.diff(lasts, prepend=0) > 0) & (lasts > np.arange(len(ranks)))
    return [(int(first), int(lasts[first])) for first in np.flatnonzero(new)]
