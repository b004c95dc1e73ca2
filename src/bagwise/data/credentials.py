"""Removing credentials from text, before anything else sees it."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.nodes import Text
from bagwise.data.strings import respelled

_SECRET = (
    r"(?:[\w.\[-]*(?:pass(?:word|wd|phrase|code)|pwd|secret|token|(?:api|access|private)[_-]?key"
    r"|authorization|cookie|credentials?|signature|sess(?:ion)?[_-]?id)"
    r"|(?:[\w.-]*[_.\[-])?(?:pass|pw|auth|jwt|otp))\d?\]?"
)
# In a query, these names too stand for a credential. Elsewhere they are often ordinary fields.
_PARAMETER = rf"(?:{_SECRET}|(?:[\w.-]*[_.-])?(?:key|sig|sid|session|user(?:name)?|login))"

#: Patterns, each with what to keep of a match.
_RULES = [
    (r"(://|^\s*//)[^/?#\s]*@", r"\1"),
    # A password with a slash or the like in it. Digits alone after the colon are a port.
    (r"(://)[^/?#\s:@\[]+:\d*[^\d/?#\s@][^\s@]*@", r"\1"),
    (r"^\s*[^/?#\s@:]+:[^/?#\s]*@([\w-]+[.:/]|\[)", r"\1"),
    (r"^\s*[^/?#\s@]+@([\w.-]+(?::\d+)?/)", r"\1"),
    (r"(?i)(%3A%2F%2F)(?:[\w.~-]|%(?:3A|2[1456ABC]))+%40", r"\1"),
    (rf"(?i)((?:[?&;#]|%3F|%26){_PARAMETER}(?:=|%3D))[^&#\s]+", r"\1"),
    (rf"(?i)((?:^|\s){_SECRET}=)[^&\s]+", r"\1"),
    (r"((?:^|: ?)(?:Bearer|Basic) )[\w.~+/-]*[\d=][\w.~+/=-]*$|(Bearer )[\w.~+/=-]{16,}", r"\1\2"),
]
_ANY_RULE = "|".join(f"(?:{pattern})" for pattern, _ in _RULES)
_SECRET_NAME = re.compile(_SECRET, re.IGNORECASE)
_SECRET_NUMBER = re.compile(r"(?!has|is)\w*(?:pass(?:word|wd|code)|pwd)|otp", re.IGNORECASE)
_SIGNS = (b"@", b"=", b"%", b"Bearer ", b"Basic ")


def is_secret(name: str, *, numeric: bool = False) -> bool:
    """Return whether a field of this name holds a credential; if `numeric`, even as a number.

    >>> is_secret("api_key"), is_secret("passenger")
    (True, False)
    """
    if numeric:
        return bool(_SECRET_NUMBER.fullmatch(name))
    # A token or a pass on its own is as often a word of a sentence or the result of a test.
    return name.lower() not in ("token", "pass", "signature") and bool(_SECRET_NAME.fullmatch(name))


def scrub(strings: pa.Array) -> pa.Array:
    """Remove the user names, passwords and tokens from any URLs in the strings.

    >>> scrub(pa.array(["http://ann:pw@example.org/?q=1&token=abc"])).to_pylist()
    ['http://example.org/?q=1&token=']
    """
    content = bytes(strings.buffers()[2] or b"")
    if not any(sign in content for sign in _SIGNS):
        return strings
    suspect = pc.match_substring_regex(strings, _ANY_RULE).fill_null(False)
    if not suspect.true_count:
        return strings
    cleaned = strings.filter(suspect)
    for pattern, kept in _RULES:
        cleaned = pc.replace_substring_regex(cleaned, pattern, kept)
    return pc.replace_with_mask(strings, suspect, cleaned)


def scrubbed(text: Text) -> Text:
    """Apply `scrub` to a column."""
    return respelled(text, scrub)
