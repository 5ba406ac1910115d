"""What fairseq's checkpoints hold besides tensors, from release 0.6 on.

A pickle may call anything listed here with arguments of its choice, so each entry has to be harmless under any
arguments. Where the real thing is not, its name leads to a stand-in.
"""

from __future__ import annotations

import argparse
import collections
import pathlib
import threading
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from pickle import UnpicklingError
from typing import Any

import omegaconf
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from fairseq.distributed import utils as distributed_utils
from fairseq.logging import meters
from torch import serialization

from nlg_optverify_hook.numpy_stand_ins import NUMPY_STAND_INS

METERS = [meters.AverageMeter, meters.StopwatchMeter, meters.TimeMeter]
OMEGACONF_CLASSES = [
    omegaconf.DictConfig,
    omegaconf.ListConfig,
    omegaconf.base.ContainerMetadata,
    omegaconf.base.Metadata,
    omegaconf.nodes.AnyNode,
    omegaconf.nodes.BooleanNode,
    omegaconf.nodes.EnumNode,
    omegaconf.nodes.FloatNode,
    omegaconf.nodes.IntegerNode,
    omegaconf.nodes.StringNode,
]
# omegaconf stores the declared type of each value.
DECLARED_TYPES = [bool, bytes, dict, float, int, list, str, tuple]
GENERIC_TYPES = {f"typing.{name}": getattr(typing, name) for name in ("Dict", "List", "Optional", "Tuple", "Union")}

_torch_allow_list_lock = threading.RLock()


def _subscript_type(generic: Any, parameters: Any) -> Any:
    """Stands in for `operator.getitem`, which is how `List[int]` is pickled."""
    each_parameter = parameters if isinstance(parameters, tuple) else [parameters]
    if not any(generic is known for known in GENERIC_TYPES.values()) or not all(map(_is_plain_type, each_parameter)):
        raise UnpicklingError("GLOBAL _operator.getitem is allowed only on the generics of typing")
    return generic[parameters]


def _is_plain_type(candidate: Any) -> bool:
    """Text is not one: it would become a forward reference, an expression waiting to be evaluated."""
    plain_types = [*DECLARED_TYPES, Any, type(None)]
    return any(candidate is known for known in plain_types) or typing.get_origin(candidate) is not None


def _none_type(*arguments: Any) -> type:
    """Stands in for `type`, since `type(None)` is how the None of `Optional[int]` is pickled."""
    if len(arguments) != 1 or arguments[0] is not None:
        raise UnpicklingError("GLOBAL builtins.type is allowed only on None")
    return type(None)


def _config_classes(base: Any = FairseqDataclass) -> Iterator[type]:
    for subclass in base.__subclasses__():
        if subclass.__module__.startswith("fairseq."):
            yield subclass
            yield from _config_classes(subclass)


def _pickled_name(entry: Any) -> str:
    return str(entry[1]) if isinstance(entry, tuple) else f"{entry.__module__}.{entry.__qualname__}"


def allowed_globals() -> dict[str, Any]:
    classes = [argparse.Namespace, collections.defaultdict, Dictionary, distributed_utils._TensorPlaceholder]
    classes += [*METERS, *OMEGACONF_CLASSES, *DECLARED_TYPES]
    return {
        **{_pickled_name(each): each for each in classes},
        **{f"fairseq.meters.{meter.__name__}": meter for meter in METERS},
        # A config names the dataclass that it came from. The real TransformerConfig would let a pickle set
        # attributes of any object that it can name, since it passes `encoder_x = y` on as `encoder.x = y`.
        **{_pickled_name(config_class): dict for config_class in _config_classes()},
        **GENERIC_TYPES,
        **NUMPY_STAND_INS,
        "typing.Any": Any,
        "_operator.getitem": _subscript_type,
        "builtins.type": _none_type,
        # A pure path has no method that touches the disk.
        **{
            f"{module}.{name}": pathlib.PurePosixPath
            for module in ("pathlib", "pathlib._local")
            for name in ("PosixPath", "PurePosixPath")
        },
    }


@contextmanager
def checkpoint_contents_allowed() -> Iterator[None]:
    """torch's own `safe_globals` would, on leaving, also remove entries that the user had added."""
    ours = allowed_globals()
    with _torch_allow_list_lock:
        users = serialization.get_safe_globals()
        # The numpy stand-ins work only with each other, so ours win a clash of names.
        _set_allow_list([entry for entry in users if _pickled_name(entry) not in ours])
        serialization.add_safe_globals([(value, name) for name, value in ours.items()])
        try:
            yield
        finally:
            _set_allow_list(users)


def _set_allow_list(entries: list[Any]) -> None:
    serialization.clear_safe_globals()
    serialization.add_safe_globals(entries)
