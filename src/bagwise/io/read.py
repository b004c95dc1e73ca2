"""`read`: recognise a source, and hand it to its format's reader."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from bagwise.data.dataset import Dataset
from bagwise.io.detect import kind_of
from bagwise.io.formats.miproblems import is_miproblems, read_miproblems
from bagwise.io.formats.parquet import from_frame
from bagwise.io.options import ReadOptions
from bagwise.io.source import Source
from bagwise.io.table.clean import tidy
from bagwise.io.table.to_dataset import assemble
from bagwise.io.tabular import read_table

_SLIDES = (".h5", ".hdf5", ".pt", ".npy")


def read(source: Any, **options: Any) -> Dataset:
    """Read bags, and what is known about them, from any supported format.

    `source` is a file, a folder, "-" for standard input, an open file, a DataFrame or a list of
    records. The keywords are the fields of `bagwise.io.options.ReadOptions`; chiefly:

    - `bag`: the column that groups rows into bags. Several columns nest, outermost first.
    - `label`: the label's column, or a 0/1 column for each of several labels.
    - `labels`: a second table that holds the labels, joined by bag id.
    - `group`, `split`, `time`: columns that decide how an evaluation is split.
    - `keep`, `drop`: columns to use although they would be left out, and the reverse.

    `read(new, **dataset.options, for_model=True)` reads new data with the same layout.

    >>> frame = pd.DataFrame({"pot": ["a", "b", "a"], "x": [0.5, 1.5, 2.5], "hot": [1, 0, 1]})
    >>> data = read(frame, bag="pot", label="hot")
    >>> data.bags.sizes, data.y
    (array([2, 1]), array([1, 0]))
    """
    chosen = ReadOptions.of(**options)
    if isinstance(source, pd.DataFrame):
        return assemble(tidy(from_frame(source)), chosen)
    if isinstance(source, list | tuple):
        from bagwise.io.formats.json import read_records

        return read_records(source, chosen)
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        if os.path.isdir(path) and is_miproblems(path):
            return read_miproblems(path, chosen)
        if path.name in ("data.csv", "bagids.csv") and is_miproblems(path.parent):
            return read_miproblems(path.parent, chosen)
        if os.path.isdir(path) or (path.suffix.lower() in _SLIDES and path.exists()):
            from bagwise.io.formats.slides import read_slides

            return read_slides(path, chosen)
    return _read_file(Source.of(source), chosen)


def _read_file(source: Source, options: ReadOptions) -> Dataset:
    match kind := kind_of(source):
        case "zeek" | "json":
            from bagwise.io.formats.json import read_records
            from bagwise.io.formats.zeek import is_zeek, read_zeek

            reader = read_zeek if kind == "zeek" or is_zeek(source.head) else read_records
            return reader(source, options)
        case "mat":
            from bagwise.io.formats.matlab import read_mat

            return read_mat(source, options)
        case "svmlight":
            from bagwise.io.formats.svmlight import read_svmlight

            return read_svmlight(source, options)
        case "arff":
            from bagwise.io.formats.arff import read_arff

            return assemble(read_arff(source), options)
        case "c45":
            from bagwise.io.formats.c45 import read_c45

            return assemble(read_c45(source), options)
    text = [*options.bag, *options.roles, *options.text, *filter(None, [options.id])]
    return assemble(read_table(source, text, options.decimal, options.sheet, kind), options)
