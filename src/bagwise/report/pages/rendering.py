"""Filling in the templates."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import bagwise
from bagwise.report import style, wording

_LONGEST_TEXT = 1000


def render(template: str, **context: Any) -> str:
    """Fill in a template. Every value is escaped, and cut short lest it swell the page."""
    return _environment().get_template(f"{template}.html").render(context)


def _shorten(value: Any) -> Any:
    plain = isinstance(value, str) and not hasattr(value, "__html__")
    return wording.shortened(value, _LONGEST_TEXT) if plain else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bagwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shorten,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        short=wording.shortened,
        number=wording.number,
        score=wording.score,
        percent=wording.percent,
        counted=wording.counted,
        signed=wording.signed,
    )
    environment.globals.update(version=bagwise.__version__, colours=style)
    return environment
