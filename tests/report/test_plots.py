import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import auc, confusion_matrix, roc_auc_score

from bagwise import InputError
from bagwise.report import plots
from bagwise.report.pictures import svg_url

HISTORY = pd.DataFrame({"step": [1, 2], "loss": [0.7, 0.4]})


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_roc_is_the_curve_of_the_positive_class(made, ax):
    result = made.result("binary")
    assert plots.roc(result, ax=ax) is ax
    column = result.task_.column
    expected = roc_auc_score(result.truth == column, result.outputs[:, column])
    assert auc(*ax.lines[-1].get_data()) == pytest.approx(expected)


def test_calibration_has_a_dot_for_each_bin_sized_by_its_bags(made, ax):
    result = made.result("binary")
    probability = result.outputs[:, result.task_.column]
    table = pd.DataFrame({"stated": probability, "true": result.truth == result.task_.column})
    bins = table.groupby(np.ceil(10 * probability).clip(1))
    dots = plots.calibration(result, ax).collections[0]
    np.testing.assert_allclose(dots.get_offsets(), bins.mean())
    np.testing.assert_allclose(dots.get_sizes(), 8 + 130 * bins.size() / bins.size().max())


def test_a_class_that_was_never_tested_has_no_roc_curve(made, ax):
    result = made.result("multiclass")
    without_last = replace(result, truth=result.truth % 2)
    assert len(plots.roc(without_last, ax=ax).get_legend().get_texts()) == 2


def test_confusion_has_true_classes_in_rows(made, ax):
    result = made.result("multiclass")
    shown = [int(text.get_text()) for text in plots.confusion(result, ax).texts]
    assert shown == confusion_matrix(result.truth, result.answers).ravel().tolist()


def test_a_plot_for_another_task_names_the_right_one(made, ax):
    with pytest.raises(InputError, match="predicted_values"):
        plots.calibration(made.result("regression"), ax)
    with pytest.raises(InputError, match="confusion"):
        plots.errors(made.result("binary"), ax)
    with pytest.raises(InputError, match="Did you mean 'loss'"):
        plots.training_curves({"a": HISTORY}, "los", ax)


def test_bars_join_the_methods_that_cannot_be_told_apart(ax):
    ranks = pd.Series({"cpc": 2.889, "triplet": 1.722, "magnet": 1.389})
    plots.critical_difference(ranks, 0.781, ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["magnet", "triplet", "cpc"]
    assert [line.get_xdata().tolist() for line in ax.lines] == [[1.389, 1.722]]


def test_a_heatmap_puts_each_patch_in_its_place(ax):
    coords = [[1000, 500], [1256, 500], [1000, 756], [1512, 756], [np.nan, 0]]
    image = plots.heatmap(coords, [0.1, 0.2, 0.3, 0.4, 0.9], ax).images[0].get_array()
    np.testing.assert_array_equal(image.filled(-1), [[0.1, 0.2, -1], [0.3, -1, 0.4]])


def test_one_striking_patch_stays_visible_on_a_large_slide(ax):
    coords, values = np.mgrid[:500, :300].reshape(2, -1).T * 224, np.zeros(150_000)
    values[[777, 90_000]] = 1, -0.5
    image = plots.heatmap(coords, values, ax).images[0].get_array()
    assert image.shape == (120, 200) and not np.ma.is_masked(image)
    assert (image.min(), image.max()) == (-0.5, 1)


@pytest.mark.parametrize("name", ["$a_$ and $b$", r"\$1 $\frac$", "_under", "<b>&肿"])
def test_names_stay_text(name):
    calls = [
        (plots.training_curves, {name: HISTORY, "other": HISTORY}),
        (plots.critical_difference, pd.Series({name: 1.0, "other": 2.0}), 0.5),
        (plots.bag_map, np.eye(2), [name, "other"]),
    ]
    for call in calls:
        picture = ElementTree.fromstring(b64decode(svg_url(*call).split(",")[1]))
        assert name in [text.text for text in picture.iterfind(".//{*}text")]


def test_pyplot_is_used_only_where_no_axes_are_given():
    script = """
import sys, matplotlib, pandas
from bagwise.report import pictures, plots
assert "sklearn" not in sys.modules
history = pandas.DataFrame({"step": [1, 2], "loss": [2, 1]})
size = matplotlib.rcParams["font.size"] = 31
pictures.svg_url(plots.training_curves, history)
assert "matplotlib.pyplot" not in sys.modules and matplotlib.rcParams["font.size"] == size
matplotlib.use("agg")
assert plots.training_curves(history) is sys.modules["matplotlib.pyplot"].gca()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
