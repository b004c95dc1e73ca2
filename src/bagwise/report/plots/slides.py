"""Values at the positions of a slide's patches."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import KDTree

from bagwise.errors import InputError
from bagwise.report.style import HEAT, prepare_axes

_MOST_CELLS = 200  # along a side


@dataclass(frozen=True, eq=False)
class Grid:
    """Square cells over a slide: one for each patch, or larger ones where that is too many."""

    #: Each patch's column and row, and whether it has a position at all.
    cells: np.ndarray
    placed: np.ndarray
    corner: np.ndarray
    step: float

    @classmethod
    def of(cls, coords: Any) -> Self:
        coords = np.asarray(coords, dtype=np.float64)
        if coords.ndim != 2 or coords.shape[1] != 2 or not np.isfinite(coords).all(axis=1).any():
            raise InputError(f"Expected positions as [patches, 2]; got shape {coords.shape}.")
        placed = np.isfinite(coords).all(axis=1)
        points = np.unique(coords[placed] @ [1, 1j]).view(np.float64).reshape(-1, 2)
        tree = KDTree(points, balanced_tree=False)
        gaps = tree.query(points[:: len(points) // 500 + 1], 2)[0][:, 1]
        pitch = float(np.median(gaps)) if len(points) > 1 else 1.0
        step = max(pitch, float(np.ptp(points, axis=0).max()) / (_MOST_CELLS - 1))
        corner = points.min(axis=0)
        cells = np.floor((np.where(placed[:, None], coords, corner) - corner) / step + 0.5)
        return cls(cells.astype(np.int64), placed, corner, step)

    @property
    def size(self) -> np.ndarray:
        """The number of columns and of rows."""
        return self.cells.max(axis=0) + 1

    def image(self, values: np.ndarray) -> np.ndarray:
        """Return each cell's highest value, so that one striking patch shows, or else NaN."""
        image = np.full(self.size[::-1], np.nan)
        np.fmax.at(image, tuple(self.cells[self.placed].T[::-1]), values[self.placed])
        return image


def heatmap(coords: Any, values: Any, ax: Axes | None = None) -> Axes:
    """Plot a value at each patch's position, with a colour bar.

    `coords` is an array of each patch's x and y, [patches, 2]. `values` is one of [patches]:
    probabilities keep the scale from 0 to 1, and signed values, such as contributions, are centred
    on zero, with a cell showing the one farthest from it. It draws on the Axes `ax`; by default, on
    a new pyplot figure.
    """
    grid, values = Grid.of(coords), np.asarray(values, dtype=np.float64)
    if values.shape != grid.placed.shape:
        raise InputError(f"Got values of shape {values.shape} for {len(grid.placed):,} patches.")
    image, reach = grid.image(values), float(np.nanmax(np.abs(values)))
    scale: dict[str, Any] = {"cmap": HEAT, "vmin": 0, "vmax": max(reach, 1)}
    if (values < 0).any():
        lowest = -grid.image(-values)
        image = np.where(-lowest > image, lowest, image)
        scale = {"cmap": "coolwarm", "vmin": -reach, "vmax": reach}
    (left, top), (right, bottom) = grid.corner + grid.step * (np.array([[0, 0], grid.size]) - 0.5)
    ax = prepare_axes(ax)
    shown = ax.imshow(
        image, origin="upper", interpolation="nearest", extent=(left, right, bottom, top), **scale
    )
    ax.figure.colorbar(shown, ax=ax, shrink=0.7)
    ax.set_axis_off()
    return ax
