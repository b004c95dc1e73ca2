"""Short hashes that tell whether stored work is whole, and whether this code made it."""

import hashlib
import zlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

_PACKAGE = Path(__file__).parent
_LIBRARIES = ("numpy", "pandas", "scikit-learn", "scipy", "torch")  # whose versions move results


def checksum(arrays: dict[str, np.ndarray]) -> str:
    """Return the CRC-32 of the arrays' names, types, shapes and values."""
    total = 0
    for name in sorted(arrays):
        array = arrays[name]
        total = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


@cache
def hash_code() -> str:
    """Hash bagwise's source and tables, and the versions of the libraries that it computes with."""
    digest = hashlib.sha256(" ".join(map(version, _LIBRARIES)).encode())
    for path in sorted(_PACKAGE.rglob("*")):
        if path.suffix in (".py", ".csv", ".tsv") and path.is_file():
            digest.update(path.relative_to(_PACKAGE).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()
