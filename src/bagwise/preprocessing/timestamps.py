"""Former names, for readers that do not yet import from the new place."""

# ruff: noqa: F401
from bagwise.preprocessing.parsing.dates import parse_dates as seconds_in
