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
    "decimal": "could have a decimal mark or a thousands separator, and nothing settles which",
    "dates": "is a date, and nothing settles whether the day or the month comes first",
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
        elsewhere: Set[str] = frozenset(),
        usual: str | None = None,
    ) -> str | None:
        """Return the value to read a training column with; `None` if nothing shows or needs it.

        The first that applies counts: what the user has `given`, what the column shows, what
        other columns show `elsewhere`, and the `usual` value.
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
        likely = self.shown or set(elsewhere)
        if not likely and usual and self.ambiguous.any():
            return usual
        if len(likely) == 1:
            return likely.pop()
        self.refuse_ambiguous(self.ambiguous, describe)
        return None

    def refuse_ambiguous(self, cells: np.ndarray, describe: Describe) -> None:
        """Raise an error that asks for the option, if any cells are marked."""
        if cells.any():
            flags = " or ".join(f"--{self.option} {value}" for value in self.only)
            raise InputError(
                f"{describe(int(cells.argmax()))} {_DOUBTS[self.option]}. Give {flags}"
            )

    def refuse_others(self, trained: str, describe: Describe) -> None:
        """Raise an error if a cell of new data cannot be read with the value that training had."""
        for other in self.shown - {trained}:
            raise InputError(
                f"{describe(int(self.only[other].argmax()))} has another {_SUBJECTS[self.option]} "
                f"than the training data had ({trained!r}). Correct it or, if all of the new data "
                f"is written so, give --{self.option} {other}"
            )
