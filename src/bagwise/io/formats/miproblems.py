"""A MIProblems folder: `data.csv` with a column per instance, `bagids.csv` and `labels.csv`."""

import io
from pathlib import Path

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.errors import InputError
from bagwise.io.formats.csv_layout import is_number
from bagwise.io.formats.matrices import from_instances
from bagwise.io.options import ReadOptions
from bagwise.io.source import Source
from bagwise.io.table.cells import quoted


def is_miproblems(folder: Path) -> bool:
    return _part(folder, "bagids").is_file()


def read_miproblems(folder: Path, options: ReadOptions) -> Dataset:
    def lines(stem: str) -> list[str]:
        return Source.of(_part(folder, stem)).text().strip().splitlines()

    label = lines("labels") if _part(folder, "labels").is_file() else None
    values = _features(Source.of(_part(folder, "data")))
    return from_instances(
        values,
        lines("bagids"),
        label,
        options,
        name=str(folder),
        format="MIProblems",
        line=lambda row: f"line {row + 1:,} of bagids.csv and labels.csv",
    )


def _part(folder: Path, stem: str) -> Path:
    zipped = folder / f"{stem}.csv.gz"
    return zipped if zipped.is_file() else zipped.with_suffix("")


def _features(source: Source) -> np.ndarray:
    text = source.text()
    try:
        return np.loadtxt(io.StringIO(text, newline=None), ndmin=2, comments=None).T
    except ValueError as error:
        rows = [(at, line.split()) for at, line in enumerate(text.splitlines(), 1) if line.strip()]
        for at, cells in rows:
            if len(cells) != len(rows[0][1]):
                raise InputError(
                    f"{source.name}, line {at:,}: there are {len(cells):,} values, but "
                    f"{len(rows[0][1]):,} on the first line. The file may be truncated."
                ) from error
            for cell in cells:
                if ("," in cell or not is_number(cell)) and cell.lower() != "nan":
                    raise InputError(
                        f"{source.name}, line {at:,}: {quoted(cell)} is not a number. Separate "
                        "values with tabs, use decimal points, and write NaN where one is missing."
                    ) from error
        raise InputError(f"{source.name} is not a table of numbers: {error}") from error
