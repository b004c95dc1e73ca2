"""Keeping the state of training on disk, so that an interrupted run can go on."""

import inspect
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from bagwise.atomic import replacing
from bagwise.errors import InputError
from bagwise.fingerprints import checksum, hash_code

if TYPE_CHECKING:
    from torch import nn

#: The arguments of the enclosing `keeping`, which workers are sent.
settings: ContextVar[tuple[Path, float] | None] = ContextVar("checkpoints", default=None)
#: How often each call of `fit` has finished inside that block, by the call's hash.
_finished: ContextVar[Counter[str]] = ContextVar("finished fits")
_seeds: ContextVar[np.random.Generator | None] = ContextVar("seeds", default=None)


@contextmanager
def keeping(folder: str | os.PathLike[str] | None, every: float = 30.0) -> Iterator[None]:
    """Save the state of training inside the block, so that the same call resumes from there.

    A file is named after all that decides its run, so other data, settings or code never pick it
    up. A fit without a `random_state` takes its seed from the call and the folder's path.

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
    counts = _finished.set(Counter())
    try:
        yield
    finally:
        settings.reset(token)
        _finished.reset(counts)


@contextmanager
def seeding(estimator: object, *data: object) -> Iterator[None]:
    """Make `draw_seed` give a fit inside `keeping` the seeds that it got when it last started.

    A call that has finished gets new seeds if the same block makes it again, so that a loop of
    unseeded fits still gives different models, each of which resumes.
    """
    if (kept := settings.get()) is None:
        yield
        return
    call, finished = _hash(str(kept[0]), repr(estimator), data), _finished.get()
    token = _seeds.set(np.random.default_rng([int(call, 16), finished[call]]))
    try:
        yield
    finally:
        _seeds.reset(token)
    finished[call] += 1


def draw_seed() -> int:
    """Draw a seed for a fit that was given none."""
    return int(np.random.default_rng(_seeds.get()).integers(2**31))


class Checkpoint:
    """The file of one run, or nothing outside `keeping`. `encoder` is a user's own module."""

    def __init__(self, run: object, encoder: "nn.Module | None" = None) -> None:
        self._path, self._every, self._written = None, float("inf"), monotonic()
        if (kept := settings.get()) is not None:
            name = _hash(run, hash_code(), [] if encoder is None else _read_sources(encoder))
            self._path, self._every = kept[0] / f"{name}.checkpoint", kept[1]

    def read(self) -> dict[str, np.ndarray]:
        """Return the arrays that were last written, or none. Refuse a file that has changed."""
        if self._path is None or not self._path.exists():
            return {}
        with suppress(SafetensorError), safe_open(self._path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if file.metadata() == _header(self._path, arrays):
                return arrays
        raise InputError(f"{self._path} is damaged. Delete it to train afresh.")

    def is_due(self, *, finished: bool) -> bool:
        return self._path is not None and (finished or monotonic() - self._written >= self._every)

    def write(self, arrays: dict[str, np.ndarray]) -> None:
        assert self._path is not None
        arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
        with replacing(self._path) as scratch:
            scratch.write_bytes(save(arrays, _header(self._path, arrays)))
        self._written = monotonic()


def _header(path: Path, arrays: dict[str, np.ndarray]) -> dict[str, str]:
    return {"run": path.stem, "crc32": checksum(arrays)}


def _hash(*values: object) -> str:
    import joblib

    return str(joblib.hash(values))


def _read_sources(encoder: "nn.Module") -> list[str]:
    """Return the source of each module's `forward`, which a pickle names but does not hold."""
    sources = []
    for module in encoder.modules():
        with suppress(OSError, TypeError):  # typed at a prompt, or compiled
            sources.append(inspect.getsource(module.forward))
    return sources
