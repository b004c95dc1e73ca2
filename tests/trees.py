"""Generated records, and ways to compare trees."""

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from bagwise.data.nodes import Bag, Numbers

_plain = (
    st.none()
    | st.booleans()
    | st.integers(-(2**60), 2**60)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from(["", "1", " 2.5", "NA", "true", "red", "2024-01-31", "http://a.org/b?c"])
    | st.text("ab é/", max_size=5)
)
json_values = st.recursive(
    _plain,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3)
    ),
    max_leaves=8,
)


def arrays_of(node):
    """Every array of a transformed tree, dense, in order."""
    if isinstance(node, Numbers):
        return [node.values.toarray() if sparse.issparse(node.values) else node.values]
    if isinstance(node, Bag):
        return [node.offsets, *arrays_of(node.child)]
    return [array for inner in (node.numbers, *node.fields.values()) for array in arrays_of(inner)]


def assert_same_tree(first, second):
    for one, other in zip(arrays_of(first.root), arrays_of(second.root), strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def paired_records(count, seed=0):
    """Positive where one item is both red and square. Both classes have the same colours and
    the same shapes, so no field on its own tells anything."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 2
    records = []
    for label in y:
        colours = ["red", *rng.choice(["green", "blue"], rng.integers(2, 6))]
        shapes = list(rng.choice(["round", "flat"], len(colours)))
        shapes[0 if label else 1] = "square"
        parts = [
            {"colour": str(colour), "shape": str(shape), "weight": rng.normal()}
            for colour, shape in zip(colours, shapes, strict=True)
        ]
        records.append({"parts": [parts[at] for at in rng.permutation(len(parts))]})
    return records, y
