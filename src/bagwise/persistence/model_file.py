"""The model file: one safetensors file, whose header describes the model in JSON."""

import json
import os
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from bagwise import __version__
from bagwise.atomic import replacing
from bagwise.errors import InputError
from bagwise.persistence.codec import Encoder, Parser, build, rewrite
from bagwise.persistence.migrations import FORMAT_VERSION, migrate

_MARK = "bagwise model"
_DESCRIPTION = "model.json"  # an array of bytes, since safetensors limits its header to 100 MB


def save(model: object, path: str | os.PathLike[str]) -> None:
    """Write `model` beside `path`, and then move it there."""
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


def load(
    path: str | os.PathLike[str], encoder: object, import_estimator: Callable[[str], object]
) -> Any:
    """Read, migrate and build a model.

    `import_estimator` imports the module of the estimator with a given tag, and with it every class
    that such an estimator can hold.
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
    if _checksum(arrays) != header.get("crc32"):
        raise InputError(f"{path} is damaged. Copy it again, or fit the model again.")
    version = int(header["format_version"])
    try:
        stored = Parser(arrays, encoder).parse(json.loads(arrays[_DESCRIPTION].tobytes()))
        stored = migrate(stored, version)
        import_estimator(stored.tag)
        return rewrite(stored, build)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is whole, but does not match format {version} as bagwise {__version__} "
            f"reads it: {error}. Open it with the build of {header.get('written_by')} that wrote "
            "it, or fit the model again."
        ) from error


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
    """Say why safetensors refused a file."""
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
