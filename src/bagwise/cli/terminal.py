"""Results to standard output, messages and progress to standard error.

Whatever is printed may hold a user's text, so none of it is read as markup or as an escape.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from bagwise.progress import Advance, Listener

# Control characters other than the line feed, and those that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    r"""Spell out each character that a terminal would obey.

    >>> print(printable("\x1b[2J"))
    \x1b[2J
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(*messages: object, style: str | None = None) -> None:
    """Tell the user how things are going, a line for each message."""
    for message in messages:
        typer.secho(printable(message), file=sys.stderr, fg=style)


def show(*lines: object) -> None:
    """Print results."""
    for line in lines:
        print(printable(line))


def show_json(value: Any) -> None:
    """Print JSON. NaN becomes null, so that any JSON parser accepts it."""
    import json

    import orjson

    plain = orjson.loads(orjson.dumps(value, str, orjson.OPT_SERIALIZE_NUMPY))
    print(json.dumps(plain, indent=2))


def show_table(rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print aligned columns: the first `left` of them to the left, the others to the right."""
    from rich.cells import cell_len

    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [c + gaps[at] if at < left else gaps[at] + c for at, c in enumerate(row)]
        print("  ".join(padded).rstrip())


def bars() -> Listener | None:
    """Make a listener that draws each running task with its time left, if a person is watching."""
    if not sys.stderr.isatty():
        return None
    from rich import progress as rich
    from rich.console import Console

    display = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(compact=True),
        rich.TextColumn("left"),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
        speed_estimate_period=600,
    )

    @contextmanager
    def draw(description: str, total: int) -> Iterator[Advance]:
        task = display.add_task(printable(description), total=total)
        display.start()
        try:
            display.advance(task, 0)  # the estimate of speed then counts from now
            yield lambda done: display.advance(task, done)
        finally:
            if len(display.tasks) == 1:
                display.stop()
            display.remove_task(task)

    return draw
