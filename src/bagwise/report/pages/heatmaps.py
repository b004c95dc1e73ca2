"""A bag's heatmaps, for a page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from bagwise.data.nodes import offsets_of
from bagwise.report import pictures, style
from bagwise.report.pages.explanations import Explanation, Line
from bagwise.report.pages.views import View
from bagwise.report.plots.slides import Grid
from bagwise.report.wording import shortened

#: The name and the rows of each slide in a bag.
Slides = list[tuple[str, slice]]
MOST_MAPS = 6
_LEAST_MARKED = 0.05  # a contribution worth a ring, though the bag as a whole speaks against it


@dataclass(frozen=True)
class Heatmap:
    picture: str
    #: Where a bag holds several slides, the one shown.
    slide: str
    #: What the two ends of the colour scale stand for.
    low: str
    high: str
    #: The height over the width, and where the top instances are, as shares of each.
    shape: float
    marks: list[list[float]]


def find_slides(coords: np.ndarray, parts: Sequence[tuple[Any, int]] | None) -> Slides:
    """Find the slides that have positions, among a bag's `parts`. A lone slide has no name."""
    names, sizes = zip(*parts or [("", len(coords))], strict=True)
    runs = (slice(*run) for run in pairwise(offsets_of(sizes).tolist()))
    placed = np.isfinite(coords).all(axis=1)
    return [(str(name), run) for name, run in zip(names, runs, strict=True) if placed[run].any()]


def locate(line: Line, slides: Slides, coords: np.ndarray) -> Line:
    """Put the patch's position in the place of a line's values."""
    for name, rows in slides:
        if line.position is not None and rows.start <= line.position < rows.stop:
            x, y = coords[line.position]
            return replace(line, values=f"{shortened(name, 40)} at x {x:.7g}, y {y:.7g}".strip())
    return line


def draw_heatmaps(
    slides: Slides, coords: np.ndarray, scores: np.ndarray, view: View, why: Explanation, first: int
) -> tuple[list[Heatmap], int]:
    """Map the instances' `scores` for each output and slide, up to a limit, and count the rest.

    The output `first` leads, and the likeliest follow.
    """
    shares, scores = why.shares, scores.reshape(len(why.shares), -1)
    others = [at for at in np.argsort(-shares.sum(axis=0)) if at != first]
    slides = sorted(slides, key=lambda slide: -shares[slide[1], first].max())
    wanted = list(product(view.mapped([first, *others]), slides))
    grids = {rows.start: Grid.of(coords[rows]) for _, rows in slides[:MOST_MAPS]}
    maps = []
    for at, (slide, rows) in wanted[:MOST_MAPS]:
        values, ends, (low, high) = view.heat(scores, rows, at)
        grid, top = grids[rows.start], why.top(at)
        top = top[shares[top, at] > (0 if shares[:, at].sum() > 0 else _LEAST_MARKED)]
        top = top[(top >= rows.start) & (top < rows.stop)] - rows.start
        marks = ((grid.cells[top[grid.placed[top]]] + 0.5) / grid.size).tolist()
        picture = pictures.png_url(grid.image(values), style.HEAT, *ends)
        maps.append(Heatmap(picture, slide, low, high, grid.size[1] / grid.size[0], marks))
    return maps, len(wanted) - len(maps)
