"""Column names as people type them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.strings import normalise
from bagwise.errors import InputError, listed


def folded(name: str) -> str:
    """Return a name without its letter case and the way that its words are joined.

    >>> folded(" Patient  ID") == folded("patient_id")
    True
    """
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def fold_keys(keys: pa.Array) -> pa.Array:
    """Return the keys of records in lower case, with underscores as spaces."""
    return pc.replace_substring(pc.utf8_lower(normalise(keys)), "_", " ")


def match_keys(keys: pa.Array, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each key's position in `names`, or their number, and whether it is spelt the same.

    >>> match_keys(pa.array(["Amount", "b", "B", "c"]), ["amount", "B", "b"])[0].tolist()
    [0, 2, 1, 3]
    """
    known = pa.array(names, keys.type)
    found = pc.index_in(keys, known)
    exact = np.asarray(found.is_valid())
    if found.null_count:
        found = pc.coalesce(found, pc.index_in(fold_keys(keys), fold_keys(known)))
    return found.fill_null(len(names)).to_numpy(), exact


def words(name: str) -> list[str]:
    """Split a name into its words, in lower case.

    >>> words("patientID_2")
    ['patient', 'id', '2']
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def split_path(path: str) -> tuple[str, ...]:
    """Split a dotted path into folded keys, whether or not it marks its lists with []."""
    return tuple(map(folded, path.replace("[]", "").strip().removeprefix(".").split(".")))


def path_key(path: str) -> str:
    """Return the one spelling of a dotted path."""
    return ".".join(split_path(path))


def find(name: str, known: Collection[str]) -> str | None:
    """Return the known name that `name` means, if any."""
    return find_all([name], known).get(name)


def find_all(names: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map each of `names` that means one of the known names to that name."""
    names, exact = list(names), set(known)
    alike: dict[str, list[str]] = {}
    for other in () if exact.issuperset(names) else known:
        alike.setdefault(folded(other), []).append(other)
    found = {}
    for name in names:
        matches = [name] if name in exact else alike.get(folded(name), [])
        if len(matches) > 1:
            raise InputError(f"{name!r} could mean any of {listed(matches)}. Spell it exactly.")
        if matches:
            found[name] = matches[0]
    return found


def match_columns(names: Collection[str], given: Collection[str]) -> list[str]:
    """Return how new data spells each of a model's columns. It must have them all."""
    found = find_all(names, given)
    if absent := [name for name in names if name not in found]:
        raise InputError(f"The data lacks columns that the model uses: {listed(absent)}.")
    return [found[name] for name in names]


def is_unnamed(name: str) -> bool:
    """Return whether this is what pandas, R or Spark calls a column that has no name."""
    return bool(re.fullmatch(r"Unnamed: \d+(\.\d+)*|\.\.\.\d+|__index_level_\d+__", name))
