"""The model file: one safetensors file, whose header describes the model in JSON."""

import json
import os
import struct
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from bagwise import __version__
from bagwise.atomic import replacing
from bagwise.errors import InputError
from bagwise.estimators.codec import Decoder, Encoder

if TYPE_CHECKING:
    from torch import nn

    from bagwise.estimators.base import BagEstimator

FORMAT_VERSION = 1

_MARK = "bagwise model"
_DESCRIPTION = "model.json"  # an array of bytes, since safetensors limits its header to 100 MB


def save(model: "BagEstimator", path: str | os.PathLike[str]) -> None:
    encoder = Encoder()
    description = json.dumps(encoder.encode(model)).encode()
    arrays = encoder.arrays | {_DESCRIPTION: np.frombuffer(description, np.uint8)}
    header = {
        "format": _MARK,
        "format_version": str(FORMAT_VERSION),
        "written_by": f"bagwise {__version__}",
        "model": type(model).__name__,
        "crc32": _checksum(arrays),
    }
    with replacing(path) as scratch:
        scratch.write_bytes(serialise(arrays, header))


def load(path: str | os.PathLike[str], *, encoder: "nn.Module | None" = None) -> Any:
    """Open a saved model. No code in the file is run.

    A file holds the weights of your own encoder but not its code: pass a module of the same
    architecture as `encoder`.
    """
    if not Path(path).is_file():
        raise InputError(f"There is no model file at {path}. `bagwise fit` writes one.")
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            _check_header(path, header)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(_unreadable(Path(path))) from error
    damaged = f"{path} is damaged. Copy it again, or fit the model again."
    if _checksum(arrays) != header.get("crc32"):
        raise InputError(damaged)
    try:
        return Decoder(arrays, encoder).decode(json.loads(arrays[_DESCRIPTION].tobytes()))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(damaged) from error


def _check_header(path: str | os.PathLike[str], header: dict[str, str]) -> None:
    if header.get("format") != _MARK or not header.get("format_version", "").isdecimal():
        raise InputError(f"{path} holds tensors, but it is not a bagwise model.")
    if int(header["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} is in format {header['format_version']}, from {header.get('written_by')}; "
            f"this is bagwise {__version__}, which reads up to format {FORMAT_VERSION}. "
            "Upgrade bagwise."
        )


def _unreadable(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        return f"{path} is empty. Copy it again, or fit the model again."
    if b'{"__metadata__"'.startswith(start[struct.calcsize("Q") :][:15]) and b"\0" in start[:8]:
        return f"{path} is cut short or damaged. Copy it again, or fit the model again."
    return f"{path} is not a bagwise model. Give the file that `bagwise fit` or `save` wrote."


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    total = 0
    for name in sorted(arrays):
        array = arrays[name]
        total = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"
