"""The rows of an ARFF file, full or sparse, split as Weka's `ArffLoader` splits them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from bagwise.data.strings import Cells, as_strings, matches
from bagwise.errors import InputError
from bagwise.io.formats import declared
from bagwise.io.formats.declared import Attribute, split_cells, unquote
from bagwise.io.source import truncated
from bagwise.preprocessing.parsing.cells import quoted
from bagwise.preprocessing.parsing.numbers import NUMBER

#: The most cells, stated or not, that sparse rows may give to columns that are held in full.
MOST_FULL_CELLS = 2**28
_LISTS = pa.large_list(pa.large_string())
_TOKEN = re.compile(rf"""{declared.QUOTED}|[^\s,'"{{}}%][^\s,{{}}%]*|%.*|[^\s,]""", re.ASCII)


def split_tokens(line: str) -> list[str]:
    """Split at commas, white space and braces, up to any comment. Quotes stay on.

    >>> split_tokens("{0 a,\\t1 'b c%'}, % note")
    ['{', '0', 'a', '1', "'b c%'", '}']
    """
    if line.isascii() and not ("'" in line or '"' in line or "%" in line):
        return line.replace(",", " ").replace("{", " { ").replace("}", " } ").split()
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1][0] == "%" else tokens


@dataclass
class RowParser:
    """Parses rows into columns, and keeps what does not fit in a table."""

    name: str
    #: The attributes that may go to `matrix`, if sparse rows leave them mostly zero.
    separable: Collection[str] = ()
    #: The attributes that did, and their values.
    separated: list[str] = field(default_factory=list)
    matrix: sparse.csr_array | None = None
    weighted: bool = False

    def parse(
        self, rows: list[str], lines: list[int], attributes: list[Attribute], whole: bool = False
    ) -> dict[Attribute, Cells]:
        """Return each attribute's column. Unless rows are known to be `whole`, one may be cut."""
        width = declared.count_columns(attributes, self.name)
        if (cells := _split_if_plain(rows, width)) is None:
            if any(row[0] == "{" for row in rows):
                return self._parse_sparse(rows, lines, attributes, whole)
            cells = pa.array([self._split_full(row, width) for row in rows], _LISTS)
        columns = declared.parse_cells(cells, lines, attributes, self.name, whole)
        return dict(zip(attributes, columns, strict=True))

    def _split(self, row: str) -> list[str]:
        """Return a row's tokens, without its weight."""
        tokens = split_tokens(row)
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            self.weighted = True
            return tokens[:-3]
        return tokens

    def _split_full(self, row: str, width: int) -> list[str]:
        if _is_plain(row, width):
            return row.split(",")
        tokens = self._split(row)
        if len(tokens) != width or "'" in tokens or '"' in tokens or row[-1] == "%":
            # Other programs leave cells empty, and do not quote spaces or percent signs.
            cells = split_cells(re.sub(r",\s*\{[^{},]*\}$|\s%[^'\"]*$", "", row))
            if len(cells) == width or (not cells and len(tokens) != width):
                return cells
            if "'" in tokens or '"' in tokens:
                return []
        return list(map(unquote, tokens)) if "'" in row or '"' in row else tokens

    def _split_pairs(self, row: str, line: int, width: int, last: bool) -> list[str]:
        """Return a row, full or sparse, as indices and values in turn."""
        if row[0] != "{":
            if len(cells := self._split_full(row, width)) != width:
                raise declared.uneven_row(self.name, line, len(cells), width, last)
            return list(chain.from_iterable(zip(map(str, range(width)), cells, strict=True)))
        tokens = self._split(row)
        if last and "}" not in tokens:
            raise truncated(self.name, f"its last row, on line {line:,}, leaves a brace open")
        if tokens[-1] != "}" or len(tokens) % 2:
            raise InputError(
                f"{self.name}, line {line:,}: a sparse row must be pairs of an index and a value "
                "in braces, as in {0 a, 3 1.5}."
            )
        return list(map(unquote, tokens[1:-1])) if "'" in row or '"' in row else tokens[1:-1]

    def _parse_entries(
        self, rows: list[str], lines: list[int], width: int, whole: bool
    ) -> tuple[sparse.csc_array, Cells]:
        """Return a matrix of positions in an array of the stated values, and that array."""
        pairs = pa.array(
            (
                self._split_pairs(row, line, width, not whole and line == lines[-1])
                for row, line in zip(rows, lines, strict=True)
            ),
            _LISTS,
        )
        offsets, flat = np.asarray(pairs.offsets) // 2, pairs.flatten()
        stated, values = (flat.take(np.arange(at, len(flat), 2)) for at in (0, 1))
        owners = np.repeat(np.arange(len(rows)), np.diff(offsets))

        def refuse(wrong: np.ndarray, why: str) -> None:
            if wrong.any():
                at = int(wrong.argmax())
                place = f"{self.name}, line {lines[owners[at]]:,}"
                raise InputError(f"{place}: the index {quoted(stated[at])} {why}")

        outside = f"is not that of an attribute, from 0 to {width - 1:,}. Correct it."
        refuse(~matches(stated, r"\d{1,18}"), outside)
        indices = np.asarray(stated.cast(pa.int64()))
        refuse(indices >= width, outside)
        positions = (np.arange(len(values)), indices, offsets)
        entries = sparse.csr_array(positions, shape=(len(rows), width)).tocsc()
        cells = np.repeat(np.arange(width), np.diff(entries.indptr)) * len(rows) + entries.indices
        repeats = entries.data[1:][np.diff(cells) == 0]
        refuse(np.bincount(repeats) > 0, "comes twice in its row. Give it one value.")
        return entries, declared.without_missing(as_strings(values))

    def _parse_sparse(
        self, rows: list[str], lines: list[int], attributes: list[Attribute], whole: bool
    ) -> dict[Attribute, Cells]:
        entries, values = self._parse_entries(rows, lines, len(attributes), whole)
        numeric = matches(values, NUMBER) | np.asarray(values.is_null())
        counts = np.diff(entries.indptr)
        apart = np.array([each.name in self.separable for each in attributes])
        apart &= 2 * counts < len(rows)
        apart[np.repeat(np.arange(len(attributes)), counts)[~numeric[entries.data]]] = False
        if (full := len(rows) * int((~apart).sum())) > MOST_FULL_CELLS:
            raise InputError(
                f"{self.name} has {full:,} cells in attributes that cannot stay sparse, and the "
                f"limit is {MOST_FULL_CELLS:,}. Declare them numeric, or split the file."
            )
        if apart.any():
            block = entries[:, apart]
            block.data = np.asarray(values.take(block.data).cast(pa.float64()))
            self.matrix = block.tocsr()
            self.separated = [attributes[at].name for at in np.flatnonzero(apart)]
        columns = {}
        for at in np.flatnonzero(~apart):
            attribute, run = attributes[at], slice(*entries.indptr[at : at + 2])
            # A value that a row leaves out is 0, or the first of the declared categories.
            zero = "0" if attribute.kind == "numeric" else next(iter(attribute.values), None)
            known = pa.concat_arrays(
                [pa.array([zero], values.type), values.take(entries.data[run])]
            )
            chosen = np.zeros(len(rows), np.int64)
            chosen[entries.indices[run]] = np.arange(1, len(known))
            columns[attribute] = declared.cast(known.take(chosen), lines, attribute, self.name)
        return columns


def _split_if_plain(rows: list[str], width: int) -> Cells | None:
    """Split all rows at once, if `_is_plain` holds for each."""
    if not _is_plain(rows[0], width):
        return None
    text = pa.array(rows, pa.large_string())
    content = bytes(text.buffers()[2])
    if any(mark in content for mark in b"'\"%{") or pc.ends_with(text, ",").true_count:
        return None
    cells = pc.split_pattern(text, ",")
    return cells if (np.asarray(pc.list_value_length(cells)) == width).all() else None


def _is_plain(row: str, width: int) -> bool:
    """Return whether commas alone split a row into its values."""
    marked = "'" in row or '"' in row or "%" in row or "{" in row or row[-1] == ","
    return not marked and row.count(",") == width - 1
