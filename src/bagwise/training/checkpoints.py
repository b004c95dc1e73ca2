"""Keeping the state of training on disk, so that an interrupted run can go on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from time import monotonic

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from bagwise.atomic import replacing
from bagwise.errors import InputError

_Settings = tuple[Path, float] | None
settings: ContextVar[_Settings] = ContextVar("checkpoints", default=None)


@contextmanager
def keeping(folder: str | os.PathLike[str] | None, every: float = 30.0) -> Iterator[None]:
    """Inside the block, training saves its state in `folder` every so many seconds.

    The same call on the same data then resumes from there, to the same result. A file is named
    after all that decides its run, so other data or settings never pick it up.
    """
    if folder is not None:
        Path(folder).mkdir(parents=True, exist_ok=True)
    token = settings.set(None if folder is None else (Path(folder).resolve(), every))
    try:
        yield
    finally:
        settings.reset(token)


class Checkpoint:
    """The file of one run, or nothing outside `keeping`."""

    def __init__(self, run: object) -> None:
        self._path, self._every, self._written = None, float("inf"), monotonic()
        if (kept := settings.get()) is not None:
            import joblib

            self._path, self._every = kept[0] / f"{joblib.hash(run)}.checkpoint", kept[1]

    def read(self) -> dict[str, np.ndarray]:
        if self._path is None or not self._path.exists():
            return {}
        try:
            return load_file(self._path)
        except SafetensorError as error:
            raise InputError(f"{self._path} is damaged. Delete it to train afresh.") from error

    def due(self, *, finished: bool) -> bool:
        return self._path is not None and (finished or monotonic() - self._written >= self._every)

    def write(self, arrays: dict[str, np.ndarray]) -> None:
        assert self._path is not None
        with replacing(self._path) as scratch:
            scratch.write_bytes(
                save({k: np.require(v, requirements="C") for k, v in arrays.items()})
            )
        self._written = monotonic()
