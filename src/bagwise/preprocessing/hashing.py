"""Strings as sparse rows, by arithmetic on their bytes: the same on every machine."""

from string import ascii_letters, digits

import numpy as np
import pyarrow as pa

from bagwise.data.linalg import csr_rows
from bagwise.data.nodes import Matrix

TRIGRAM_SLOTS = 2053
FINE_SLOTS = 2**19

_MIXER = np.uint32(2654435761)  # a prime near 2³² divided by the golden ratio
_SHIFT = np.uint32(32 - 19)
_START, _END = 0xFE, 0xFF  # bytes that UTF-8 never uses

#: Maps lower-case letters, upper-case letters and digits to a byte each, and others to themselves.
_STAND_INS = b"\xfa" * 26 + b"\xfb" * 26 + b"\xfc" * 10
_SHAPES = np.frombuffer(bytes.maketrans((ascii_letters + digits).encode(), _STAND_INS), np.uint8)


def bytes_of(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return all the strings' bytes end to end, and the offsets where each starts."""
    strings = strings.cast(pa.large_string())
    _, positions, content = strings.buffers()
    if not len(strings) or content is None:
        return np.empty(0, np.uint8), np.zeros(len(strings) + 1, np.int64)
    offsets = np.frombuffer(positions, np.int64)[strings.offset :][: len(strings) + 1]
    return np.frombuffer(content, np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def _neighbours(values: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the value before each and the one after it, with a mark beyond each string's ends."""
    filled = offsets[1:] > offsets[:-1]
    before, after = np.roll(values, 1), np.roll(values, -1)
    before[offsets[:-1][filled]] = _START
    after[offsets[1:][filled] - 1] = _END
    return before, after


def trigram_codes(content: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Pack each byte and its neighbours into one number."""
    before, after = _neighbours(content, offsets)
    return before.astype(np.uint32) << 16 | content.astype(np.uint32) << 8 | after


def trigrams(strings: pa.Array) -> Matrix:
    """Return each string's hashed trigram counts, divided by the square root of their number.

    >>> trigrams(pa.array(["salt", ""])).sum(axis=1)
    array([2., 0.], dtype=float32)
    """
    content, offsets = bytes_of(strings)
    sizes = np.diff(offsets)
    slots = (trigram_codes(content, offsets) % np.uint32(TRIGRAM_SLOTS)).view(np.int32)
    weights = np.repeat(1 / np.sqrt(np.maximum(sizes, 1), dtype=np.float32), sizes)
    rows = csr_rows(weights, slots, offsets, TRIGRAM_SLOTS)
    rows.sum_duplicates()
    return rows


def fine_trigrams(content: np.ndarray, offsets: np.ndarray) -> Matrix:
    """Count each string's trigrams, in `FINE_SLOTS`."""
    return counted(trigram_codes(content, offsets) * _MIXER, offsets)


def grams(content: np.ndarray, offsets: np.ndarray) -> Matrix:
    """Count each string's runs of 3 and of 5 bytes, in `FINE_SLOTS`."""
    codes = trigram_codes(content, offsets) * _MIXER
    before, after = _neighbours(codes, offsets)
    longer = mixed(mixed(before) + after)
    return counted(np.column_stack([codes, longer]).ravel(), 2 * offsets)


def words(content: np.ndarray, offsets: np.ndarray) -> Matrix:
    """Count each string's runs of lower-case letters and of bytes beyond ASCII."""
    letter = (content - np.uint8(ord("a")) < 26) | (content > 127)
    continues = np.roll(letter, 1)
    continues[offsets[:-1][offsets[:-1] < len(content)]] = False
    starts = np.flatnonzero(letter & ~continues)
    # With marks for their neighbours outside it, a word's trigrams add up to a hash of it.
    bounds = np.append(np.flatnonzero(~continues[letter]), letter.sum())
    codes = mixed(trigram_codes(content[letter], bounds) * _MIXER)
    sums = np.add.reduceat(codes, bounds[:-1], dtype=np.uint32)
    return counted(sums, np.searchsorted(starts, offsets))


def shapes(content: np.ndarray, offsets: np.ndarray) -> Matrix:
    """Count the `grams` of each string with every run of letters or digits cut to one: "aA0/a"."""
    shape = _SHAPES.take(content)
    changes = (shape != np.roll(shape, 1)) | (np.arange(256) == _SHAPES).take(content)
    changes[offsets[:-1][offsets[:-1] < len(content)]] = True
    kept = np.flatnonzero(changes)
    return grams(shape[kept], np.searchsorted(kept, offsets))


def mixed(hashes: np.ndarray) -> np.ndarray:
    """Scramble 32-bit numbers, so that their high bits depend on all the others."""
    return (hashes ^ hashes >> np.uint32(15)) * _MIXER


def counted(hashes: np.ndarray, offsets: np.ndarray) -> Matrix:
    """Count how often each run of 32-bit hashes falls in each of `FINE_SLOTS`."""
    # Sorting all rows at once is several times faster than letting SciPy sort each.
    rows = np.repeat(np.arange(len(offsets) - 1) * FINE_SLOTS, np.diff(offsets))
    cells = np.sort(rows + (hashes >> _SHIFT))
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    counts = np.diff(firsts, append=len(cells)).astype(np.float32)
    slots = cells[firsts] & (FINE_SLOTS - 1)
    return csr_rows(counts, slots, np.searchsorted(firsts, offsets), FINE_SLOTS)
