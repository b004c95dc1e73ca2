"""Former names, for readers that do not yet import from `preprocessing.parsing`."""

# ruff: noqa: F401
from bagwise.data.strings import Cells as Column
from bagwise.data.strings import as_strings as strings
from bagwise.data.strings import cells_of as column_of
from bagwise.data.strings import is_text, mask, matches
from bagwise.preprocessing.parsing.cells import MISSING as MISSING_NUMBERS
from bagwise.preprocessing.parsing.cells import quoted, text_of, without
