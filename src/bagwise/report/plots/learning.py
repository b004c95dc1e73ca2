"""Plots of what training did: its curves, and the embedding that it learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bagwise.errors import InputError, did_you_mean
from bagwise.report.style import INK, colour, legend, literal, prepare_axes
from bagwise.report.wording import TITLES, capitalised

MOST_DOTS = 5000
_MOST_NAMED = 30


def training_curves(
    history: pd.DataFrame | Mapping[str, pd.DataFrame],
    measure: str = "loss",
    ax: Axes | None = None,
    *,
    against: str = "step",
) -> Axes:
    """Plot one column of a history against another.

    `history` is a `history_` or other DataFrame, or a dict of them by name, with a line each. The
    strings `measure`, by default "loss", and `against`, by default "step", name the y and x
    columns. One table that lacks `measure` gets a line for each column. It draws on the Axes `ax`;
    by default, on a new pyplot figure.
    """
    if not isinstance(history, pd.DataFrame):
        lines = {name: _line(frame, against, measure) for name, frame in history.items()}
    else:
        names = [measure] if measure in history else history.columns.drop(against, errors="ignore")
        lines = {name: _line(history, against, name) for name in names}
    ax = prepare_axes(ax, _title(against), _title(measure))
    drawn = [
        ax.plot(line, color=colour(at), linewidth=1.8, marker="o" if len(line) == 1 else "")[0]
        for at, line in enumerate(lines.values())
    ]
    ax.locator_params(nbins=5)
    if len(drawn) > 1:
        legend(ax, drawn, [_title(name) if name in TITLES else name for name in lines])
    return ax


def _title(column: str) -> str:
    return capitalised(TITLES.get(column, column))


def _line(frame: pd.DataFrame, x: str, y: str) -> pd.Series:
    for name in {x, y} - set(frame.columns):
        raise InputError(f"The history has no column {name!r}. {did_you_mean(name, frame.columns)}")
    return frame.groupby(x)[y].mean().dropna()


def bag_map(embeddings: np.ndarray, clusters: Any, ax: Axes | None = None) -> Axes:
    """Plot up to 5,000 bags on the first two principal components of their embedding.

    `embeddings` is the array of [bags, width] from `transform`, and `clusters` is one of [bags]
    with the clusters or labels to colour by. It draws on the Axes `ax`; by default, on a new pyplot
    figure.
    """
    at = np.random.default_rng(0).permutation(len(embeddings))[:MOST_DOTS]
    points, clusters = _project(np.asarray(embeddings)[at]), np.asarray(clusters)
    codes, names = pd.factorize(clusters[at], sort=True)
    numbers = clusters[at] if clusters.dtype.kind == "i" else codes
    ax = prepare_axes(ax)
    size, colours = np.clip(9000 / len(at), 5, 36), [colour(number) for number in numbers]
    x, y = points.T
    ax.scatter(x, y, size, colours, alpha=0.7, linewidths=0, rasterized=len(at) > 500)
    for code in np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MOST_NAMED]:
        if (number := numbers[codes == code][0]) >= 0:
            x, y = np.median(points[codes == code], axis=0)
            tag = {"boxstyle": "round,pad=0.25", "fc": "#ffffffdd", "ec": colour(number)}
            name = ax.text(x, y, literal(names[code]), ha="center", va="center", bbox=tag)
            name.set(color=INK, in_layout=False)
    ax.set_axis_off()
    return ax


def _project(embeddings: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd  # slow to import

    centred = embeddings.astype(np.float64) - embeddings.mean(axis=0)
    left, lengths, _ = randomized_svd(centred, 2, random_state=0)
    return np.pad(left * lengths, [(0, 0), (0, 2 - len(lengths))])
