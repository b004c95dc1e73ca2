"""The array in a `.pt` file, which is a tensor or, from TRIDENT, a pickled NumPy array."""

import io
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from bagwise.errors import InputError


class Pickled(np.ndarray):
    """An array that was decoded whole, where a tensor is mapped from its file."""


def load_pt(path: Path) -> np.ndarray:
    """Return the array that `torch.save` wrote, without running any code that the file names."""
    import torch

    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
    try:
        held = _unpickle_array(path) if zipped else None
        if held is None:
            held = torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects that could run code, so it was not "
            "opened. Save the features as a bare tensor."
        ) from error
    if isinstance(held, _Array):
        return held.values.view(Pickled)
    if not isinstance(held, torch.Tensor):
        raise InputError(f"{path} holds a {type(held).__name__}. Save a bare tensor instead.")
    return (held.float() if held.dtype == torch.bfloat16 else held).detach().numpy()


def _unpickle_array(path: Path) -> Any:
    """Return what an archive with no tensors holds, or `None` if it has tensors."""
    with zipfile.ZipFile(path) as archive:
        members = {info.filename.partition("/")[2]: info for info in archive.infolist()}
        if "data/0" in members or members["data.pkl"].compress_type != zipfile.ZIP_STORED:
            return None
        return _ArrayUnpickler(io.BytesIO(archive.read(members["data.pkl"]))).load()


class _Dtype:
    def __init__(self, code: str) -> None:
        if not re.fullmatch(r"[fiu][1248]", code):
            raise ValueError("its array does not hold numbers")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, data = state
        self.values = np.frombuffer(data, kind.dtype).reshape(shape, order="F" if fortran else "C")


class _ArrayUnpickler(pickle.Unpickler):
    """Builds stand-ins for an array and its dtype.

    Allowing NumPy's own classes in PyTorch's loader would let a file build arrays of pointers.
    """

    def find_class(self, module: str, name: str) -> Any:
        match module.replace("._core.", ".core."), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return lambda *_: _Array()
            case "numpy", "dtype":
                return lambda code, *_: _Dtype(code)
            case "_codecs", "encode":
                return lambda text, _: text.encode("latin-1")
            case "__builtin__" | "builtins", "bytes":
                return lambda: b""
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed")
