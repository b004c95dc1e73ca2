"""Keeping thread pools from fighting over the cores."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[Any]:
    """NumPy, SciPy and PyTorch each have threads that spin while they wait for more work.

    Code that alternates between them runs several times slower than on one core. Inside this
    block, PyTorch alone uses many threads.
    """
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")
