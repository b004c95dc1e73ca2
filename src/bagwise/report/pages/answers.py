"""A model's answers in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bagwise.evaluation.decisions import Decision
from bagwise.report.wording import number, percent, shortened

_MOST_LABELS = 4
_TRUTHS = ("True", "False")


@dataclass(frozen=True, eq=False)
class Wording:
    decision: Decision
    #: Of the classes, or of the labels.
    names: list[str]

    @classmethod
    def of(cls, decision: Decision, label_names: Sequence[str]) -> Wording:
        """A class such as 1 or True says little, so it is given with the name of its label."""
        names = decision.names(label_names)
        if all(name.lstrip("-").replace(".", "").isdigit() or name in _TRUTHS for name in names):
            named = len(label_names) == 1 and decision.target.name != "multilabel"
            names = [f"{label_names[0]} = {name}" if named else f"label {name}" for name in names]
        return cls(decision, [shortened(name, 40) for name in names])

    def label(self, answer: np.ndarray) -> str:
        """One bag's answer, or its truth."""
        task = self.decision.target.name
        if task == "regression":
            return number(float(answer), 4)
        if task != "multilabel":
            return self.names[answer]
        held = [self.names[at] for at in np.flatnonzero(answer)]
        more = f" and {len(held) - _MOST_LABELS} more" if len(held) > _MOST_LABELS else ""
        return ", ".join(held[:_MOST_LABELS]) + more or "no label"

    def said(self, answer: np.ndarray, output: np.ndarray) -> str:
        """The answer, with its probability if it is one class."""
        if self.decision.target.name in ("binary", "multiclass"):
            return f"{self.label(answer)} · {percent(output[answer])}"
        return self.label(answer)

    def subject(self, answer: np.ndarray, output: np.ndarray) -> int:
        """The class whose evidence a page shows for this answer."""
        task = self.decision.target.name
        if task == "binary":
            return self.decision.column
        return int(answer) if task == "multiclass" else int(np.argmax(output))
