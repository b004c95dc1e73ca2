"""The classes that a model file may hold. Loading builds these and nothing else."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

CLASSES: dict[str, type] = {}


def saved(name: str) -> Callable[[Class], Class]:
    """Let model files hold a dataclass or an estimator, under a name that never changes.

    The dataclass's fields, or the estimator's parameters and fitted attributes, are part of the
    file format: changing them takes a new format version and a migration.
    """

    def register(cls: Class) -> Class:
        CLASSES[name] = cls
        return cls

    return register
