"""Former names, for readers that do not yet import from the new place."""

# ruff: noqa: F401
from bagwise.preprocessing.parsing.identifiers import ROW_COUNTER, counts_rows
