"""From format 1 to format 2: networks and their settings."""

from collections.abc import Callable

from bagwise.persistence.codec import Stored

BY_TAG: dict[str, Callable[[Stored], Stored]] = {}
