"""`bagwise demo`."""

from typing import Annotated

from bagwise.cli import files, models
from bagwise.cli.options import DataOptions, Device, ModelOptions, Seed, option
from bagwise.cli.terminal import say, show

_FOLDS = 5


def demo(
    digit: Annotated[int, option("0-9", "The digit to find.", min=0, max=9)] = 9,
    model: Annotated[str, option("NAME", models.MODEL_HELP)] = "auto",
    report: Annotated[str, option("FILE.html", "The page to write.")] = "bagwise-demo.html",
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Run the whole job on bags of handwritten digits. Needs no download."""
    models.check_names([model])
    files.check_outputs(None, DataOptions(), report=report)
    say(f"Each bag holds a few handwritten digits. Its label says only whether one is a {digit}.")

    from bagwise.cli.scores import show_scores
    from bagwise.datasets.digits import digit_bags
    from bagwise.evaluation.cross_validation import cross_validate
    from bagwise.report.pages import demo_page

    data = digit_bags(digit, random_state=seed)
    options = ModelOptions(device=device, seed=seed)
    chosen = models.make_predictors([model], "classifier", options, {})[model]
    result = cross_validate(
        chosen, data.bags, data.y, cv=_FOLDS, random_state=seed, return_models=True
    )
    assert data.instance_labels is not None
    area = result.instance_auc(data.bags, data.instance_labels)
    show_scores(result)
    show(
        "",
        f"Finding the {digit}s: instance ROC AUC {area:.3f}, where guessing gives 0.5.",
        f"That is how often an unseen {digit} outranks another digit. No image had a label.",
    )
    files.write_page(demo_page(result, data), report)
