"""Pictures as `data:` addresses. In an `img` element they can neither run nor fetch anything."""

from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.image import imsave

from bagwise.report.style import new_axes


def drawn(plot: Callable[..., Any], *args: Any, size: tuple[float, float] = (3.6, 3.3)) -> str:
    """`plot(*args)` as SVG, `size` inches large."""
    file = BytesIO()
    with new_axes(*size) as ax:
        plot(*args, ax=ax)
        ax.figure.savefig(file, format="svg", dpi=200, transparent=True, metadata={"Date": None})  # type: ignore[union-attr]
    return _address("image/svg+xml", file)


def pixels(values: np.ndarray, colours: Any, low: float, high: float) -> str:
    """A PNG with a pixel for each value, which is clear where the value is NaN."""
    file = BytesIO()
    imsave(file, values, low, high, colours, "png", "upper")
    return _address("image/png", file)


def _address(kind: str, file: BytesIO) -> str:
    return Markup(f"data:{kind};base64,{b64encode(file.getvalue()).decode()}")
