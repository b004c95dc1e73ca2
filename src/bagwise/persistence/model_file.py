"""The model file: one safetensors file, whose header describes the model in JSON."""

import json
import os
import struct
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from bagwise import __version__
from bagwise.atomic import MODEL, replacing
from bagwise.errors import InputError
from bagwise.fingerprints import checksum
from bagwise.persistence.codec import Encoder, Parser, build, rewrite
from bagwise.persistence.migrations import FORMAT_VERSION, migrate

_MARK = "bagwise model"
_DESCRIPTION = "model.json"  # an array of bytes, since safetensors limits its header to 100 MB
#: The fitted attributes that are training data, and what each gives to a reader of the file.
_TRAINING_DATA = {
    "instances_": "every training instance",
    "landmarks_": "some training instances, as its landmarks",
    "concepts_": "points that started as training instances, and may have moved little",
    "small_centres_": "a centre that is one training instance, or the mean of a few",
    "embeddings_": "the id and the embedding of every training bag",
}


class TrainingDataWarning(UserWarning):
    """A model file holds some of the data that the model was trained on."""


def save(model: object, path: str | os.PathLike[str]) -> None:
    """Write `model` beside `path`, and then move it there. Warn if it holds training data."""
    encoder = Encoder()
    description = json.dumps(encoder.encode(model)).encode()
    arrays = encoder.arrays | {_DESCRIPTION: np.frombuffer(description, np.uint8)}
    header = {
        "format": _MARK,
        "format_version": str(FORMAT_VERSION),
        "written_by": f"bagwise {__version__}",
        "model": type(model).__name__,
        "crc32": checksum(arrays),
    }
    with replacing(path, MODEL) as scratch:
        scratch.write_bytes(serialise(arrays, header))
    if held := [what for name, what in _TRAINING_DATA.items() if name in vars(model)]:
        warnings.warn(
            f"{path} holds training data, since {header['model']} keeps {' and '.join(held)}. "
            "Share the file only with those who may see the data.",
            TrainingDataWarning,
            stacklevel=3,
        )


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
        raise InputError(_explain_unreadable(Path(path))) from error
    if checksum(arrays) != header.get("crc32"):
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


def _explain_unreadable(path: Path) -> str:
    """Say why safetensors refused a file."""
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        return f"{path} is empty. Copy it again, or fit the model again."
    if b'{"__metadata__"'.startswith(start[struct.calcsize("Q") :][:15]) and b"\0" in start[:8]:
        return f"{path} is cut short or damaged. Copy it again, or fit the model again."
    return f"{path} is not a bagwise model. Give the file that `bagwise fit` or `save` wrote."
