"""What a reader knows about its columns, which stays with the rows until a schema reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from bagwise.data.nodes import Bag, Node, Numbers, Record, Rows

#: The key of the hint for every column that has none of its own.
OTHER_COLUMNS = "*"


@dataclass(frozen=True)
class Hint:
    """What is known about one column besides its values."""

    #: The decimal mark, and the order of day and month, where the user or the reader settled them.
    decimal: str | None = None
    dates: str | None = None
    #: The decimal marks that other columns show.
    marks: frozenset[str] = frozenset()
    #: The decimal mark to assume where nothing shows it; `None` if it could be either.
    usual_mark: str | None = "."
    #: Whether the column is not numbers, whatever it looks like.
    text: bool = False
    #: Whether its 1 and 0 were true and false.
    boolean: bool = False
    #: Whether the reader has found it to be a feature, or the user has asked to keep it.
    keep: bool = False


@dataclass(frozen=True, eq=False)
class HintedNumbers(Numbers):
    """The numbers of a table or of records, with the hints for all of its columns, in order."""

    hints: Mapping[str, Hint] = field(default_factory=dict)

    def take(self, rows: Rows) -> Self:
        return replace(self, values=self.values[rows])


def find_hints(node: Node) -> Mapping[str, Hint]:
    """Return the hints of the rows in `node`, however deep its bags nest."""
    node = node.leaf if isinstance(node, Bag) else node
    numbers = node.numbers if isinstance(node, Record) else node
    return numbers.hints if isinstance(numbers, HintedNumbers) else {}
