"""Load the variables of a MATLAB 5 to 7 file with SciPy.

SciPy trusts the types and sizes that a file declares: one wrong byte can make it end the process
with a segmentation fault, or allocate without bound. So these are checked first.
"""

import io
import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

from scipy import sparse
from scipy.io import loadmat

from bagwise.errors import InputError
from bagwise.io.source import Source, damaged, truncated

MOST_SPARSE_SIDE = 2**27
_MOST_DEPTH = 32
_HEADER = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
# After the flags, the shape and the name, how many plain elements each class has. Others have one.
_PLAIN_PARTS = {_CELL: 0, _STRUCT: 2, _OBJECT: 3, _SPARSE: 3, _FUNCTION: 0}


def load_variables(source: Source) -> dict[str, Any]:
    data = source.read()
    if data.startswith(b"MATLAB 7.3"):
        raise InputError(
            f"{source.name} is a MATLAB 7.3 file. In MATLAB, save it again with the flag -v7."
        )
    if len(data) <= _HEADER:
        raise truncated(source.name, "it ends with its header")
    try:
        plain = _unzip_and_check(data, source.name)
        with warnings.catch_warnings(action="ignore"):
            # By default SciPy 1.15.0 converts sparse matrices, and so uses their unchecked indices.
            found = loadmat(plain, spmatrix=False)
        found = {key: value for key, value in found.items() if not key.startswith("__")}
        for value in found.values():
            _check_sparse(value)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # SciPy's parser raises errors of every type.
        raise damaged(source.name, "MATLAB", error) from error
    return found


def _unzip_and_check(data: bytes, name: str) -> io.BytesIO:
    """Return the file with its variables unzipped and checked, and without MATLAB objects."""
    order = "<" if data[126:128] == b"IM" else ">"
    plain = io.BytesIO()
    plain.write(data[:_HEADER])
    at = _HEADER
    subsystem = struct.unpack_from(f"{order}Q", data, 116)[0]
    opaque = False
    while at < len(data) and at != subsystem:
        kind, size = struct.unpack(f"{order}II", data[at : at + 8].ljust(8, b"\xff"))
        if at + 8 + size > len(data):
            raise truncated(name, f"a variable needs {at + 8 + size - len(data):,} more bytes")
        element = memoryview(data)[at : at + 8 + size]
        element = memoryview(zlib.decompress(element[8:])) if kind == _COMPRESSED else element
        ((_, body),) = _elements(element, order)
        if _check_matrix(body, order, 0) == _OPAQUE:
            opaque = True
        else:
            plain.write(element)
        at += 8 + size
    if opaque and plain.tell() == _HEADER:
        raise InputError(
            f"{name} holds an instance of a MATLAB class, which only MATLAB can decode. There, "
            "save its contents as the plain variables features, bag_ids and labels."
        )
    plain.seek(0)
    return plain


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, at)
        # A small element packs its size, its type and its content into eight bytes.
        start = at + 4 if kind >> 16 else at + 8
        kind, size = kind & 0xFFFF, kind >> 16 or size
        if start + size > len(data) or (start == at + 4 and (size > 4 or kind == _MATRIX)):
            raise ValueError(f"an element declares {size:,} bytes that are not there")
        yield kind, data[start : start + size]
        at = start + size + (at - start - size) % 8


def _check_matrix(body: memoryview, order: str, depth: int) -> int:
    """Check one array and all that it holds, and return its class."""
    if not (parts := list(_elements(body, order))):
        return 0
    if depth > _MOST_DEPTH:
        raise ValueError(f"its cells nest deeper than the limit of {_MOST_DEPTH}")
    flags = struct.unpack(f"{order}II", parts[0][1])[0]
    kind, imaginary = flags & 0xFF, bool(flags & 0x800)
    plain = 4 if kind == _OPAQUE else 3 + _PLAIN_PARTS.get(kind, 1) + imaginary
    types = [part[0] for part in parts]
    if len(parts) < plain or set(types[:plain]) - _PLAIN or set(types[plain:]) - {_MATRIX}:
        raise ValueError("an array lacks some of its parts")
    children = 1 if kind in (_FUNCTION, _OPAQUE) else 0
    if kind != _OPAQUE:
        shape = struct.unpack(f"{order}{len(parts[1][1]) // 4}i", parts[1][1])
        most = MOST_SPARSE_SIDE if kind == _SPARSE else max(len(body), 2**20)
        if min(shape) < 0 or max(*shape, 0 if kind == _SPARSE else math.prod(shape)) > most:
            raise ValueError(f"an array declares the shape {shape}, far more than it holds")
        if kind == _CELL:
            children = math.prod(shape)
        elif kind in (_STRUCT, _OBJECT):
            (length,) = struct.unpack(f"{order}i", parts[plain - 2][1])
            children = math.prod(shape) * (len(parts[plain - 1][1]) // length)
    if len(parts) - plain != children:
        raise ValueError(f"an array declares {children:,} parts and has {len(parts) - plain:,}")
    for _, child in parts[plain:]:
        _check_matrix(child, order, depth + 1)
    return kind


def _check_sparse(value: Any) -> None:
    """Refuse a sparse matrix whose indices would make arithmetic write outside it."""
    if sparse.issparse(value):
        value.check_format(full_check=True)
        if (value.indptr[1:] < value.indptr[:-1]).any():
            raise ValueError("a sparse matrix has its columns out of order")
    elif getattr(value, "dtype", None) is not None and value.dtype.hasobject:
        for item in value.flat:
            for part in item.tolist() if value.dtype.names else (item,):
                _check_sparse(part)
