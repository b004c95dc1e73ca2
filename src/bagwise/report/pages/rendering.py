"""Filling in the templates."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import bagwise
from bagwise.data.dataset import Dataset
from bagwise.report import style, wording

_LONGEST_TEXT = 1000


def _shorten(value: Any) -> Any:
    plain = isinstance(value, str) and not hasattr(value, "__html__")
    return wording.shortened(value, _LONGEST_TEXT) if plain else value


_TEMPLATES = Environment(
    loader=PackageLoader("bagwise.report"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shorten,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS = wording.number, wording.score, wording.percent, wording.counted, wording.signed
_TEMPLATES.filters.update({spell.__name__: spell for spell in _FILTERS}, short=wording.shortened)
_TEMPLATES.globals.update(version=bagwise.__version__, colours=style)


def render(template: str, dataset: Dataset, **context: Any) -> str:
    """Fill in a template. Every value is escaped, and cut short lest it swell the page."""
    return _TEMPLATES.get_template(f"{template}.html").render(context, dataset=dataset)
