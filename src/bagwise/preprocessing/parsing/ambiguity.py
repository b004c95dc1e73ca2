"""Choosing the decimal mark or the order of day and month, by one rule."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bagwise.errors import InputError

#: Names the cell at a position for a message, as in "a.csv, line 3: '1,234' in column 'size'".
Describe = Callable[[int], str]

_SUBJECTS = {"decimal": "decimal mark", "dates": "order of day and month"}
_DOUBTS = {
    "decimal": "could have a decimal mark or a thousands separator, and nothing shows which",
    "dates": "is a date, and none shows whether the day or the month comes first",
}


@dataclass(frozen=True)
class Evidence:
    """What the cells of a column show about an option of `read` that has two values."""

    option: Literal["decimal", "dates"]
    #: For each value of the option, the cells that can be read with it alone.
    only: dict[str, np.ndarray]
    #: The cells whose meaning depends on the option.
    ambiguous: np.ndarray

    @property
    def shown(self) -> set[str]:
        return {value for value, cells in self.only.items() if cells.any()}

    def choose(
        self,
        describe: Describe,
        given: str | None = None,
        trained: str | None = None,
        elsewhere: Set[str] = frozenset(),
        usual: str | None = None,
    ) -> str | None:
        """Return the value to read the column with; `None` if nothing shows it or depends on it.

        The first that applies counts: what the user has `given`, what the column shows, what
        other columns show `elsewhere`, how the model was `trained`, and the `usual` value.
        An ambiguous cell is never read otherwise than in training, unless the user says so.
        """
        subject = _SUBJECTS[self.option]
        if given:
            for other in self.shown - {given}:
                raise InputError(
                    f"{describe(int(self.only[other].argmax()))} does not have the {subject} "
                    f"{given!r}. Correct it, or change --{self.option}."
                )
            return given
        if len(self.shown) > 1:
            first, second = sorted(int(cells.argmax()) for cells in self.only.values())
            raise InputError(
                f"{describe(second)} is written otherwise than {describe(first)}. "
                f"Use one {subject} throughout."
            )
        shown = self.shown or set(elsewhere)
        if not self.ambiguous.any():
            return shown.pop() if len(shown) == 1 else None
        likely = (shown | {trained} if trained else shown) or ({usual} if usual else set())
        if len(likely) == 1:
            return likely.pop()
        doubt = _DOUBTS[self.option]
        if trained:
            doubt = f"is ambiguous, as this data has another {subject} than the training data had"
        flags = " or ".join(f"--{self.option} {value}" for value in self.only)
        raise InputError(f"{describe(int(self.ambiguous.argmax()))} {doubt}. Give {flags}")
