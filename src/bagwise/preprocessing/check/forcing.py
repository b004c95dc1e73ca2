"""The switch that turns the check of new bags off."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

forced: ContextVar[bool] = ContextVar("forced", default=False)


@contextmanager
def forcing() -> Iterator[None]:
    """Make models answer for all bags inside the block, whatever their `check` finds."""
    token = forced.set(True)
    try:
        yield
    finally:
        forced.reset(token)
