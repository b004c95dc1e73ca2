"""A MIProblems folder: `data.csv` with a column per instance, `bagids.csv` and `labels.csv`."""

import re

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.data.strings import Cells, cells_of
from bagwise.errors import InputError
from bagwise.io.formats.matrices import from_instances
from bagwise.io.options import ReadOptions
from bagwise.io.source import Source
from bagwise.preprocessing.parsing.cells import quoted, text_of
from bagwise.preprocessing.parsing.numbers import NUMBER


def read_miproblems(source: Source, options: ReadOptions) -> Dataset:
    assert source.path is not None
    folder = source.path if source.is_folder else source.path.parent
    return from_instances(
        _read_features(source.beside("data.csv") or Source.of(folder / "data.csv")),
        _read_column(source.beside("bagids.csv")),
        _read_column(source.beside("labels.csv")),
        options,
        name=str(folder),
        format="MIProblems",
        line=lambda row: f"line {row + 1:,} of bagids.csv and labels.csv",
    )


def _read_column(source: Source | None) -> Cells | None:
    """Read a cell from each line, without the quotes or the separator that a spreadsheet adds."""
    if source is None:
        return None
    cells = [line.strip('",; ') for line in source.text().strip().split("\n")]
    return text_of(cells_of(cells)).strings()


def _read_features(source: Source) -> np.ndarray:
    try:
        return np.loadtxt(source.text().split("\n"), ndmin=2, comments=None, quotechar='"').T
    except ValueError as error:
        rows = [(at, line.split()) for at, line in source.lines()]
        for at, cells in rows:
            if len(cells) != len(rows[0][1]):
                raise InputError(
                    f"{source.name}, line {at:,}: there are {len(cells):,} values, but "
                    f"{len(rows[0][1]):,} on the first line. The file may be truncated."
                ) from error
            for cell in cells:
                if not re.fullmatch(f'"?({NUMBER}|(?i:nan))"?', cell, re.ASCII):
                    raise InputError(
                        f"{source.name}, line {at:,}: {quoted(cell)} is not a number. Separate "
                        "values with tabs, use decimal points, and write NaN where one is missing."
                    ) from error
        raise InputError(f"{source.name} is not a table of numbers: {error}") from error
