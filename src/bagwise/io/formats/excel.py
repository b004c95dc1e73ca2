"""Excel and OpenDocument workbooks. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Collection
from typing import Any

from bagwise.errors import InputError, did_you_mean, listed, require
from bagwise.io.formats.csv import read_delimited
from bagwise.io.formats.parquet import too_large
from bagwise.io.source import Source, damaged, truncated
from bagwise.io.table.names import find, folded
from bagwise.io.table.table import Table

MOST_CELLS = 10**8
MOST_UNZIPPED_BYTES = 2**32


def read_excel(
    source: Source, text: Collection[str] | bool, decimal: str | None, sheet: str | None
) -> Table:
    calamine = require("python_calamine", "excel")
    data = source.read()
    try:
        if data.startswith(b"PK"):
            _check_archive(source.name, data)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        title = _choose(book, source.name, sheet, () if isinstance(text, bool) else text)
        merges = b"opendocument" not in data[:100] and b"xl/workbook.bin" not in data
        chosen = book.get_sheet_by_name(title, load_merged_cells=merges)
        rows = chosen.to_python(skip_empty_area=False)
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, OSError, EOFError) as error:
        raise damaged(source.name, "Excel", error) from error
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:  # from zipfile
        raise damaged(source.name, "Excel", error) from error
    # A cell merged downwards shows its value on every row that it spans.
    for (top, left), (bottom, right) in chosen.merged_cell_ranges or ():
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top : bottom + 1]:
                row[left] = rows[top][left]
    saved = io.StringIO()
    csv.writer(saved).writerows([_cell(cell) for cell in row] for row in rows)
    name = f"{source.name}, sheet {chosen.name!r}"
    table = read_delimited(Source(name, data=saved.getvalue().encode()), text, decimal, ",")
    line = table.locate
    table.format, table.locate = "Excel", lambda record: line(record).replace("line", "row")
    if len(book.sheet_names) > 1:
        table.notes.append(f"Read the sheet {chosen.name!r}.")
    return table


def _cell(cell: Any) -> str:
    if isinstance(cell, float):
        # With a fourth decimal, 1.234 cannot be taken for thousands.
        text = str(int(cell)) if cell.is_integer() else repr(cell)
        return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text
    return " ".join(str(cell).splitlines())


def _check_archive(name: str, data: bytes) -> None:
    """Refuse what is no workbook, and a sheet so large that opening it would fill the memory."""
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
        for member in members:
            if member.startswith("xl/worksheets/") and member.endswith(".xml"):
                _check_extent(name, archive.read(member))


def _check_extent(name: str, sheet: bytes) -> None:
    """The sheet is held as a full grid, up to its last row and its furthest column."""
    filled = rb'c r="([A-Z]{1,9})\d+"[^>/]*>'
    letters = max(set(re.findall(filled, sheet)), key=lambda s: (len(s), s), default=b"")
    columns = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
    last = re.findall(rb'c r="[A-Z]+(\d{1,12})"', sheet[: sheet.rfind(b"</c>")][-(2**16) :])
    if last and (rows := int(last[-1])) * columns > MOST_CELLS:
        raise too_large(name, rows, columns, MOST_CELLS)


def _choose(book: Any, name: str, sheet: str | None, wanted: Collection[str]) -> str:
    """The named sheet, else the only one with data, else the one that has the wanted columns."""
    if sheet is not None:
        if (found := find(sheet, book.sheet_names)) is None:
            raise InputError(
                f"{name} has no sheet {sheet!r}. {did_you_mean(sheet, book.sheet_names)}"
            )
        return found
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
    best = [each for each, mark in zip(sheets, scores, strict=True) if mark == max(scores)]
    if len(best) > 1:
        raise InputError(
            f"{name} has data on the sheets {listed(each.name for each in best)}. "
            "Choose one with --sheet."
        )
    return best[0].name
