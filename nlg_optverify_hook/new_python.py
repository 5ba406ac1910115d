"""Supplies what Python 3.11, 3.12 and 3.13 took away from fairseq, hydra 1.0 and antlr4 4.8."""

from __future__ import annotations

import dataclasses
import sys
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from nlg_optverify_hook.overlay import overlay

_get_field = dataclasses._get_field  # type: ignore[attr-defined]


def _get_field_accepting_instances(cls: type, name: str, *args: Any) -> Any:
    default = getattr(cls, name, None)
    default_type: Any = type(default.default if isinstance(default, dataclasses.Field) else default)
    is_unhashable_config = dataclasses.is_dataclass(default_type) and vars(default_type).get("__hash__", 0) is None
    is_watched = cls.__module__.partition(".")[0] in ("fairseq", "hydra")
    if not (is_watched and is_unhashable_config):
        return _get_field(cls, name, *args)
    default_type.__hash__ = object.__hash__
    try:
        return _get_field(cls, name, *args)
    finally:
        default_type.__hash__ = None


@contextmanager
def dataclass_instances_as_defaults() -> Iterator[None]:
    """Python 3.11 rejects unhashable defaults. A default_factory would not do: fairseq reads `Field.default`."""
    if sys.version_info < (3, 11):
        yield
        return
    previous = vars(dataclasses)["_get_field"]
    vars(dataclasses)["_get_field"] = _get_field_accepting_instances
    try:
        yield
    finally:
        vars(dataclasses)["_get_field"] = previous


@contextmanager
def typing_io_importable() -> Iterator[None]:
    if sys.version_info < (3, 13) or "typing.io" in sys.modules:
        yield
        return
    sys.modules["typing.io"] = typing
    try:
        yield
    finally:
        del sys.modules["typing.io"]


class _FinderWithFindModule:
    def __init__(self, finder: Any) -> None:
        self.find_spec = finder.find_spec

    def find_module(self, name: str) -> Any:
        return self.find_spec(name).loader


def supply_find_module(hydra_plugins: ModuleType) -> None:
    if sys.version_info < (3, 12) or not sys.modules["hydra"].__version__.startswith(("1.0.", "1.1.", "1.2.")):
        return
    pkgutil = hydra_plugins.pkgutil

    def walk_packages(*args: Any, **kwargs: Any) -> Iterator[tuple[_FinderWithFindModule, str, bool]]:
        for finder, name, is_package in pkgutil.walk_packages(*args, **kwargs):
            yield _FinderWithFindModule(finder), name, is_package

    overlay(hydra_plugins, "pkgutil", walk_packages=walk_packages)
