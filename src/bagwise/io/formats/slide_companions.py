"""The files of coordinates and labels that some tools keep apart from a slide's features."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bagwise.errors import InputError
from bagwise.io.formats.slide_files import open_array
from bagwise.io.table.table import Table

_MOST_LABELS = 2**10


def find_coords(path: Path) -> Path | None:
    """Return the file in which Slideflow, torchmil or TRIDENT has a slide's coordinates."""
    folder, stem = os.path.dirname(path), path.stem
    places = [os.path.join(folder, f"{stem}.index{ending}") for ending in (".npz", ".npy")]
    if home := _find_home(path):
        places += [f"{home}/coords/{stem}{ending}" for ending in (".npy", ".h5")]
        places.append(f"{home}/patches/{stem}_patches.h5")
    return _find_first(places)


def read_label_files(paths: Sequence[Path]) -> Table | None:
    """Return the labels in torchmil's `labels/`, a row for each slide, or `None` if it has none.

    The column is "label", or "label_0" and so on where a file holds several.
    """
    found: dict[int, list[Any]] = {}
    for at, path in enumerate(paths):
        if not (home := _find_home(path)):
            continue
        if file := _find_first([f"{home}/labels/{path.stem}{end}" for end in (".npy", ".h5")]):
            found[at], folder = _read_labels(file), file.parent
            if len(found[at]) != len(first := next(iter(found.values()))):
                raise InputError(
                    f"{file} holds {len(found[at]):,} label(s), and the files before it "
                    f"{len(first):,}. Give a table with a label for each slide with --labels."
                )
    if not found:
        return None
    names = ["label"] if len(first) == 1 else [f"label_{at}" for at in range(len(first))]
    columns = {
        name: pa.array([found[row][at] if row in found else None for row in range(len(paths))])
        for at, name in enumerate(names)
    }
    return Table(str(folder), "label files", columns)


def _read_labels(file: Path) -> list[str]:
    with open_array(file, ("labels",)) as (array, _):
        if array.dtype.kind not in "biufUS" or not 0 < array.size <= _MOST_LABELS:
            raise InputError(f"{file} holds {array.dtype} of shape {array.shape}, not a label.")
        return np.ravel(array[()]).astype(str).tolist()


def _find_first(places: list[str]) -> Path | None:
    return next((Path(place) for place in places if os.path.lexists(place)), None)


def _find_home(path: Path) -> str | None:
    """Return the folder that holds `features/` or `features_NAME/`, if the file is in one."""
    above, name = os.path.split(os.path.dirname(os.path.abspath(path)))
    if os.path.basename(above) == "features":
        return os.path.dirname(above)
    return above if name.startswith("features") else None
