"""A table's text cells as numbers and dates, with errors that name the line."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.hints import Hint
from bagwise.data.nodes import Text
from bagwise.data.strings import Cells, as_strings, contains, is_text, matches, per_row
from bagwise.errors import InputError
from bagwise.io.options import ReadOptions
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing import dates, numbers
from bagwise.preprocessing.parsing.ambiguity import Describe
from bagwise.preprocessing.parsing.cells import MISSING, quoted, without

_SAMPLE_ROWS = 256

#: Names a row's place in its file, as in "a.csv, line 3".
Place = Callable[[int], str]


def read_numbers(
    table: Table, names: Iterable[str], decimal: str | None, features: ReadOptions | None = None
) -> set[str]:
    """Convert those of the named columns that hold numbers, or true and false.

    A number like 1,234 is read as the rest of its column is, or else as the rest of the file.
    If the columns are `features`, read with those options, return the ones that stay text for the
    schema to read: kept columns with words among their numbers, and a model's columns whose decimal
    mark nothing in the file shows.
    """
    keep, for_model = (features.keep, features.for_model) if features else ((), False)
    found, unread = {}, set()
    for name in names:
        if not is_text(table.columns[name]) or _has_only_words(table.columns[name]):
            continue
        cells = without(as_strings(table.columns[name]), MISSING)
        if (plain := _cast(cells, decimal)) is not None:
            table.columns[name] = plain
            if pa.types.is_floating(plain.type):
                table.decimals.setdefault(name, ".")
        elif _holds_numbers(numerals := numbers.Numerals.of(cells), label=not features):
            if name not in keep and len(rows := np.flatnonzero(numerals.words)):
                fault = numbers.explain_words(quoted(cells[int(rows[0])]), name, len(rows))
                raise InputError(f"{table.place(rows[0])}: {fault}")
            found[name] = numerals
    marks = frozenset(table.decimals.values()).union(*(n.evidence.shown for n in found.values()))
    for name, numerals in found.items():
        given = table.decimals.get(name, decimal)
        if for_model and not (given or marks) and numerals.evidence.ambiguous.any():
            unread.add(name)
            continue
        hint = Hint(given, marks=marks, usual_mark=table.usual_mark)
        if mark := numerals.choose_mark(_describer(table.place, name, numerals.cells), hint):
            table.decimals[name] = mark
        if numerals.words.any():
            unread.add(name)
        else:
            table.columns[name] = pa.array(numerals.parse(mark), from_pandas=True)
    return unread


def _has_only_words(cells: Cells) -> bool:
    """Return whether no cell can be a number. The distinct values are quicker to test than all."""
    first = without(as_strings(cells[:_SAMPLE_ROWS]), MISSING).drop_null()
    if not len(first) or contains(first, rf"\d|^{numbers.BOOLEAN}$").any():
        return False
    return not contains(cells.unique(), r"\d").any()


def _cast(cells: Cells, decimal: str | None) -> Cells | None:
    """Convert a column that is plainly true and false, whole, or written with decimal points."""
    first = cells[:_SAMPLE_ROWS].drop_null()
    if matches(first, numbers.BOOLEAN).any() and matches(cells.drop_null(), numbers.BOOLEAN).all():
        return pc.equal(pc.utf8_lower(cells), "true")
    with suppress(pa.ArrowInvalid):
        if pc.all(pc.ascii_is_decimal(cells), min_count=0).as_py():
            return cells.cast(pa.int64())
        if decimal != "," and matches(first, numbers.WITH_POINT).any():
            return cells.cast(pa.float64())
    return None


def _holds_numbers(numerals: numbers.Numerals, label: bool) -> bool:
    # A word among labels that are mostly numbers would become a class.
    if numerals.words.sum() <= (numerals.numeric.sum() if label else 0):
        return True
    if not numerals.numeric.any():
        return False
    words = numerals.cells.filter(numerals.words)
    values = numerals.approximate()[numerals.numeric]
    return numbers.is_numeric_column(values, len(words), len(words.unique()))


def respell_dates(
    text: Text, name: str, order: str | None, place: Place, *, for_model: bool = False
) -> tuple[Text, str | None]:
    """Return a column of dates as 2024-01-31, or any other as it is, and the order that it had.

    Dates `for_model` that depend on the order stay as typed, and the schema reads them.
    """
    levels = without(text.levels, MISSING)
    if dates.is_iso(levels) or not dates.holds_dates(levels.drop_null()):
        return text, order
    if for_model and not order and dates.find_order(levels).ambiguous.any():
        return text, None
    order = dates.choose_order(levels, _level_describer(place, name, text), order)
    return dates.to_iso(text, order), order


def read_seconds(text: Text, name: str, order: str | None, place: Place) -> np.ndarray:
    """Return each row's date as seconds since 1970, in UTC unless it names its offset."""
    describe = _level_describer(place, name, text)
    seconds = dates.parse_dates(text.levels, dates.choose_order(text.levels, describe, order))
    if (bad := np.isnan(seconds)).any():
        raise InputError(
            f"{describe(int(bad.argmax()))} is not a date or a number. Write it as 2024-01-31 or "
            "2024-01-31 14:30:00."
        )
    return per_row(text, seconds, np.nan)


def _describer(place: Place, name: str, cells: Cells) -> Describe:
    return lambda row: f"{place(row)}: {quoted(cells[row])} in column {name!r}"


def _level_describer(place: Place, name: str, text: Text) -> Describe:
    return _describer(lambda level: place(int((text.codes == level).argmax())), name, text.levels)
