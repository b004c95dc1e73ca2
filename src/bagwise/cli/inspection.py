"""`bagwise inspect`."""

from typing import TYPE_CHECKING, Any

from bagwise.cli import files, models
from bagwise.cli.options import Data, DataOptions, Json, Kinds, Task
from bagwise.cli.terminal import show, show_json, show_table
from bagwise.errors import InputError, listed

if TYPE_CHECKING:
    from bagwise.data.dataset import Dataset

_MOST_CLASSES_SHOWN = 30


def inspect(
    data: Data, *, json: Json = False, task: Task = "auto", reading: DataOptions, kind: Kinds = None
) -> None:
    """Show what was read, and how: bags, features, labels and whatever was left out."""
    dataset = files.read_data(data, reading, quiet=True)

    import numpy as np
    import pandas as pd

    from bagwise.preprocessing.schema import Schema

    bags, sizes = dataset.bags, dataset.bags.sizes
    facts: dict[str, Any] = {
        "format": dataset.format,
        "bags": len(bags),
        "instances": int(sizes.sum()),
        "features": bags.width,
        "bag_sizes": {"least": sizes.min(), "median": np.median(sizes), "most": sizes.max()},
        "empty_bags": int((sizes == 0).sum()),
        "groups": None if dataset.groups is None else len(pd.unique(dataset.groups)),
        "grouped_by": list(bags.groups.sources) if bags.groups else [],
        "split": None if dataset.split is None else _counts(dataset.split),
        "fields": [],
        "left_out": dataset.left_out,
        "notes": dataset.notes,
    }
    tree, kinds = "", models.kinds_of(kind, reading, dataset)
    if bags.in_memory:
        schema = Schema.fit(bags.load(), kinds=kinds)
        facts["fields"] = schema.outline()
        if kinds or not bags.is_flat:
            facts["features"] = len(schema.inputs)
        facts["left_out"], tree = dataset.left_out | schema.left_out, schema.describe()
    facts |= _inspect_labels(dataset, task, reading, kinds)
    if json:
        show_json(facts)
    else:
        _show(facts, tree)


def _inspect_labels(
    dataset: "Dataset", task: str, reading: DataOptions, kinds: dict[str, str]
) -> dict[str, Any]:
    from bagwise.evaluation.labelled import drop_unlabelled
    from bagwise.evaluation.leaks import find_leaks
    from bagwise.preprocessing.examples import Examples
    from bagwise.tasks.registry import fit_task

    facts: dict[str, Any] = {"task": None, "classes": {}, "positive": None, "leaks": []}
    if dataset.y is None:
        return facts | {"unlabelled": len(dataset.bags), "likely_labels": dataset.likely_labels}
    dataset, estimator_type = models.parse_labels(dataset, task, reading)
    _, examples, _ = drop_unlabelled(Examples.of(dataset.bags, dataset.y, dataset.groups))
    y = examples.labels()
    facts |= {"label": dataset.label_names, "unlabelled": len(dataset.bags) - len(y)}
    try:
        posed = fit_task(y, estimator_type).with_choices(y, reading.positive, None)
    except InputError as error:
        # Labels that no model could learn are worth seeing all the more.
        return facts | {"classes": _counts(y), "notes": [*dataset.notes, str(error)]}
    truth = posed.truth(y)
    facts |= {"task": posed.name, "positive": posed.positive}
    facts["leaks"] = find_leaks(examples.bags, truth, posed, [], kinds)
    return facts | posed.summarise(truth, dataset.label_names)


def _counts(labels: Any) -> dict[str, int]:
    import pandas as pd

    return pd.Series(labels).value_counts().sort_index().rename(str).to_dict()


def _show(facts: dict[str, Any], tree: str) -> None:
    least, median, most = facts["bag_sizes"].values()
    spread = (
        f"{least:,} to {most:,} a bag, median {median:,g}" if most > least else f"{most:,} a bag"
    )
    split = ", ".join(f"{count:,} {name}" for name, count in (facts["split"] or {}).items())
    rows = {
        "format": facts["format"],
        "bags": f"{facts['bags']:,}",
        "empty bags": facts["empty_bags"],
        "instances": f"{facts['instances']:,} ({spread})",
        "features": f"{facts['features']:,}",
        "groups": facts["groups"]
        and f"{facts['groups']:,}, by {' and '.join(facts['grouped_by'])}",
        "split": split,
        "label": listed(facts.get("label", ())),
        "task": facts["task"],
        "values": ", ".join(f"{name} {x:,g}" for name, x in facts.get("values", {}).items()),
        "no label": facts["unlabelled"] and f"{facts['unlabelled']:,} bags",
        "likely --label": listed(facts.get("likely_labels", ())),
    }
    show_table([row for row in rows.items() if row[1]], left=2)
    if classes := list(facts["classes"].items()):
        show("", "Bags of each class:")
        positive = None if facts["positive"] is None else str(facts["positive"])
        show_table(
            [f"  {name}", f"{count:,}", "positive" * (name == positive)]
            for name, count in classes[:_MOST_CLASSES_SHOWN]
        )
        if len(classes) > _MOST_CLASSES_SHOWN:
            show(f"  and {len(classes) - _MOST_CLASSES_SHOWN:,} more")
    if tree:
        show("", "Fields:", *(f"  {line}" for line in tree.splitlines()))
    if facts["left_out"]:
        show("", "Not features:")
        show_table([[f"  {name}", why] for name, why in facts["left_out"].items()], left=2)
    if remarks := [*facts["notes"], *(f"Possible leak: {leak}" for leak in facts["leaks"])]:
        show("", *remarks)
