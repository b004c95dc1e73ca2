"""The models that have a name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import bagwise
from bagwise.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from bagwise.estimators.predictor import Predictor

_PAPER = {
    "hidden": (256, 128, 64),
    "dropout": 0.5,
    "pooling": "max",
    "instance_weight": 1.0,
    "bag_weight": 1.0,
    "regulariser_weight": 1.0,
    "relation": "weighted",
    "members": 1,
    "steps": 10_000,
    "batch_size": 2,
    "optimizer": "adam",
    "schedule": "paper",
    "learning_rate": 0.001,
    "weight_decay": 0.01,
    "init_std": 0.05,
    "scale": "standard",
    "class_weight": None,
    "max_instances": None,
    "precision": "float32",
}
_PAPER_TEXT = _PAPER | {"weight_decay": 0.001, "init_std": 0.1, "scale": "none"}
_ONE_STREAM = {"instance_weight": 0.0, "bag_weight": 0.0, "regulariser_weight": 0.0}

#: Name: module under `bagwise.estimators`, class, parameters.
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "auto": ("auto.estimator", "BagClassifier", {}),
    "rie": ("neural.rie", "RIEClassifier", {}),
    "rie-paper": ("neural.rie", "RIEClassifier", _PAPER),
    "rie-paper-text": ("neural.rie", "RIEClassifier", _PAPER_TEXT),
    "rie-paper-web": ("neural.rie", "RIEClassifier", _PAPER_TEXT | {"batch_size": 1}),
    "instance-net": ("neural.rie", "RIEClassifier", _ONE_STREAM | {"instance_weight": 1.0}),
    "embedding-net": (
        "neural.rie",
        "RIEClassifier",
        _ONE_STREAM | {"bag_weight": 1.0, "pooling": "max"},
    ),
    "attention": (
        "neural.rie",
        "RIEClassifier",
        _ONE_STREAM | {"bag_weight": 1.0, "pooling": "attention"},
    ),
    "mi-svm": ("classic.svm", "InstanceSVM", {}),
    "bag-svm": ("classic.svm", "WitnessSVM", {}),
    "mi-kernel": ("classic.set_kernels", "MIKernel", {}),
    "mi-graph": ("classic.set_kernels", "MIGraph", {}),
    "mi-vlad": ("classic.codebooks", "MIVLAD", {}),
    "mi-fv": ("classic.codebooks", "MIFV", {}),
    "mind": ("classic.mind", "MInD", {}),
    "citation-knn": ("classic.citation", "CitationKNN", {}),
    "em-dd": ("classic.diverse_density", "EMDD", {}),
}
_REGRESSORS = {"BagClassifier": "BagRegressor", "RIEClassifier": "RIERegressor"}


def make_model(name: str, *, regression: bool = False, **params: Any) -> "Predictor":
    """Make the model that `--model name` runs.

    Parameters
    ----------
    name : str
        "auto", "rie", one of its presets, or a classic method: a key of `MODELS`.
    regression : bool, default False
        Whether the model is to predict a number.
    **params
        Parameters of the model, in the place of the preset's.
    """
    if name not in MODELS:
        raise InputError(f"There is no model called {name!r}. {did_you_mean(name, MODELS)}")
    module, class_name, preset = MODELS[name]
    if regression:
        if class_name not in _REGRESSORS:
            raise InputError(f"{name} only classifies. To predict a number, use auto or rie.")
        class_name = _REGRESSORS[class_name]
    model = getattr(import_module(f"bagwise.estimators.{module}"), class_name)()
    known = model.get_params()
    for key in params:
        if key not in known:
            raise InputError(f"{name} has no parameter {key!r}. {did_you_mean(key, known)}")
    return model.set_params(**{key: v for key, v in (preset | params).items() if key in known})


def import_estimator(class_name: str) -> Any:
    """Import a public estimator's class, or a named model's. `None` if there is no such class."""
    for module, name, _ in MODELS.values():
        if name == class_name:
            return getattr(import_module(f"bagwise.estimators.{module}"), name)
    return getattr(bagwise, class_name, None)
