"""The four layouts in which the field saves bags as MATLAB files."""

from typing import Any

import numpy as np
from scipy import sparse

from bagwise.data.bags import as_matrix
from bagwise.data.dataset import Dataset
from bagwise.data.nodes import Matrix, dense
from bagwise.errors import InputError, listed
from bagwise.io.formats.matlab_file import load_variables
from bagwise.io.formats.matrices import compact, from_bags, from_instances
from bagwise.io.options import ReadOptions
from bagwise.io.source import Source, damaged


def read_mat(source: Source, options: ReadOptions) -> Dataset:
    name, found = source.name, load_variables(source)
    if {"features", "bag_ids"} <= found.keys():
        label = _vector(found["labels"], name) if "labels" in found else None
        values, ids = _matrix(found["features"], name), _vector(found["bag_ids"], name)
        return from_instances(values, ids, label, options, name=name, format="MATLAB (Andrews)")
    objects = [v for v in found.values() if {"data", "nlab", "ident"} <= set(v.dtype.names or ())]
    if len(objects) == 1 and objects[0].size == 1:
        return _read_prtools(objects[0].flat[0], options, name)
    cells = {key: v for key, v in found.items() if v.dtype == object and v.ndim == 2 and v.size}
    cells = {key: cell for key, cell in cells.items() if _is_numeric(cell.flat[0])}
    if len(cells) > 1:
        raise InputError(f"{name} holds several sets of bags, {listed(cells)}. Save one per file.")
    for cell in cells.values():
        if cell.shape[1] == 2 and all(np.shape(label) == (1, 1) for label in cell[:, 1]):
            return _read_pairs(cell, options, name)
        if 1 in cell.shape:
            return _read_miml(list(cell.flat), found, options, name)
    raise InputError(
        f"{name} holds {listed(found) or 'nothing'}, which is no layout of bags that bagwise "
        "knows. Save the variables features, bag_ids and labels, each with a row per instance."
    )


def _read_pairs(cell: np.ndarray, options: ReadOptions, name: str) -> Dataset:
    """Read a cell of (matrix, label) pairs. The matrix's last column is the instance label."""
    values, sizes = _stack(list(cell[:, 0]), name)
    y = np.array([_vector(label, name)[0] for label in cell[:, 1]])
    last, copies = dense(values[:, [-1]])[:, 0], np.repeat(y, sizes)
    few = (last == last.round()).all() and len(np.unique(last)) <= len(np.unique(y)) + 1
    labelled = (few or (last == copies).all()) and "last" not in options.keep
    values = values[:, :-1] if labelled else values
    dataset = from_bags(values, sizes, {"label": y}, options, name=name, format="MATLAB (cell)")
    if labelled:
        dataset.left_out["last"] = "is the instance label"
        # A plain copy of the bag's label says nothing about the instances.
        if (last != copies).any() and len(np.unique(y)) == 2 and set(last) <= set(y):
            truth = (last == y.max()).astype(np.float64)
            dataset.instance_labels = np.split(truth, np.cumsum(sizes)[:-1])
    return dataset


def _read_miml(bags: list[Any], found: dict[str, Any], options: ReadOptions, name: str) -> Dataset:
    """Read a cell of matrices, beside a [labels, bags] matrix of 1 and -1."""
    values, sizes = _stack(bags, name)
    targets = {key: v for key, v in found.items() if _is_numeric(v) and len(bags) in v.shape}
    targets = {k: v for k, v in targets.items() if k.startswith(("target", "label"))} or targets
    if len(targets) > 1:
        raise InputError(f"{name}: the labels could be any of {listed(targets)}. Keep only one.")
    columns = {}
    for target in map(dense, targets.values()):
        rows = target if target.shape[-1] == len(bags) else target.T
        columns = {f"label {at + 1}" if len(rows) > 1 else "label": r for at, r in enumerate(rows)}
    columns = {key: row.astype(np.float64) for key, row in columns.items()}
    return from_bags(values, sizes, columns, options, name=name, format="MATLAB (MIML)")


def _read_prtools(fields: Any, options: ReadOptions, name: str) -> Dataset:
    ident = fields["ident"]
    if "milbag" not in (ident.dtype.names or ()) or not ident.size:
        raise InputError(f"{name} is a PRTools dataset with no bag ids in ident.milbag.")
    ids = np.concatenate([_vector(part["milbag"], name) for part in ident.flat])
    classes = fields["lablist"] if "lablist" in fields.dtype.names else np.empty(0)
    numbers = _matrix(fields["nlab"], name)
    if classes.dtype == object and classes.shape[1:] == (4,) and len(classes) > 1:
        # PRTools 4 keeps several lists of labels, and in the last row which one is in use.
        chosen = int(_vector(classes[-1, 1], name)[0]) - 1
        if not 0 <= chosen < min(len(classes) - 1, numbers.shape[1]):
            raise damaged(name, "PRTools", "its label list in use does not exist")
        classes, numbers = classes[chosen, 0], numbers[:, [chosen]]
    known = [None, *_vector(classes, name).tolist()]
    codes = _vector(numbers, name)
    if not np.isin(codes, np.arange(len(known))).all():
        raise damaged(name, "PRTools", "nlab points outside lablist")
    label = [known[int(code)] for code in codes] if codes.any() else None
    values = _matrix(fields["data"], name)
    return from_instances(values, ids, label, options, name=name, format="MATLAB (PRTools)")


def _stack(bags: list[Any], name: str) -> tuple[Matrix, list[int]]:
    matrices = [_matrix(bag, f"{name}, bag {at + 1}") for at, bag in enumerate(bags)]
    filled = [(at, matrix) for at, matrix in enumerate(matrices) if min(matrix.shape)]
    if not filled:
        raise InputError(f"{name} holds no instances.")
    for at, matrix in filled:
        if matrix.shape[1] != filled[0][1].shape[1]:
            raise InputError(
                f"{name}: bag {at + 1} has {matrix.shape[1]:,} columns, but bag {filled[0][0] + 1} "
                f"has {filled[0][1].shape[1]:,}. Each bag needs a row for each instance."
            )
    parts = [compact(matrix) for _, matrix in filled]
    sizes = [matrix.shape[0] if min(matrix.shape) else 0 for matrix in matrices]
    if any(map(sparse.issparse, parts)):
        return sparse.vstack(list(map(sparse.csr_array, parts)), format="csr"), sizes
    return np.concatenate(parts), sizes


def _is_numeric(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind in "biuf" and value.ndim == 2


def _matrix(value: Any, name: str) -> Matrix:
    if not _is_numeric(value):
        raise InputError(f"{name}: expected a matrix of real numbers, with a row per instance.")
    # MATLAB stores doubles that happen to be whole as small integers.
    return as_matrix(value.astype(np.float64) if value.dtype.kind != "f" else value)


def _vector(value: Any, name: str) -> np.ndarray:
    """Return a row, column, character matrix or cell of single values as numbers or text."""
    if sum(length > 1 for length in np.shape(value)) > 1 or not hasattr(value, "dtype"):
        raise InputError(f"{name}: expected one row or column of ids or labels, not a matrix.")
    items = np.ravel(dense(value))
    if items.dtype == object and all(getattr(item, "size", 0) == 1 for item in items):
        items = np.array([np.ravel(dense(item))[0] for item in items])
    if items.dtype.kind not in "biufU":
        raise InputError(f"{name}: ids and labels must be numbers or text.")
    return items.astype(items.dtype.newbyteorder("="))
