"""The files of coordinates and labels that some tools keep apart from a slide's features."""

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
    places = [path.with_name(f"{path.stem}.index{ending}") for ending in (".npz", ".npy")]
    if home := _find_home(path):
        places += [home / "coords" / f"{path.stem}{ending}" for ending in (".npy", ".h5")]
        places.append(home / "patches" / f"{path.stem}_patches.h5")
    return next(filter(Path.exists, places), None)


def read_label_files(paths: Sequence[Path]) -> Table | None:
    """Return the labels in torchmil's `labels/`, a row for each slide, or `None` if it has none.

    The column is "label", or "label_0" and so on where a file holds several.
    """
    found: dict[int, list[Any]] = {}
    for at, path in enumerate(paths):
        if not (home := _find_home(path)):
            continue
        places = (home / "labels" / f"{path.stem}{ending}" for ending in (".npy", ".h5"))
        if file := next(filter(Path.exists, places), None):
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


def _find_home(path: Path) -> Path | None:
    """Return the folder that holds `features/` or `features_NAME/`, if the file is in one."""
    folder = path.absolute().parent
    if folder.parent.name == "features":
        return folder.parent.parent
    return folder.parent if folder.name.startswith("features") else None
