"""The colours, axes and text that all plots share."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from bagwise.report.wording import shortened

INK, MUTED, FAINT = "#1b2430", "#5a6675", "#b8c0cb"
#: Evidence for a class is warm, and evidence against it is cool.
WARM, COOL = "#d2450c", "#2563a8"
_SERIES = (
    *(COOL, "#e8730c", "#1a9873", "#b8489a", "#6b5bd2"),
    *("#b39100", "#2fa6cf", "#c92a3a", "#7a5a3a", "#5c8a1f"),
)
HEAT_STOPS = ("#bfd1e5", "#dde2e6", "#f7c98f", "#e5661f", "#8f2100")
HEAT = LinearSegmentedColormap.from_list("heat", HEAT_STOPS, 64)
COUNTS = LinearSegmentedColormap.from_list("counts", ["#f4f7fb", COOL])

_PAGE: Any = {
    "font.size": 10,
    "font.family": ["sans-serif"],
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "svg.fonttype": "none",
    "svg.hashsalt": "bagwise",
}


def colour(number: int) -> str:
    """Return the colour of a series or a cluster. Noise, numbered −1, is grey."""
    return FAINT if number < 0 else _SERIES[number % len(_SERIES)]


@contextmanager
def new_axes(width: float = 3.6, height: float = 3.3) -> Iterator[Axes]:
    """Make axes in the report's style, without pyplot. Draw and save inside the block."""
    with matplotlib.style.context(["default", _PAGE]), warnings.catch_warnings():
        # In SVG, text stays text, and the reader's own fonts supply the letters.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield Figure((width, height), layout="constrained").add_subplot()


def prepare_axes(ax: Axes | None, x: str = "", y: str = "") -> Axes:
    """Give `ax`, or the axes of a new pyplot figure, these labels and an open frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.set(xlabel=literal(x, 48), ylabel=literal(y, 40))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object, most: int = 22) -> str:
    r"""Escape text so that Matplotlib shows it as it is, on one line.

    >>> print(literal("$1 to $5"))
    \$1 to \$5
    """
    return shortened(text, most).replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[object], place: Any = "best") -> None:
    """Add a legend that, unlike `Axes.legend`, keeps names that start with an underscore."""
    box = ax.legend(handles, ["x"] * len(names), loc=place, frameon=False, fontsize="small")
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(literal(name))
