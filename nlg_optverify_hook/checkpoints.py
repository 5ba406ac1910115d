"""Loads checkpoints through torch's allow-list, which torch 2.6 made the default, and refuses the rest in one line."""

from __future__ import annotations

import os
import pickle
import re
from types import ModuleType
from typing import Any

import torch

from nlg_optverify_hook.evaluated_settings import allow_only_literals
from nlg_optverify_hook.overlay import overlay
from nlg_optverify_hook.refusal import OPT_IN, refusal


def load_through_allow_list(module: ModuleType) -> None:
    if tuple(int(number) for number in torch.__version__.split(".")[:2]) >= (2, 6):
        overlay(module, "torch", load=load)


def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    """`torch.load`, with fairseq's data classes allowed for this one call."""
    if _is_trusted(kwargs.get("weights_only")):
        return torch.load(file, *args, **kwargs)
    # These need the whole of fairseq and a recent torch, which the top of this file cannot count on.
    from nlg_optverify_hook import old_file_format
    from nlg_optverify_hook.allow_list import checkpoint_contents_allowed

    name = str(file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", "a broadcast object"))
    try:
        with checkpoint_contents_allowed():
            is_old = old_file_format.is_in_old_format(file)
            contents = old_file_format.load_to_cpu(file) if is_old else torch.load(file, *args, **kwargs)
    except pickle.UnpicklingError as error:
        raise refusal(name, _explain(error)) from error
    allow_only_literals(name)
    return contents


def _is_trusted(weights_only: bool | None) -> bool:
    """Whether the user has opted in, or a fork of fairseq has done so for them."""
    if weights_only is not None:
        return not weights_only
    return os.environ.get(OPT_IN, "").lower() in ("1", "y", "yes", "true")


def _explain(error: pickle.UnpicklingError) -> str:
    # torch wraps the unpickler's own short message in several paragraphs of advice.
    reason = str(error.__context__ or error).strip().partition("\n")[0].partition(". ")[0]
    refused_global = re.search(r"GLOBAL (\S+)", reason)
    if refused_global:
        return f"it uses {refused_global[1]}, which could run code"
    return f"it is not a checkpoint, or holds more than plain data ({reason})"
