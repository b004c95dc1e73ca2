"""Constraints on parameters. Each estimator holds a table of these, checked at fit.

scikit-learn's own are private.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any

from bagwise.errors import InputError


@dataclass(frozen=True)
class Constraint:
    """The legal values of a parameter, as a test and in words."""

    wording: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Constraint") -> "Constraint":
        return Constraint(
            f"{self.wording}, or {other.wording}",
            lambda value: self.allows(value) or other.allows(value),
        )


def one_of(*choices: Any) -> Constraint:
    return Constraint(
        " or ".join(map(repr, choices)),
        lambda value: any(isinstance(value, type(c)) and value == c for c in choices),
    )


def whole(least: int = 1, most: float = inf) -> Constraint:
    return Constraint(
        f"a whole number from {least}" + (f" to {most:,}" if most < inf else ""),
        lambda value: _is(value, Integral) and least <= value <= most,
    )


def number(least: float = 0.0, below: float = inf) -> Constraint:
    return Constraint(
        f"a number from {least:g}" + (f" and below {below:g}" if below < inf else ""),
        lambda value: _is(value, Real) and isfinite(value) and least <= value < below,
    )


def several(each: Constraint) -> Constraint:
    return Constraint(
        f"a list in which each is {each.wording}",
        lambda value: (
            isinstance(value, list | tuple) and bool(value) and all(map(each.allows, value))
        ),
    )


def instance_of(kind: type, wording: str) -> Constraint:
    return Constraint(wording, lambda value: isinstance(value, kind))


NONE = one_of(None)
AUTO = one_of("auto")
FLAG = one_of(True, False)
POSITIVE = Constraint("a number above 0", lambda value: number().allows(value) and value > 0)
MAPPING = instance_of(Mapping, "a dict")


def check(owner: str, constraints: Mapping[str, Constraint], params: Mapping[str, Any]) -> None:
    """Raise an error for the first of `params` that its constraint does not allow."""
    for name, value in params.items():
        if name in constraints and not constraints[name].allows(value):
            raise InputError(
                f"{name} of {owner} must be {constraints[name].wording}; got {value!r}."
            )


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
