"""Bringing a model from an older format up to date, before any of its objects is built.

A migration is a pure function on plain values and `Stored` objects. It imports no model's code, and
spells out any constant that it needs, so it gives the same result however the rest changes.
"""

from collections.abc import Callable

from bagwise.persistence.codec import Stored, rewrite
from bagwise.persistence.migrations import v1_models, v1_networks, v1_schema

Migration = Callable[[Stored], Stored]

#: For each older version, the tables that take an object to the next one, by the object's tag.
MIGRATIONS: dict[int, list[dict[str, Migration]]] = {
    1: [v1_schema.BY_TAG, v1_models.BY_TAG, v1_networks.BY_TAG]
}

FORMAT_VERSION = max(MIGRATIONS) + 1


def migrate(model: Stored, version: int) -> Stored:
    """Take a model from format `version` to the current one, a version at a time."""
    for step in range(version, FORMAT_VERSION):
        for by_tag in MIGRATIONS[step]:
            model = _step(model, by_tag)
    return model


def _step(model: Stored, by_tag: dict[str, Migration]) -> Stored:
    return rewrite(model, lambda old: by_tag[old.tag](old) if old.tag in by_tag else old)
