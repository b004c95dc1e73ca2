"""Strings as sparse rows, by arithmetic on their bytes: the same on every machine."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from bagwise.data.nodes import Matrix

TRIGRAM_SLOTS = 2053

_START, _END = 0xFE, 0xFF  # bytes that UTF-8 never uses


def bytes_of(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """All the strings' bytes end to end, and the offsets where each starts."""
    strings = strings.cast(pa.large_string())
    _, positions, content = strings.buffers()
    if not len(strings) or content is None:
        return np.empty(0, np.uint8), np.zeros(len(strings) + 1, np.int64)
    offsets = np.frombuffer(positions, np.int64)[strings.offset :][: len(strings) + 1]
    return np.frombuffer(content, np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def trigram_codes(content: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each byte, it and its neighbours as one number. A mark stands beyond each end."""
    filled = offsets[1:] > offsets[:-1]
    before, after = np.roll(content, 1), np.roll(content, -1)
    before[offsets[:-1][filled]] = _START
    after[offsets[1:][filled] - 1] = _END
    return before.astype(np.uint32) << 16 | content.astype(np.uint32) << 8 | after


def trigrams(strings: pa.Array) -> Matrix:
    """Each string's hashed trigram counts, divided by the square root of their number.

    >>> trigrams(pa.array(["salt", ""])).sum(axis=1)
    array([2., 0.], dtype=float32)
    """
    content, offsets = bytes_of(strings)
    sizes = np.diff(offsets)
    slots = (trigram_codes(content, offsets) % np.uint32(TRIGRAM_SLOTS)).view(np.int32)
    weights = np.repeat(1 / np.sqrt(np.maximum(sizes, 1), dtype=np.float32), sizes)
    rows = rows_of(weights, slots, offsets, TRIGRAM_SLOTS)
    rows.sum_duplicates()
    return rows


def rows_of(values: np.ndarray, columns: np.ndarray, offsets: np.ndarray, width: int) -> Matrix:
    """A CSR array, with indices as narrow as they can be."""
    index = np.int32 if max(len(values), width) < 2**31 else np.int64
    parts = (values, columns.astype(index, copy=False), offsets.astype(index))
    return sparse.csr_array(parts, shape=(len(offsets) - 1, width))


def class_counts(strings: pa.Array, classes: np.ndarray) -> np.ndarray:
    """[strings, classes]: how many bytes of each class a string has. `classes` maps the bytes."""
    content, offsets = bytes_of(strings)
    ones = np.ones(len(content), np.float32)
    return rows_of(ones, classes.take(content), offsets, int(classes.max()) + 1).toarray()


def byte_classes(*members: str) -> np.ndarray:
    """A table for `class_counts`: a class for each string of characters, and a last for others."""
    classes = np.full(256, len(members), np.int32)
    for number, characters in enumerate(members):
        classes[list(characters.encode())] = number
    return classes
