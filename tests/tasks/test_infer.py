import numpy as np
import pytest

from bagwise import InputError
from bagwise.tasks.registry import infer_task

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("y", "regression"),
    [
        ([0.5, 1.5] * 9, False),
        ([1, 2, 3, np.nan], False),
        (np.arange(500) % 100, False),
        ([200, 301, 302, 403, 404, 500] * 8, False),
        (RNG.normal(size=30), True),
        (RNG.integers(20, 90, 1000), True),
        (RNG.integers(1000, 5000, 15), True),
        (np.arange(30), True),
        (["Paris, France", "Lyon, France", "Rome, Italy", "Milan, Italy"], False),
    ],
)
def test_amounts_are_told_from_classes(y, regression):
    posed, _, found = infer_task(np.array(y))
    assert (posed.ndim, found) == (1, "regressor" if regression else "classifier")


@pytest.mark.parametrize("mark", [";", "|", ", "])
def test_lists_of_labels_become_a_matrix(mark):
    y, names, _ = infer_task(np.array([f"wren{mark}Jay", "Wren", None, "jay"], dtype=object))
    assert names == ("Jay", "wren")
    np.testing.assert_array_equal(y, [[1, 1], [0, 1], [np.nan, np.nan], [1, 0]])


def test_a_named_task_overrules_or_is_refused():
    assert infer_task(np.array([1, 2, 3] * 9), "regression")[2] == "regressor"
    assert infer_task(np.arange(30), "classification")[2] == "classifier"
    assert infer_task(np.array([0, 1] * 9), aggregated=True)[2] == "regressor"
    for y, task in (np.arange(3), "binary"), (np.eye(2), "regression"), (np.arange(2), "regres"):
        with pytest.raises(InputError, match="task"):
            infer_task(y, task)
