"""Decoded copies of slides whose files cannot be read in part, in one nameless temporary file."""

import atexit
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np


class _Copies:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.file: Any = None
        self.places: dict[Hashable, tuple[np.dtype, int, tuple[int, ...]]] = {}

    def add(self, key: Hashable, values: np.ndarray) -> None:
        """Append a copy, while the copies take under half of the space that there is for them."""
        if self.file is None:
            self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            atexit.register(self.file.close)
        end = self.file.seek(0, os.SEEK_END)
        if end + 2 * values.nbytes < shutil.disk_usage(tempfile.gettempdir()).free:
            np.ascontiguousarray(values).tofile(self.file)
            self.places[key] = values.dtype, end, values.shape


@cache
def _copies_of(process: int) -> _Copies:
    return _Copies()


def decode_once(key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
    """Return what `decode` gives, mapped from this process's copy if it has one for `key`."""
    copies = _copies_of(os.getpid())
    with copies.lock:
        if key in copies.places:
            dtype, offset, shape = copies.places[key]
            return np.memmap(copies.file, dtype, "r", offset, shape)
    values = decode()
    with copies.lock, suppress(OSError):  # With nowhere to write, it is decoded each time.
        copies.add(key, values)
    return values
