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

settings: ContextVar[tuple[Path, float] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def keeping(folder: str | os.PathLike[str] | None, every: float = 30.0) -> Iterator[None]:
    """Save the state of training inside the block, so that the same call resumes from there.

    A file is named after all that decides its run, so other data or settings never pick it up.

    Parameters
    ----------
    folder : str, path or None
        Where to keep checkpoints; it is made if need be. `None` keeps none.
    every : float, default 30.0
        The seconds between checkpoints.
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
        arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
        with replacing(self._path) as scratch:
            scratch.write_bytes(save(arrays))
        self._written = monotonic()
