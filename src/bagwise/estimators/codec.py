"""A model as JSON and arrays, and back.

JSON's own scalars and lists stand for themselves. Anything else is an object whose "is" names
its kind. A value that is reached twice is written once.
"""

import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bagwise.errors import InputError
from bagwise.estimators.base import BagEstimator
from bagwise.saved import CLASSES


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._names = {cls: name for name, cls in CLASSES.items()}
        self._seen: dict[int, tuple[int, object]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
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
        if type(value) in self._names and isinstance(value, BagEstimator):
            parts = [value.get_params(deep=False), value._fitted_state()]
            return {
                "is": "estimator",
                "class": self._names[type(value)],
                "parts": self.encode(parts),
            }
        if type(value) in self._names and is_dataclass(value):
            state = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"is": "record", "class": self._names[type(value)], "fields": self.encode(state)}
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


class Decoder:
    def __init__(self, arrays: dict[str, np.ndarray], encoder: object) -> None:
        self._arrays, self._encoder = arrays, encoder
        self._seen: dict[int, Any] = {}

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value["is"] == "tuple":
            return tuple(self.decode(value["items"]))
        if value["is"] == "same":
            return self._seen[value["as"]]
        self._seen[value["number"]] = result = self._object(value)
        return result

    def _object(self, value: dict[str, Any]) -> Any:
        match value["is"]:
            case "array":
                return self._arrays[value["name"]].view(value["type"])
            case "objects":
                items = np.fromiter(self.decode(value["items"]), object).reshape(value["shape"])
                return items.astype(str) if value["type"] == "U" else items
            case "dict":
                return dict(self.decode(value["items"]))
            case "csr":
                matrix = sparse.csr_array(
                    tuple(self.decode(value["parts"])), self.decode(value["shape"])
                )
                matrix.check_format()
                return matrix
            case "frame":
                return pd.DataFrame(self.decode(value["columns"]))
            case "estimator":
                params, state = self.decode(value["parts"])
                model = _class(value["class"])(**params)
                vars(model).update({k: v for k, v in state.items() if k.endswith("_")})
                return model
            case "record":
                return _class(value["class"])(**self.decode(value["fields"]))
            case "generator":
                return None
            case "encoder" if self._encoder is None:
                raise InputError(
                    f"The model uses your own encoder, a {value['class']}. In Python, open it "
                    "with bagwise.load(path, encoder=MODULE)."
                )
            case "encoder":
                return self._encoder
        raise ValueError(value["is"])


def _class(name: str) -> type:
    """Classes register as their modules load, so load bagwise's estimators until it turns up."""
    modules = pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}.")
    while name not in CLASSES:
        if (module := next(modules, None)) is None:
            raise InputError(f"The model needs a {name}, which this bagwise lacks. Upgrade it.")
        import_module(module.name)
    return CLASSES[name]
