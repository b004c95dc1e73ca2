"""The values in a JSON or JSON Lines file."""

import json
import re
from typing import Any

import orjson

from bagwise.data.records import MOST_DEPTH
from bagwise.errors import InputError
from bagwise.io.source import Source, truncated

_GAP = re.compile(r"[\s\ufeff]*")


def json_values(source: Source) -> list[Any]:
    """Return the values that follow one another in a file: one for JSON, many for JSON Lines."""
    try:
        with source.open() as stream:
            return [orjson.loads(line) for line in stream if not line.isspace()]
    except orjson.JSONDecodeError:
        pass
    try:
        return [orjson.loads(source.read())]
    except orjson.JSONDecodeError:
        return _parse_leniently(source.text(), source.name)


def _parse_leniently(text: str, name: str) -> list[Any]:
    """Parse what orjson refuses: NaN as Python writes it, and values in a row as jq indents."""
    decode, values, position = json.JSONDecoder(strict=False).raw_decode, [], 0
    while (gap := _GAP.match(text, position)) and (position := gap.end()) < len(text):
        try:
            value, position = decode(text, position)
        except json.JSONDecodeError as error:
            if error.msg.startswith("Unterminated") or not text[error.pos :].strip():
                raise truncated(name, f"it ends inside a value, on line {error.lineno:,}") from None
            raise InputError(
                f"{name}, line {error.lineno:,}, column {error.colno:,}, is not valid JSON: "
                f"{_cause(text, error)}."
            ) from None
        except (RecursionError, ValueError) as error:
            deep = isinstance(error, RecursionError)
            fault = f"is nested more than {MOST_DEPTH} deep" if deep else "has too long a number"
            line = text.count("\n", 0, position) + 1
            raise InputError(f"{name}: the value from line {line:,} {fault}.") from None
        values.append(value)
    return values


def _cause(text: str, error: json.JSONDecodeError) -> str:
    after = text[error.pos : error.pos + 3]
    if after.startswith(("#", "//", "/*", "```")):
        return "remove the comment or the Markdown there"
    if after.startswith(("]", "}")) and text[: error.pos].rstrip().endswith(","):
        return "remove the comma before the closing bracket"
    if after.startswith("'"):
        return "JSON has only double quotes, so this may be printed Python"
    return error.msg.removesuffix(" at").lower()
