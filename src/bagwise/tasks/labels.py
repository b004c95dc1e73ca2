"""The one rule for which of two classes is the positive one."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bagwise.errors import InputError, did_you_mean

# fmt: off
_NEGATIVE_WORDS = frozenset({
    "0", "absent", "alive", "allowed", "authentic", "background", "benign", "clean", "control",
    "controls", "ctrl", "false", "fine", "free", "genuine", "good", "ham", "harmless",
    "healthy", "inactive", "legit", "legitimate", "low", "neg", "negative", "no", "non",
    "none", "normal", "not", "ok", "other", "others", "pass", "passed", "real", "rest", "safe",
    "stable", "survived", "valid", "wild", "wildtype", "without", "wt",
})
_POSITIVE_WORDS = frozenset({
    "1", "abnormal", "active", "anomaly", "attack", "bad", "cancer", "case", "defect", "defective",
    "disease", "diseased", "fail", "failed", "fake", "fault", "faulty", "fraud", "high", "infected",
    "malicious", "malignant", "malware", "metastasis", "mutant", "mutated", "phishing", "pos",
    "positive", "present", "sick", "spam", "toxic", "true", "tumor", "tumour", "yes",
})
# fmt: on
_LETTERS = ("f", "t"), ("n", "y")  # negative and positive, only beside each other: M is no finding


def positive_class(
    classes: np.ndarray, given: Any, evidence: Callable[[], float], trust: float = np.inf
) -> int:
    """Return the position of the positive one of two classes.

    It is the `given` one. Else it is the one that `named_positive` finds, unless the data speaks
    against that by more than `trust`. Else the data decides: `evidence` is above 0 for the second.

    >>> positive_class(np.array(["cancer", "normal"]), None, lambda: 1.0)
    0
    """
    if given is not None:
        return find_class(given, classes)
    named = named_positive(classes)
    if named is not None and trust == np.inf:
        return named
    return int(evidence() + (0 if named is None else trust if named else -trust) >= 0)


def named_positive(classes: np.ndarray) -> int | None:
    """Return the position of the larger of two numbers, or of the word that names a finding.

    >>> named_positive(np.array([0, 1])), named_positive(np.array(["F", "M"]))
    (1, None)
    """
    first, second = classes.tolist()
    numbers = pd.to_numeric(pd.Index([first, second]), errors="coerce")
    if not numbers.isna().any():
        return int(numbers[1] > numbers[0])
    lead = polarity(second, first) - polarity(first, second)
    return int(lead > 0) if lead else None


def polarity(label: Any, other: Any = "") -> int:
    """Return 1 for a label that names a finding, -1 for one that names its absence, else 0.

    Words that it shares with the `other` label do not count.
    """
    text, other = str(label).casefold(), str(other).casefold()
    for pair in _LETTERS:
        if text in pair and other in ("", *pair):
            return 2 * pair.index(text) - 1
    words = set(re.findall(r"[^\W_]+", text)) - set(re.findall(r"[^\W_]+", other))
    denial = text in {prefix + other for prefix in ("non", "not", "no", "un", "in")}
    negative = text.endswith("-") or text == "-1" or (denial and other not in _NEGATIVE_WORDS)
    if negative or words & _NEGATIVE_WORDS:
        return -1
    return int(bool(words & _POSITIVE_WORDS) or text.endswith("+"))


def find_class(name: Any, classes: np.ndarray) -> int:
    """Find the class that a user means: "1" finds 1.0, and "Spam" finds "spam"."""
    if (matches := matching_classes(name, classes)).any():
        return int(matches.argmax())
    raise InputError(
        f"There is no class {str(name)!r}. {did_you_mean(str(name), classes.tolist())}"
    )


def matching_classes(name: Any, classes: np.ndarray) -> np.ndarray:
    """Mark the class that is `name` or, failing that, those that are another spelling of it."""
    exact = np.array([label == name for label in classes.tolist()], bool)
    loose = np.array([_spelling(label) == _spelling(name) for label in classes.tolist()], bool)
    return exact if exact.any() else loose


def _spelling(label: Any) -> Any:
    text = str(label).strip().casefold()
    try:
        return float(text)
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(text, text)
