"""The error that users are meant to see, and the phrases such errors share."""

import re
from collections.abc import Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

#: Whether messages are for the user of a command, who has flags and no keywords.
on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_FLAG = re.compile(
    rf"{_QUOTED}|(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)"
    rf"(?: (?P<quoted>{_QUOTED})| (?P<word>(?:none|mean|median|dmy|mdy|\d+)\b|[.,](?!\w)))?"
)
_SWITCHES = ("single", "instance_labels")


class InputError(ValueError):
    """Data, a file or a setting is at fault. The message names the place and the fix.

    A message is written with the commands' flags, and shown in Python with `read`'s keywords.

    >>> print(InputError("Give --bag 'id', --dates dmy or --single, but not --id."))
    Give bag='id', dates='dmy' or single=True, but not `id=`.
    """

    def __str__(self) -> str:
        message = super().__str__()
        return message if on_command_line.get() else _FLAG.sub(_spell_keyword, message)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


def _spell_keyword(flag: re.Match[str]) -> str:
    if flag["name"] is None:  # the user's own text
        return flag[0]
    name = flag["name"].replace("-", "_")
    value = flag["quoted"] or (flag["word"] and repr(flag["word"]))
    return f"{name}={value or True}" if value or name in _SWITCHES else f"`{name}=`"


def advice(command_line: str, python: str) -> str:
    """Return the phrase for whoever reads the message, where a flag is no keyword of `read`."""
    return command_line if on_command_line.get() else python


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
