"""Excel and OpenDocument workbooks."""

import io
import zipfile
import zlib
from collections.abc import Collection
from datetime import timedelta
from typing import Any

import numpy as np

from bagwise.errors import InputError, did_you_mean, listed, require
from bagwise.io.formats.csv_layout import Row, layout_of_rows
from bagwise.io.formats.parquet import typed_table
from bagwise.io.source import MOST_UNZIPPED_BYTES, Source, damaged, truncated
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.names import find, folded

_ZIP_ERRORS = (OSError, EOFError, RuntimeError, ValueError)


def read_excel(
    source: Source, text: Collection[str] | bool, decimal: str | None, sheet: str | None
) -> Table:
    """Read the named sheet, or else the one that has the `text` columns. Cells keep their types."""
    calamine = require("python_calamine", "excel")
    data, wanted = source.read(), () if isinstance(text, bool) else text
    try:
        if data.startswith(b"PK"):
            _check_archive(source.name, data)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        title = _choose_sheet(book, source.name, sheet, wanted)
        merges = b"opendocument" not in data[:100] and b"xl/workbook.bin" not in data
        chosen = book.get_sheet_by_name(title, load_merged_cells=merges)
        rows = [list(map(_plain, row)) for row in chosen.to_python()]
    except InputError:
        raise
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, *_ZIP_ERRORS) as error:
        if "limit exceeded" in str(error):
            raise InputError(
                f"{source.name} is too large to open: {error}. Delete any stray cell far from the "
                "table, or save the table as CSV."
            ) from error
        raise damaged(source.name, "Excel", error) from error
    name = f"{source.name}, sheet {title!r}"
    top, left = chosen.start or (0, 0)
    merged = np.reshape(chosen.merged_cell_ranges or [], (-1, 4)).astype(int) - [top, left] * 2
    # A cell merged downwards shows its value on every row that it spans. A title spans columns too.
    tall = merged[(merged[:, 0] < merged[:, 2]) & (merged >= 0).all(axis=1)]
    _fill_merged(rows, tall[tall[:, 1] == tall[:, 3]])
    shown = (["" if cell is None else str(cell) for cell in row] for row in rows)
    layout = layout_of_rows((Row(at, at, row) for at, row in enumerate(shown, 1)), name, wanted)
    _fill_merged(rows, tall[tall[:, 0] >= layout.skip])
    names = layout.names(wanted)
    columns = ([row[at] for row in rows[layout.skip :]] for at in range(len(names)))
    table = typed_table(name, "Excel", names, columns)
    table.locate = lambda record: f"row {top + layout.skip + record + 1:,}"
    if len(book.sheet_names) > 1:
        table.notes.append(f"Read the sheet {title!r}.")
    return layout.annotate(table)


def _plain(cell: Any) -> str | float | None:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell if isinstance(cell, int) else str(cell) or None


def _fill_merged(rows: list[list[Any]], ranges: np.ndarray) -> None:
    for top, left, bottom, right in ranges:
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])


def _check_archive(name: str, data: bytes) -> None:
    """Refuse a zip archive that is no workbook, or is too large. Calamine limits the cells."""
    if b"PK\x05\x06" not in data[-(2**16) - 22 :]:
        raise truncated(name, "the index that ends a workbook or a zip archive is missing")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.namelist()
        if not any(member.startswith("xl/") or member == "content.xml" for member in members):
            raise InputError(
                f"{name} is a zip archive, not a workbook. Unpack it and give one of its files: "
                f"{listed(members)}."
            )
        if sum(member.file_size for member in archive.infolist()) > MOST_UNZIPPED_BYTES:
            raise InputError(f"{name} unpacks to more than the limit of 4 GB. Save it as CSV.")


def _choose_sheet(book: Any, name: str, sheet: str | None, wanted: Collection[str]) -> str:
    """Return the named sheet, else the only one with data, else the one with `wanted` columns."""
    if sheet is not None and (found := find(sheet, book.sheet_names)) is not None:
        return found
    if sheet is not None:
        raise InputError(f"{name} has no sheet {sheet!r}. {did_you_mean(sheet, book.sheet_names)}")
    shown = [each.name for each in book.sheets_metadata if str(each.visible).endswith(".Visible")]
    sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in shown]
    sheets = [each for each in sheets if each.height]
    if not sheets:
        raise InputError(f"{name} is empty: none of its sheets holds anything.")
    names = set(map(folded, wanted))

    def score(each: Any) -> tuple[int, bool]:
        rows = ({folded(str(cell)) for cell in row} for row in each.to_python(nrows=50))
        return max(len(names & row) for row in rows), each.height > 1 and each.width > 1

    scores = [score(each) for each in sheets]
    best = [each.name for each, mark in zip(sheets, scores, strict=True) if mark == max(scores)]
    if len(best) > 1:
        raise InputError(f"{name} has data on the sheets {listed(best)}. Choose one with --sheet.")
    return best[0]
