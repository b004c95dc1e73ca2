"""Generated slides whose patches have positions, and whose findings form spots."""

import numpy as np
from scipy.ndimage import gaussian_filter

from bagwise import Bags, Dataset

PATCH = 256


def spotted_slides(labels=("normal", "tumour"), count=24, side=24, width=8, seed=0):
    """In a slide of label k > 0, the patches of a few spots are shifted along column k - 1."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:side, :side]
    rim = np.hypot(rows / side - 0.5, columns / side - 0.5)
    bags, coords, marks = [], [], []
    for slide in range(count):
        outline, spots = gaussian_filter(rng.normal(size=(2, side, side)), (0, *[side / 14] * 2))
        tissue = rim + 0.07 * outline / outline.std() < 0.4
        depth = (spots[tissue] - np.quantile(spots[tissue], 0.9)) / spots.std()
        values = rng.normal(size=(len(depth), width)).astype(np.float32)
        if label := slide % len(labels):
            values[:, label - 1] += 6 / (1 + np.exp(-6 * depth))
        bags.append(values)
        coords.append(np.column_stack([columns[tissue], rows[tissue]]) * PATCH)
        marks.append((depth > 0) & (label > 0))
    offsets = np.cumsum([0, *map(len, bags)])
    packed = Bags(np.vstack(bags), offsets, [f"slide_{slide:03}" for slide in range(count)])
    return Dataset(packed, np.resize(labels, count), instance_labels=marks, coords=coords)
