"""The error that users are meant to see, and the phrases such errors share."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Data, a file or a setting is at fault. The message names the place and the fix."""


def listed(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items and count the rest.

    >>> listed("abc", most=2)
    "'a', 'b' and 1 more"
    """
    items = list(items)
    shown = ", ".join(repr(str(item)) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def did_you_mean(name: str, known: Iterable[object]) -> str:
    """Return a sentence that offers the known name most like `name`, or else lists them."""
    folded = {str(item).casefold(): str(item) for item in known}
    close = get_close_matches(name.casefold(), folded, n=1)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from {listed(folded.values(), most=20)}."


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {module}, which is not installed. Run: pip install 'bagwise[{extra}]'"
        ) from error
