"""Rebuilds pickled numpy numbers and arrays, such as the BLEU counts that `--eval-bleu` leaves in a checkpoint.

numpy's own constructors cannot go on an allow-list: with an object dtype they read a file's bytes as pointers.
"""

from __future__ import annotations

import re
from pickle import UnpicklingError
from typing import Any

import numpy as np


class PickledDtype:
    """Keeps the type code and byte order of a dtype, and ignores the fields and flags that could hide objects."""

    def __init__(self, code: str, *_: Any) -> None:
        self.code = code
        self.byte_order = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


def _plain_dtype(pickled: Any) -> np.dtype[Any]:
    description = f"{pickled.byte_order}{pickled.code}" if type(pickled) is PickledDtype else ""
    if not re.fullmatch(r"[<>=|][biufcSU]\d+", description):
        raise UnpicklingError("GLOBAL numpy.dtype is allowed only for numbers and text")
    return np.dtype(description)


def rebuild_scalar(dtype: Any, data: bytes) -> Any:
    return np.frombuffer(data, _plain_dtype(dtype))[0]


class PickledArray(np.ndarray):  # type: ignore[type-arg]
    """An array that can be filled only with plain values."""

    def __new__(cls, *_: Any) -> PickledArray:
        return super().__new__(cls, 0)

    def __setstate__(self, state: Any) -> None:
        version, shape, dtype, is_fortran, data = state
        super().__setstate__((version, shape, _plain_dtype(dtype), is_fortran, data))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Saved again, it is an ordinary array that loads without this package."""
        return np.asarray(self).__reduce_ex__(protocol)


NUMPY_STAND_INS: dict[str, Any] = {
    "numpy.dtype": PickledDtype,
    "numpy.ndarray": PickledArray,
    "numpy.core.multiarray._reconstruct": PickledArray,
    "numpy._core.multiarray._reconstruct": PickledArray,
    "numpy.core.multiarray.scalar": rebuild_scalar,
    "numpy._core.multiarray.scalar": rebuild_scalar,
}
