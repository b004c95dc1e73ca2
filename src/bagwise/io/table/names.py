"""A table's header, and the error for a column that it lacks."""

from collections import Counter
from collections.abc import Iterable

from bagwise.data.tables import MOST_COLUMNS
from bagwise.errors import InputError, did_you_mean, listed


def no_column(file: str, name: str, role: str, known: Iterable[str]) -> InputError:
    """Return the error for an option that names a column which the file lacks."""
    hint = did_you_mean(name, known) if (known := list(known)) else ""
    return InputError(f"{file} has no column {name!r} for --{role}. {hint}".strip())


def header_names(cells: Iterable[object], file: str) -> list[str]:
    """Return trimmed names, with pandas's `Unnamed: 3` for an empty one."""
    names = [
        " ".join(str(cell).replace("\ufeff", "").split()) or f"Unnamed: {at}"
        for at, cell in enumerate(cells)
    ]
    if len(names) > MOST_COLUMNS:
        raise InputError(
            f"{file} has {len(names):,} columns, and the limit for a table is {MOST_COLUMNS:,}. "
            "Save wide, sparse data as svmlight."
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{file} has more than one column called {listed(repeated)}. Rename them.")
    return names
