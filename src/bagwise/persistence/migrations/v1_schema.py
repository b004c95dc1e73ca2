"""From format 1 to format 2: the schema and its fields."""

from collections.abc import Callable
from typing import Any

from bagwise.persistence.codec import Stored

# In format 1 the reader of tables made these missing. Now the schema does.
_MISSING_WORDS = ("NA", "Na", "na", "-", "--", "---", "–", "—", ".")


def _with(old: Stored, **fields: Any) -> Stored:
    return Stored(old.tag, old.fields | fields)


def _timestamp(old: Stored) -> Stored:
    """False was also saved where no date had shown the order, so it says nothing."""
    order = "dmy" if old.fields["day_first"] else None
    return Stored(old.tag, {"dates": order, "cycles": old.fields["cycles"], "numbers": "unix"})


def _slot(old: Stored) -> Stored:
    """Give a named field of strings the missing words that training did not have as values."""
    words: tuple[str, ...] = ()
    if old.fields["kind"] in ("category", "text", "url") and old.fields["marks_missing"]:
        vocabulary = old.fields["field"].fields.get("vocabulary")
        levels = {level.lower() for level in vocabulary.fields["levels"]} if vocabulary else ()
        words = tuple(word for word in _MISSING_WORDS if word.lower() not in levels)
    return _with(old, missing_words=() if old.fields["name"] in ("[]", "*", "(key)") else words)


BY_TAG: dict[str, Callable[[Stored], Stored]] = {
    "NumberField": lambda old: _with(old, decimal=None, small=False),
    "VectorField": lambda old: _with(old, decimal=None),
    "Vocabulary": lambda old: _with(old, rare=(), slots=0),
    "NumberColumns": lambda old: _with(old, decimals={}, booleans=(), small=()),
    "CategoryField": lambda old: _with(old, dates=None, numbers=False),
    "TimestampField": _timestamp,
    "Slot": _slot,
}
