"""svmlight with bag ids: each line is `instance:bag:label index:value ...`.

scikit-learn's loader is slower, names no line in its errors, and refuses indices out of order.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from bagwise.data.dataset import Dataset
from bagwise.data.nodes import Matrix, offsets_of
from bagwise.data.strings import matches
from bagwise.errors import InputError
from bagwise.io.formats.matrices import from_instances
from bagwise.io.options import ReadOptions
from bagwise.io.source import Source
from bagwise.preprocessing.parsing.cells import quoted
from bagwise.preprocessing.parsing.numbers import NUMBER

MOST_FEATURES = 2**24
_PAIR = rf"\d{{1,18}}:({NUMBER}|[-+]?(?i:nan))"


def read_svmlight(source: Source, options: ReadOptions) -> Dataset:
    name = source.name
    lines, keys, rests = [], [], []
    for at, line in source.lines():
        if parts := line.partition("#")[0].split(maxsplit=1):
            if len(key := parts[0].split(":")) != 3 or not all(key):
                raise InputError(
                    f"{name}, line {at:,}: expected instance:bag:label, but the line starts with "
                    f"{quoted(parts[0])}. If there are no bag ids, add them. If the file was cut "
                    "short, copy it again."
                )
            lines.append(at)
            keys.append(key)
            rests.append(parts[1].rstrip() if parts[1:] else None)
    if not lines:
        raise InputError(f"{name} has no rows, only comments.")
    values = _matrix(pc.ascii_split_whitespace(pa.array(rests, pa.large_string())), lines, name)
    # Indices count from 1 unless the file uses 0. A model's own range holds for new data.
    first, last = options.indices or (int(values.indices.min(initial=1)), values.shape[1] - 1)
    unknown = np.count_nonzero((values.indices < first) | (values.indices > last))
    values.resize(len(lines), last + 1)
    dataset = from_instances(
        values[:, first:],
        [key[1] for key in keys],
        [key[2] for key in keys],
        options,
        name=name,
        format="svmlight",
        line=lambda row: f"line {lines[row]:,}",
    )
    if unknown:
        dataset.notes.append(f"Ignored {unknown:,} value(s) of features that the model never saw.")
    dataset.options["indices"] = [first, last]
    return dataset


def _matrix(rows: pa.Array, lines: list[int], name: str) -> Matrix:
    """Parse lists of index:value into a matrix, with a column for each index from 0 up."""
    offsets = offsets_of(np.asarray(pc.list_value_length(rows).fill_null(0)))
    pairs = rows.flatten()

    def refuse(wrong: np.ndarray, why: str) -> None:
        if wrong.any():
            at = int(wrong.argmax())
            line = lines[np.searchsorted(offsets, at, side="right") - 1]
            raise InputError(f"{name}, line {line:,}: {quoted(pairs[at])} {why}")

    refuse(~matches(pairs, _PAIR), "is not index:value. If the file was cut short, copy it again.")
    halves = pc.split_pattern(pairs, ":")
    indices = np.array(pc.list_element(halves, 0).cast(pa.int64()))
    refuse(
        indices > MOST_FEATURES,
        f"has an index over the limit of {MOST_FEATURES:,}. Number the features from 1.",
    )
    width = int(indices.max(initial=0)) + 1
    cells = np.repeat(np.arange(len(lines)) * width, np.diff(offsets)) + indices
    order = np.argsort(cells, kind="stable")
    repeated = np.zeros(len(cells), dtype=bool)
    repeated[order[1:]] = np.diff(cells[order]) == 0
    refuse(repeated, "repeats an index of its line. Give each feature one value.")
    values = np.asarray(pc.list_element(halves, 1).cast(pa.float64()))
    return sparse.csr_array((values[order], indices[order], offsets), shape=(len(lines), width))
