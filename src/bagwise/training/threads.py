"""Keeping thread pools from fighting over the cores."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[Any]:
    """Limit NumPy's and SciPy's BLAS to one thread in the block, leaving the cores to PyTorch.

    Each library's threads spin while they wait for more work, so code that alternates between them
    runs several times slower than on one core.
    """
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
