"""Former names, for readers that do not yet import from the new place."""

# ruff: noqa: F401
from bagwise.io.table.values import read_seconds as seconds
