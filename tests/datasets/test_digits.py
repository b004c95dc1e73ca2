import numpy as np
import pytest
from sklearn.datasets import load_digits

from bagwise import InputError
from bagwise.datasets.digits import digit_bags


@pytest.mark.parametrize("digit", [0, 8])
def test_marked_images_are_the_digit_and_none_is_used_twice(digit):
    data = digit_bags(digit)
    images, digits = load_digits(return_X_y=True)
    shown = dict(zip(map(tuple, images), digits, strict=True))
    is_digit = [shown[tuple(image)] == digit for image in data.bags.values]
    assert np.concatenate(data.instance_labels).tolist() == is_digit
    assert len(np.unique(data.bags.values, axis=0)) == len(is_digit)
    assert data.y.mean() == 0.5


def test_a_digit_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match="0 to 9"):
        digit_bags(10)
