"""A model as JSON and arrays, and back.

JSON's own scalars and lists stand for themselves. Anything else is an object whose "is" names
its kind. A value that is reached twice is written once. Reading takes two steps: `Parser` gives
plain values with a `Stored` for each object, which migrations may rewrite, and `build` then makes
the objects.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bagwise.errors import InputError, listed
from bagwise.saved import CLASSES


@dataclass(eq=False)
class Stored:
    """An object of a `saved` class that has not been built."""

    tag: str
    #: A dataclass's fields, or an estimator's fitted attributes.
    fields: dict[str, Any]
    #: An estimator's parameters; `None` for a dataclass.
    params: dict[str, Any] | None = None


def declared_attributes(cls: type) -> set[str]:
    """Return the fitted attributes that an estimator's class or its bases annotate."""
    names = {name for base in cls.__mro__ for name in inspect.get_annotations(base)}
    return {name for name in names if name.endswith("_") and not name.startswith("_")}


class Encoder:
    """Turns a model into JSON, and collects in `arrays` the arrays that the JSON names."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._tags = {cls: tag for tag, cls in CLASSES.items()}
        self._seen: dict[int, tuple[int, object]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].device):
            return str(value)
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple | range):
            return {"is": "tuple", "items": self.encode(list(value))}
        if id(value) in self._seen:
            return {"is": "same", "as": self._seen[id(value)][0]}
        number = len(self._seen)
        self._seen[id(value)] = number, value  # held, so that its id is not used again
        return {"number": number, **self._object(value)}

    def _object(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, Mapping):
            return {"is": "dict", "items": self.encode([list(pair) for pair in value.items()])}
        if sparse.issparse(value):
            csr = sparse.csr_array(value)
            parts = [csr.data, csr.indices, csr.indptr]
            return {"is": "csr", "shape": self.encode(csr.shape), "parts": self.encode(parts)}
        if isinstance(value, pd.DataFrame):
            return {"is": "frame", "columns": self.encode({k: value[k].to_numpy() for k in value})}
        if (tag := self._tags.get(type(value))) and is_dataclass(value):
            state = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"is": "record", "class": tag, "fields": self.encode(state)}
        if tag:
            declared = declared_attributes(type(value))
            state = {name: held for name, held in vars(value).items() if name in declared}
            both = [value.get_params(deep=False), state]
            return {"is": "estimator", "class": tag, "parts": self.encode(both)}
        if isinstance(value, np.random.RandomState):
            return {"is": "generator"}
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module):
            return {"is": "encoder", "class": type(value).__name__}
        raise InputError(
            f"A model file cannot hold a {type(value).__name__}, since opening one runs no code."
        )

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind in "OU":
            items = self.encode(array.ravel().tolist())
            return {"is": "objects", "type": array.dtype.kind, "shape": array.shape, "items": items}
        name = str(len(self.arrays))
        stored = array.view(np.int64) if array.dtype.kind in "mM" else array
        self.arrays[name] = np.require(stored, requirements="C")
        return {"is": "array", "name": name, "type": array.dtype.str}


class Parser:
    """Turns a file's JSON and arrays into plain values and `Stored` objects."""

    def __init__(self, arrays: dict[str, np.ndarray], encoder: object) -> None:
        self._arrays, self._encoder = arrays, encoder
        self._seen: dict[int, Any] = {}

    def parse(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.parse(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value["is"] == "tuple":
            return tuple(self.parse(value["items"]))
        if value["is"] == "same":
            return self._seen[value["as"]]
        self._seen[value["number"]] = result = self._object(value)
        return result

    def _object(self, value: dict[str, Any]) -> Any:
        match value["is"]:
            case "array":
                return self._arrays[value["name"]].view(value["type"])
            case "objects":
                items = np.fromiter(self.parse(value["items"]), object).reshape(value["shape"])
                return items.astype(str) if value["type"] == "U" else items
            case "dict":
                return dict(self.parse(value["items"]))
            case "csr":
                parts = tuple(self.parse(value["parts"]))
                matrix = sparse.csr_array(parts, self.parse(value["shape"]))
                matrix.check_format()
                return matrix
            case "frame":
                return pd.DataFrame(self.parse(value["columns"]))
            case "estimator":
                params, state = self.parse(value["parts"])
                return Stored(value["class"], state, params)
            case "record":
                return Stored(value["class"], self.parse(value["fields"]))
            case "generator":
                return None
            case "encoder" if self._encoder is None:
                raise InputError(
                    f"The model uses your own encoder, a {value['class']}. In Python, open it "
                    "with bagwise.load(path, encoder=MODULE)."
                )
            case "encoder":
                return self._encoder
        raise ValueError(f"it holds an unknown kind of value, {value['is']!r}")


def rewrite(tree: Any, change: Callable[[Stored], Any]) -> Any:
    """Replace each `Stored` in `tree` by `change` of a copy of it, innermost first.

    An object that is reached twice is changed once, and so stays shared.
    """
    done: dict[Stored, Any] = {}

    def visit(value: Any) -> Any:
        if isinstance(value, Stored):
            if value not in done:
                done[value] = change(Stored(value.tag, visit(value.fields), visit(value.params)))
            return done[value]
        if isinstance(value, list | tuple):
            return type(value)(map(visit, value))
        return {k: visit(item) for k, item in value.items()} if isinstance(value, dict) else value

    return visit(tree)


def build(stored: Stored) -> Any:
    """Make the object, whose class must be imported, and check that it lacks no attribute."""
    if (cls := CLASSES.get(stored.tag)) is None:
        raise InputError(f"The model needs a {stored.tag}, which this bagwise lacks. Upgrade it.")
    if stored.params is None:
        return cls(**stored.fields)
    model = cls(**stored.params)
    absent = declared_attributes(cls) - set(model._optional_attributes) - set(stored.fields)
    if stored.fields and absent:  # an estimator that is another's parameter is not fitted
        raise ValueError(f"its {stored.tag} lacks {listed(sorted(absent))}")
    vars(model).update({name: held for name, held in stored.fields.items() if name.endswith("_")})
    return model
