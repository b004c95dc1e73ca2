"""One slide's features on disk: HDF5 from CLAM, TRIDENT or STAMP, a `.pt` tensor, or `.npy`."""

import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bagwise.data.nodes import Rows
from bagwise.errors import InputError, listed, require
from bagwise.preprocessing.check.blanks import NO_ROWS, VALUES, classify_rows

MOST_FEATURES = 2**16
MOST_PATCHES = 2**27

_FEATURES = ("features", "feats")
_CHECKED_ROWS = 4096


class NoFeatures(InputError):
    """An HDF5 file that is sound, but holds something else."""


@dataclass(frozen=True)
class SlideFile:
    """One slide's file and its layout. It holds nothing open, so it can be sent to a worker."""

    path: Path
    rows: int
    #: 0 for an empty slide that does not say.
    width: int
    dtype: str
    #: Where the rows start, if they lie in the file in one plain run.
    offset: int | None
    has_coords: bool
    #: The file's size and time of change when it was examined.
    stamp: tuple[int, int]
    #: Whether it has values, or only zeros or NaN, as `check.blanks` numbers these.
    contents: int
    #: The encoder that made the features, if the file names it.
    encoder: str | None

    @classmethod
    def examine(cls, path: Path) -> Self:
        """Read the header and the last row, or all of a compressed file, to find damage now."""
        with _open(path) as (features, file):
            shape, dtype = tuple(features.shape), np.dtype(features.dtype)
            if shape == (0,):
                shape = (0, 0)
            elif len(shape) == 3 and shape[0] == 1:
                shape = shape[1:]
            if len(shape) != 2 or dtype.kind not in "fiu":
                raise InputError(
                    f"{path} holds {dtype} of shape {shape}, not numbers of [patches, features]."
                )
            if shape[0] > MOST_PATCHES or shape[1] > MOST_FEATURES:
                raise InputError(
                    f"{path} declares {shape[0]:,} patches of {shape[1]:,} features. The limits "
                    f"are {MOST_PATCHES:,} and {MOST_FEATURES:,}."
                )
            has_coords = file is not None and getattr(file.get("coords"), "ndim", 0) == 2
            if has_coords and len(file["coords"]) != shape[0]:
                raise InputError(
                    f"{path} has {shape[0]:,} patches but {len(file['coords']):,} coordinates. "
                    "Extract its features again."
                )
            compressed = file is not None and features.compression is not None
            contents = _scan(features, shape[0], whole=compressed)
            encoder = None if file is None else _find_encoder(features, file)
            if file is None:
                plain = isinstance(features, np.memmap) and features.flags.c_contiguous
                offset = features.offset if plain else None
            else:  # A link may lead to another file, in which an offset means something else.
                offset = features.id.get_offset() if features.file == file else None
        layout = shape[0], shape[1], dtype.str, offset, has_coords
        return cls(path.resolve(), *layout, _stamp(path), contents, encoder)

    def read(self, rows: Rows, out: np.ndarray) -> None:
        """Copy a run of rows, or those at rising positions, into `out`."""
        if not len(out):
            return
        if _stamp(self.path) != self.stamp:
            raise InputError(f"{self.path} changed while it was in use. Run again.")
        if self.offset is None:
            with _open(self.path) as (features, _):
                out[:] = features[..., rows, :]
        elif isinstance(rows, slice) and out.dtype == self.dtype:
            with self.path.open("rb") as file:
                file.seek(self.offset + int(rows.start) * out[0].nbytes)
                file.readinto(out.data)
        else:
            mapped = np.memmap(self.path, self.dtype, "r", self.offset, (self.rows, self.width))
            out[:] = mapped[rows]

    def coords(self) -> np.ndarray:
        """Read the coordinates, [patches, 2], in the file's own units; NaN if it has none."""
        if not self.has_coords:
            return np.full((self.rows, 2), np.nan if self.rows else 0)
        with _open(self.path) as (_, file):
            return file["coords"][:, :2]


def _scan(features: Any, rows: int, *, whole: bool) -> int:
    """Return a slide's contents. Unless `whole`, read back from its end only to the first value."""
    contents, stop, step = NO_ROWS, rows, _CHECKED_ROWS if whole else 1
    while stop > 0 and (whole or contents < VALUES):
        block = np.asarray(features[..., max(stop - step, 0) : stop, :])
        block = block[0] if block.ndim == 3 else block
        for part in (block[-1:], block):
            if contents < VALUES:
                contents = max(contents, int(classify_rows(part).max()))
        stop, step = stop - step, _CHECKED_ROWS
    return contents


def _find_encoder(features: Any, file: Any) -> str | None:
    """Return the encoder's name, which TRIDENT puts on the features and STAMP on the file."""
    for holder, key in ((features, "encoder"), (file, "extractor"), (file, "encoder")):
        if key in holder.attrs and np.size(name := holder.attrs[key]) == 1:
            name = np.ravel(name)[0]
            name = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
            # Some versions of STAMP append a hash of their own code.
            name = re.sub(r"-[0-9a-f]{8}$", "", name.strip().lower())
            return None if name in ("", "none", "null") else name
    return None


def _stamp(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing. A worker must see it at the same path.") from error
    return status.st_size, status.st_mtime_ns


@contextmanager
def _open(path: Path) -> Iterator[tuple[Any, Any]]:
    """Open a file, and yield its features, not yet read, and the HDF5 file if it is one."""
    try:
        if path.suffix.lower() == ".npy":
            yield np.load(path, mmap_mode="r", allow_pickle=False), None
        elif path.suffix.lower() == ".pt":
            yield _tensor(path), None
        else:
            with require("h5py", "slides").File(path, "r", locking=False) as file:
                yield _features(file, path), file
    except InputError:
        raise
    except (OSError, ValueError, EOFError, RuntimeError, KeyError, AttributeError) as error:
        raise InputError(
            f"{path} is cut short, damaged, or not a file of features ({str(error)[:120]}). "
            "Copy or extract it again, or move it out of the folder."
        ) from error


def _features(file: Any, path: Path) -> Any:
    for name in _FEATURES:
        if name in file:
            return file[name]
    if "coords" in file:
        raise NoFeatures(
            f"{path} holds the coordinates of patches but no features. It comes from the patching "
            "step: extract features from it, and give the folder that this writes."
        )
    raise NoFeatures(f"{path} has no dataset called {listed(_FEATURES)}; it has {listed(file)}.")


def _tensor(path: Path) -> np.ndarray:
    import torch

    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
    try:
        tensor = torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects that could run code, so it was not "
            "opened. Save the features as a bare tensor."
        ) from error
    if not isinstance(tensor, torch.Tensor):
        raise InputError(f"{path} holds a {type(tensor).__name__}. Save a bare tensor instead.")
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()
