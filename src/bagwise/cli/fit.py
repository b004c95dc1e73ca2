"""`bagwise fit`."""

from typing import Annotated

from bagwise.cli import files, models
from bagwise.cli.options import Data, DataOptions, ModelOptions, RunOptions, Task, Threshold, option
from bagwise.cli.terminal import say


def fit(
    data: Data,
    *,
    output: Annotated[str, option("MODEL", "The model file to write.", "--output", "-o")],
    model: Annotated[str, option("NAME", models.MODEL_HELP)] = "auto",
    task: Task = "auto",
    threshold: Threshold = None,
    reading: DataOptions,
    training: ModelOptions,
    running: RunOptions,
) -> None:
    """Train a model on the labelled bags, and save it.

    The model remembers how the data was read, its positive class and its threshold. With --split,
    the test bags are left out.
    """
    models.check_names([model])
    files.check_outputs(data, reading, others=[output])
    dataset, estimator_type = models.parse_labels(files.read_data(data, reading), task, reading)

    from bagwise.evaluation import splits
    from bagwise.evaluation.labelled import drop_unlabelled
    from bagwise.evaluation.leaks import find_leaks
    from bagwise.preprocessing.examples import Examples
    from bagwise.tasks.registry import fit_task

    kept, examples, notes = drop_unlabelled(Examples.of(dataset.bags, dataset.y, dataset.groups))
    say(*notes)
    if reading.split and dataset.split is not None and "test" in dataset.split[kept]:
        plan = splits.given(examples, dataset.split[kept])
        examples = examples.take(plan.splits[0][0])
        say("The split's test bags are left out of training.", *plan.notes)
    y = examples.labels()
    posed = fit_task(y, estimator_type).with_choices(y, reading.positive, threshold)
    models.announce(posed, dataset, task)
    kinds = models.kinds_of(training.kind, reading, dataset)
    for leak in find_leaks(examples.bags, posed.truth(y), posed, [], kinds):
        say(f"Possible leak: {leak}", style="yellow")
    fitted = models.make_predictors([model], estimator_type, training, kinds)[model]
    with running.applied():
        fitted.fit(examples.bags, y, groups=examples.groups)
    fitted.reading_ = dataset.options
    names = list(dataset.label_names)
    fitted.reporting_ = {"positive": posed.positive, "threshold": threshold, "label_names": names}
    fitted.save(output)
    if hasattr(fitted, "describe"):
        say(fitted.describe())
    say(f"Trained {model} on {len(examples):,} bags, and wrote {output}.")
