"""Where independent jobs run."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from bagwise.progress import Advance

Result = TypeVar("Result")


def run_all(jobs: Sequence[Callable[[], Result]], advance: Advance | None = None) -> list[Result]:
    """The results of picklable jobs, in order. `advance` is told of each one that ends."""
    results = []
    for job in jobs:
        results.append(job())
        if advance:
            advance(1)
    return results
