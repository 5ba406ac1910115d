"""Runs the repairs around the execution of a module."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from nlg_optverify_hook import RepairingFinder
from nlg_optverify_hook.repairs import repair_after_import, repairs_during_import


class RepairingLoader:
    """Stands in for a module's own loader until the module is executed."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        with repairs_during_import(self._spec.name):
            self._loader.exec_module(module)
        repair_after_import(module)


def find_with_repairs(name: str, path: Any, target: Any) -> ModuleSpec | None:
    # Only later finders are asked: an earlier one has declined, or is itself waiting for our answer.
    position = next(index for index, finder in enumerate(sys.meta_path) if isinstance(finder, RepairingFinder))
    for finder in sys.meta_path[position + 1 :]:
        spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
        if spec is not None:
            if hasattr(spec.loader, "exec_module"):
                spec.loader = RepairingLoader(spec)  # type: ignore[assignment]
            return spec
    return None
