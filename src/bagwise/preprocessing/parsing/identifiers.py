"""Columns that are not features: ids, row numbers, splits and credentials.

In data sorted by class, such a column spells out the label, and yet predicts nothing. Each
`screen_` function returns the reason to leave a column out, or `None`.
"""

import re

import numpy as np
import pyarrow.compute as pc

from bagwise.data.credentials import is_secret
from bagwise.data.nodes import Text
from bagwise.data.strings import Cells, count_bags, in_use, share
from bagwise.preprocessing.parsing.dates import DATE, holds_unix_times
from bagwise.preprocessing.parsing.names import is_unnamed, words
from bagwise.preprocessing.urls import holds_urls

ROW_COUNTER = "counts the file's rows"
CREDENTIALS = "holds credentials, by its name"
#: The words of a split, each with its role.
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "tst", "holdout"), "test"),
}
#: The words that a Dataset's split spells as "train" or "test".
SIDES = {word: role for word, role in SPLIT_WORDS.items() if role != "validation"}

_NEAR_UNIQUE = 0.8  # the share of values that occur once; lower than 1, since exports repeat rows
_FEWEST = 8  # values: fewer are 1, 2, 3 or all distinct by chance too often
FIRST_ROWS = 32
_INDEX = re.compile(r"(row |df )?(index|idx)|level 0|row ?(number|num|no|nr|id|names?)")
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:g?u?u?id|idx|index|row|rownum|row_?number|hash|md5|sha\d*|serial)s?$)"
    r"|[a-z](?:Id|ID)s?$"
)
_QUANTITIES = {"year", "yr", "dose", "port", "age", "day", "week", "month", "hour"}
_CODE = r"^[\w+.:/=#{}|~-]*\d[\w+.:/=#{}|~-]*$|^\pL+ #?\d+$|^(?:[a-z]*[A-Z]+[a-z]){3}[A-Za-z]*$"


def names_an_id(name: str) -> bool:
    """Return whether a column's name says that it holds ids.

    >>> [names_an_id(name) for name in ("id", "userId", "row_number", "id.resp_p", "acid")]
    [True, True, True, False, False]
    """
    return bool(_ID_NAME.search(name))


def screen_name(name: str, *, numeric: bool) -> str | None:
    """Screen a column by its name, and by whether it holds nothing but numbers."""
    if is_unnamed(name):
        return "has no name, like a saved index"
    return CREDENTIALS if is_secret(name, numeric=numeric) else None


def screen_text(name: str, text: Text, bags: np.ndarray) -> str | None:
    """Screen a column of text. `bags` gives each row's bag."""
    roles = {SPLIT_WORDS.get(level.casefold()) for level in text.levels[:10].to_pylist()}
    if len(roles) > 1 and "train" in roles and None not in roles:
        return "says which rows train and which test; give it as --split to use it"
    if _names_an_index(name) and 2 * len(text.levels) > len(text):
        return "is named as an index"
    return "holds near-unique names" if holds_ids(text, name, bags) else None


def screen_numbers(name: str, numbers: Cells | np.ndarray, bags: np.ndarray) -> str | None:
    """Screen a column of numbers. The first rows clear most columns, whose rest is not read."""
    first = np.asarray(numbers[:FIRST_ROWS], np.float64)
    named = _names_an_index(name) or names_an_id(name)
    known = ~np.isnan(first)
    counts = known.sum(), len(set(bags[:FIRST_ROWS][known].tolist()))
    if not is_whole(first) or not (named or len(set(first[known].tolist())) in counts):
        return None
    values = np.asarray(numbers, np.float64)
    known = ~np.isnan(values)
    values, bags = values[known], bags[known]
    if not len(values) or not is_whole(values) or holds_unix_times(name, values):
        return None
    if _names_an_index(name):
        return "is named as an index"
    if counts_rows(values, name):
        return ROW_COUNTER
    per_bag = np.full(bags.max() + 1, np.nan)
    per_bag[bags] = values
    if (per_bag[bags] == values).all():
        values = per_bag[~np.isnan(per_bag)]
        if counts_rows(values, name):
            return "counts the file's bags"
    # A word such as "index" may end the name of a measurement: body mass index.
    named = named and "index" not in words(name)
    if named and len(np.unique(values)) >= max(3, _NEAR_UNIQUE * len(values)):
        return "holds near-unique ids"
    return None


def holds_ids(text: Text, name: str = "", bags: np.ndarray | None = None) -> bool:
    """Return whether a column holds near-unique tokens, such as ids and hashes.

    URLs, free text, dates and fractions do not count. Given each row's bag, a token that repeats
    only within one bag counts as unique.
    """
    text = in_use(text)
    counts = count_bags(text, np.arange(len(text)) if bags is None else bags)
    named = names_an_id(name)
    if len(counts) < (3 if named else _FEWEST) or (counts == 1).sum() < _NEAR_UNIQUE * counts.sum():
        return False
    text = Text(text.codes, pc.utf8_trim_whitespace(text.levels))
    if holds_urls(text) or share(text, rf"^(?:{DATE}|[+-]?\d*[.,]\d+([eE][+-]?\d+)?)$") > 0.5:
        return False
    named = named or name.lower().endswith("name")
    return share(text, _CODE) >= 0.7 or (named and share(text, r"^[!-~]+$") >= 0.9)


def counts_rows(values: np.ndarray, name: str = "") -> bool:
    """Return whether these are row numbers, though rows may have been removed or shuffled since.

    >>> counts_rows(np.arange(1.0, 9)), counts_rows(np.arange(2001.0, 2009))
    (True, False)
    """
    if len(values) < _FEWEST or np.isnan(values).any() or not is_whole(values):
        return False
    years = values.min() >= 1800 and values.max() <= 2200
    if years or _QUANTITIES & {word.removesuffix("s") for word in words(name)}:
        return False
    steps = np.diff(values)
    if len(values) < 20:
        return bool((steps == 1).all())
    # A training fold has only some of the rows. Many distinct values so close are no accident.
    gaps = np.diff(np.sort(values))
    beyond_chance = len(values) >= 50 or (steps > 0).all() or (steps < 0).all()
    return bool(gaps.min() == 1 and (gaps == 1).mean() >= (0.4 if beyond_chance else 0.9))


def is_whole(values: np.ndarray) -> bool:
    """Return whether every value is a whole number or NaN."""
    values = values.astype(np.float64, copy=False)
    return bool(((values == np.floor(values)) | np.isnan(values)).all())


def _names_an_index(name: str) -> bool:
    return name == "#" or bool(_INDEX.fullmatch(" ".join(words(name))))
