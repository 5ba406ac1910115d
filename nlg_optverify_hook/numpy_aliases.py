"""Supplies the aliases of built-in types that numpy 1.24 and 2.0 removed."""

from types import ModuleType, SimpleNamespace

import numpy as np

from nlg_optverify_hook.overlay import overlay


def supply(module: ModuleType) -> None:
    version = np.lib.NumpyVersion(np.__version__)
    if version >= "2.0.0":
        overlay(module, "np", int=int, float=float, compat=SimpleNamespace(long=int))
    elif version >= "1.24.0":
        overlay(module, "np", int=int, float=float)
