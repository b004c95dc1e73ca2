"""Progress of long work. The library reports it; whoever is listening may draw it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def task(description: str, total: int) -> AbstractContextManager[Advance]:
    """Announce `total` units of work. The block gets a function to call with each amount done."""
    listener = _listener.get()
    return listener(description, total) if listener else nullcontext(lambda done: None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the tasks announced inside the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
