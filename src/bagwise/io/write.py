"""Tables of results, as CSV, TSV, Parquet or JSON Lines."""

import gzip
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import orjson
import pandas as pd
import pyarrow as pa

from bagwise.atomic import replacing
from bagwise.data.strings import cells_of
from bagwise.errors import InputError, listed
from bagwise.io.formats import find_format
from bagwise.io.source import Source

SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
# A spreadsheet runs a cell that starts so, unless it is just a signed number or a sign.
_FORMULA = r"\s*[-=+@]|[\t\r]"
_HARMLESS = r"[-+](\d+\.?\d*([eE][-+]?\d+)?)?"
_JSON_ROWS = 50_000

PathLike = str | os.PathLike[str]


def check_output(path: PathLike | None, inputs: Iterable[Any] = ()) -> None:
    """Refuse a path that cannot be written, or that is an input or an existing file inside one."""
    if path is None or path == "-":
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    for given in inputs if target.exists() else ():
        if isinstance(given, str | os.PathLike) and any(
            target.samefile(part) or part in target.parents for part in _parts(given)
        ):
            raise InputError(
                f"Writing {path} would replace the input {given}, or a part of it. "
                "Choose another name."
            )


def _parts(given: PathLike) -> list[Path]:
    """List the existing files that reading `given` may open."""
    path = Path("/dev/stdin" if given == "-" else os.path.expanduser(given))
    parts: list[Path | None] = [path]
    # A pipe can be read only once, and an input such as a model is of no format.
    if given != "-" and path.is_file():
        with suppress(InputError):
            format, source = find_format(Source(str(path), path))
            parts += map(source.path_beside, format.sidecars)
    return [part.resolve() for part in parts if part and part.exists()]


def table_suffix(path: PathLike) -> str:
    """Return the suffix that says which format to write, or refuse a name that has none."""
    name = os.fspath(path).lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in SUFFIXES or name.endswith(".parquet.gz"):
        raise InputError(
            f"Cannot tell which format to write {path} in. End its name with one of "
            f"{listed(SUFFIXES)}; the text formats may add .gz."
        )
    return suffix


def write_table(frame: pd.DataFrame, path: PathLike | None, inputs: Iterable[Any] = ()) -> None:
    """Write `frame` without its index, in the format that `path` ends in, or as CSV to stdout."""
    if path is None or path == "-":
        _escape_formulas(frame).to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    suffix = table_suffix(path)
    check_output(path, inputs)
    opener: Any = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    with replacing(path) as scratch, opener(scratch, "wb") as file:
        if suffix == ".parquet":
            from pyarrow import parquet

            columns = [cells_of(column) for _, column in frame.items()]
            parquet.write_table(pa.table(columns, names=list(map(str, frame.columns))), file)
        elif suffix in (".jsonl", ".ndjson"):
            _write_json_lines(frame, file)
        else:
            separator = "\t" if suffix == ".tsv" else ","
            _escape_formulas(frame).to_csv(file, sep=separator, index=False, lineterminator="\n")


def _write_json_lines(frame: pd.DataFrame, file: IO[bytes]) -> None:
    def plain(value: Any) -> str | None:
        return None if pd.isna(value) else str(value)

    flags = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    frame = frame.rename(columns=str)
    for start in range(0, len(frame), _JSON_ROWS):
        records = frame.iloc[start : start + _JSON_ROWS].to_dict("records")
        file.write(b"".join(orjson.dumps(record, plain, flags) for record in records))


def _escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before each cell or name that a spreadsheet would run."""
    safe = frame.set_axis(_escape(pd.Series(frame.columns)).tolist(), axis=1)
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufMm":
            safe.isetitem(at, _escape(frame.iloc[:, at]))
    return safe


def _escape(cells: pd.Series) -> pd.Series:
    text = cells.astype("string")
    risky = text.str.match(f"(?:{_FORMULA})", na=False) & ~text.str.fullmatch(_HARMLESS, na=False)
    # The csv module quotes only the line end that it writes, and a bare CR would start a new row.
    return text.mask(risky, "'" + text).str.replace(r"\r\n?", "\n", regex=True)
