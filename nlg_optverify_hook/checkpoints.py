"""Loads checkpoints through torch's allow-list, which torch 2.6 made the default, and refuses the rest in one line."""

from __future__ import annotations

import pickle
import re
import sys
from types import ModuleType
from typing import Any

import torch

from nlg_optverify_hook.overlay import overlay

OPT_IN = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"


class RefusedCheckpointError(pickle.UnpicklingError):
    """The message is one line that names the file, what was refused, and the way to opt in."""


def load_through_allow_list(module: ModuleType) -> None:
    if tuple(int(number) for number in torch.__version__.split(".")[:2]) >= (2, 6):
        overlay(module, "torch", load=load)


def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    """`torch.load`, with fairseq's data classes allowed for this one call."""
    from nlg_optverify_hook.allow_list import checkpoint_contents_allowed

    try:
        with checkpoint_contents_allowed():
            return torch.load(file, *args, **kwargs)
    except pickle.UnpicklingError as error:
        _print_without_traceback_if_uncaught()
        raise RefusedCheckpointError(_explain(file, error)) from error


def _explain(file: Any, error: pickle.UnpicklingError) -> str:
    name = file if isinstance(file, str) else getattr(file, "name", "a broadcast object")
    # torch wraps the unpickler's own short message in several paragraphs of advice.
    reason = str(error.__context__ or error).strip().splitlines()[0]
    refused_global = re.search(r"GLOBAL (\S+)", reason)
    if refused_global:
        problem = f"it refers to {refused_global[1]}, which is not on the allow-list and could run code"
    else:
        problem = f"it is not a checkpoint, or holds more than plain data ({reason})"
    return f"refusing to load {name}: {problem}; if you trust the file, set {OPT_IN}"


def _print_without_traceback_if_uncaught() -> None:
    """fairseq's commands catch nothing, and SystemExit would slip past a library user's `except Exception`."""
    previous_hook = sys.excepthook

    def print_one_line(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, RefusedCheckpointError):
            print(f"error: {error}", file=sys.stderr)
        else:
            previous_hook(kind, error, traceback)

    if getattr(previous_hook, "__module__", None) != __name__:
        sys.excepthook = print_one_line
