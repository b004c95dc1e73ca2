"""Column names as people type them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from bagwise.errors import InputError, did_you_mean, listed

MOST_COLUMNS = 200_000


def folded(name: str) -> str:
    """What is left of a name without its letter case and the way that its words are joined.

    >>> folded(" Patient  ID") == folded("patient_id")
    True
    """
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def words(name: str) -> list[str]:
    """
    >>> words("patientID_2")
    ['patient', 'id', '2']
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def find(name: str, known: Collection[str]) -> str | None:
    """The known name that `name` means, if any."""
    return find_all([name], known).get(name)


def find_all(names: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For each of `names` that means one of the known names, that name."""
    alike: dict[str, list[str]] = {}
    for other in known:
        alike.setdefault(folded(other), []).append(other)
    found = {}
    for name in names:
        matches = alike.get(folded(name), [])
        if len(matches) > 1 and name not in matches:
            raise InputError(f"{name!r} could mean any of {listed(matches)}. Spell it exactly.")
        if matches:
            found[name] = name if name in matches else matches[0]
    return found


def no_column(file: str, name: str, role: str, known: Iterable[str]) -> InputError:
    hint = did_you_mean(name, known) if (known := list(known)) else ""
    return InputError(f"{file} has no column {name!r} for --{role}. {hint}".strip())


def header_names(cells: Iterable[object], file: str) -> list[str]:
    """Trimmed names, with pandas's `Unnamed: 3` for an empty one."""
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


def is_unnamed(name: str) -> bool:
    """Whether this is what pandas, R or Spark calls a column that has no name."""
    return bool(re.fullmatch(r"Unnamed: \d+(\.\d+)*|\.\.\.\d+|__index_level_\d+__", name))
