"""Supplies the old spellings that numpy 1.24 and 2 removed."""

from __future__ import annotations

from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from nlg_optverify_hook.overlay import overlay


def _percentile(*args: Any, interpolation: Any = "linear", **kwargs: Any) -> Any:
    return np.percentile(*args, **{"method": interpolation, **kwargs})


def supply(module: ModuleType) -> None:
    version = np.lib.NumpyVersion(np.__version__)
    if version >= "2.0.0":
        overlay(module, "np", int=int, float=float, compat=SimpleNamespace(long=int), percentile=_percentile)
    elif version >= "1.24.0":
        overlay(module, "np", int=int, float=float)
