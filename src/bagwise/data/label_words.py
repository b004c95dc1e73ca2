"""Which of two labels names a finding, and which its absence."""

import re
from typing import Any

import pandas as pd

# fmt: off
_NEGATIVE_WORDS = frozenset({
    "0", "absent", "alive", "allowed", "authentic", "background", "benign", "clean", "control",
    "controls", "ctrl", "f", "false", "fine", "free", "genuine", "good", "ham", "harmless",
    "healthy", "inactive", "legit", "legitimate", "low", "n", "neg", "negative", "no", "non",
    "none", "normal", "not", "ok", "other", "others", "pass", "passed", "real", "rest", "safe",
    "stable", "survived", "valid", "wild", "wildtype", "without", "wt",
})
_POSITIVE_WORDS = frozenset({
    "1", "abnormal", "active", "anomaly", "attack", "bad", "cancer", "case", "defect", "defective",
    "disease", "diseased", "fail", "failed", "fake", "fault", "faulty", "fraud", "high", "infected",
    "malicious", "malignant", "malware", "metastasis", "mutant", "mutated", "phishing", "pos",
    "positive", "present", "sick", "spam", "t", "toxic", "true", "tumor", "tumour", "y", "yes",
})
# fmt: on


def leaning(first: Any, second: Any) -> int:
    """Above zero if `first` is the finding, below if `second` is, and zero if words do not say.

    >>> leaning("cancer", "normal") > 0, leaning(0, 1) < 0, leaning("cat", "dog")
    (True, True, 0)
    """
    numbers = pd.to_numeric(pd.Index([first, second]), errors="coerce")
    if not numbers.isna().any():
        return 1 if numbers[0] > numbers[1] else -1
    return _sound(first, second) - _sound(second, first)


def _sound(label: Any, other: Any) -> int:
    """Above zero for a label that sounds like a finding, below for one that sounds like none."""
    text, other = str(label).casefold(), str(other).casefold()
    words = set(re.findall(r"[^\W_]+", text)) - set(re.findall(r"[^\W_]+", other))
    denial = text in {prefix + other for prefix in ("non", "not", "no", "un", "in")}
    if words & _NEGATIVE_WORDS or text.endswith("-") or (denial and other not in _NEGATIVE_WORDS):
        return -1
    return int(bool(words & _POSITIVE_WORDS) or text.endswith("+"))
