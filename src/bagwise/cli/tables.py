"""The tables that `predict` writes."""

import numpy as np
import pandas as pd

from bagwise.data.dataset import Dataset
from bagwise.data.nodes import ranges
from bagwise.estimators.explain import contributions
from bagwise.estimators.predictor import Predictor
from bagwise.evaluation.decisions import Decision


def bag_table(
    dataset: Dataset, decision: Decision, answers: np.ndarray, outputs: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "bag": dataset.bags.ids,
            **decision.label_columns("prediction", answers, dataset.label_names),
            **decision.columns("probability", _short(outputs), dataset.label_names),
        }
    )


def instance_table(
    model: Predictor, dataset: Dataset, decision: Decision, explain: bool
) -> pd.DataFrame:
    """A row for each instance, in the source's order; in nested bags, for each item of a list."""
    bags, names = dataset.bags, dataset.label_names

    def named(title: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return decision.columns(title, _short(values), names) or {title: values.reshape(-1)}

    if contributions.is_nested(bags):
        long, width = model.explain(bags), max(len(decision.target.classes), 1)
        shares = long["contribution"].to_numpy().reshape(-1, width)
        places = long[["bag", "instance"]].iloc[::width].reset_index(drop=True)
        return _by_row(places.join(pd.DataFrame(named("contribution", shares))), dataset.rows)
    title = "prediction" if decision.target.name == "regression" else "probability"
    columns = _places(dataset) | named(title, np.concatenate(model.predict_instances(bags)))
    if explain:
        columns |= named("contribution", contributions.contributions(model, bags))
    table = pd.DataFrame(columns)
    return table.sort_values("row", kind="stable") if "row" in table else table


def _by_row(items: pd.DataFrame, rows: np.ndarray | None) -> pd.DataFrame:
    """Where the items came from the rows of a table or log, number them and restore their order.

    A row's path is all positions, as `[2][0]` is, and starts the paths of the items inside it.
    """
    start = items["instance"].astype(str).str.extract(r"^((?:\[\d+\])*)", expand=False)
    depth = start.str.count(r"\[")
    inner = depth == depth.max()
    is_row = inner & (start == items["instance"])
    if rows is None or is_row.sum() != len(rows):
        return items
    row = pd.Series(rows, items.index[is_row]).reindex(items.index)
    items.insert(2, "row", row.groupby([items["bag"], start]).transform("first"))
    return items[inner].astype({"row": np.int64}).sort_values("row", kind="stable")


def _places(dataset: Dataset) -> dict[str, np.ndarray]:
    """Where each instance is: in its bag, in the source and on its slide."""
    sizes = dataset.bags.sizes
    places = {"bag": dataset.bags.ids.repeat(sizes), "instance": ranges(0 * sizes, sizes)}
    if dataset.rows is not None and len(dataset.rows) == sizes.sum():
        places["row"] = dataset.rows
    if dataset.parts is not None:
        slides, counts = zip(*(part for bag in dataset.parts for part in bag), strict=True)
        places["slide"] = np.array(slides, dtype=object).repeat(counts)
    if dataset.coords is not None:
        places["x"], places["y"] = np.concatenate(list(dataset.coords)).T
    return places


def _short(values: np.ndarray) -> np.ndarray:
    """Models compute in float32: further digits would be noise, and double a file's size."""
    return values.astype(np.float32)
